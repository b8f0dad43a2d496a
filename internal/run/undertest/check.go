package undertest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/scalesim/scalesim/internal/scenario"
)

// notYetMade stands in for a process's private directory before it exists.
const notYetMade = "/scalesim-process"

// CheckManifests reports what is wrong with the manifests of processes, as far as that can be known without a cluster.
func CheckManifests(specs []scenario.Process, embedded bool) error {
	var problems []error
	for _, group := range Installs(specs) {
		install, err := newInstall(Env{Embedded: embedded}, group)
		problems = append(problems, err)
		for _, p := range install {
			_, err := p.fixedWebhookPort()
			problems = append(problems, p.wrap(err))
		}
		if err == nil && embedded { // the hooks that nobody answers are the same for all
			problems = append(problems, install[0].wrap(install[0].checkWebhookRoutes()))
		}
	}
	return errors.Join(problems...)
}

// CheckProgram reports why a process's program could not be run.
func CheckProgram(spec scenario.Process) error {
	launch, err := spec.Launch(sampleRuntime(spec, 1))
	if err == nil {
		err = checkCommand(launch.Command)
	}
	return (&Process{spec: spec}).wrap(err)
}

func sampleRuntime(spec scenario.Process, webhook int) scenario.Runtime {
	ports := map[string]int{}
	for i, name := range spec.Ports {
		ports[name] = firstPort + i
	}
	ports[webhookPort] = webhook
	return scenario.Runtime{Kubeconfig: notYetMade + "/kubeconfig", CertDir: notYetMade + "/certs", Dir: notYetMade, Ports: ports}
}

func checkCommand(command scenario.Command) error {
	_, err := findProgram(command)
	return err
}

// findProgram looks for the program as the guard will: from the command's
// directory, and with the command's PATH.
func findProgram(command scenario.Command) (string, error) {
	if len(command.Args) == 0 || command.Args[0] == "" {
		return "", errors.New("its command is empty")
	}
	if command.Dir != "" {
		if info, err := os.Stat(command.Dir); err != nil || !info.IsDir() {
			return "", fmt.Errorf("its dir %s is not a directory", command.Dir)
		}
	}
	program := command.Args[0]
	if strings.Contains(program, "/") {
		if !filepath.IsAbs(program) {
			program = command.Dir + "/" + strings.TrimPrefix(program, "./")
		}
		_, err := exec.LookPath(program)
		switch {
		case errors.Is(err, os.ErrNotExist):
			return "", fmt.Errorf("its command %s does not exist: build it first", program)
		case err != nil:
			return "", fmt.Errorf("its command %s is not an executable file", program)
		}
		return filepath.Clean(program), nil
	}
	path, ok := command.Env["PATH"]
	if !ok {
		path = os.Getenv("PATH")
	}
	for _, dir := range filepath.SplitList(path) {
		if _, err := exec.LookPath(filepath.Join(dir, program)); err == nil && filepath.IsAbs(dir) {
			return filepath.Join(dir, program), nil
		}
	}
	return "", fmt.Errorf("its command %q is not in PATH; for a file in %s write ./%s", program, command.Dir, program)
}
