package undertest

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// inheritedEnvironment is the user's own, with every way to another cluster closed.
func (p *Process) inheritedEnvironment() map[string]string {
	env := map[string]string{}
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, "KUBERNETES_SERVICE_") && !strings.HasPrefix(name, "KUBERNETES_PORT") && name != "KUBERNETES_MASTER" {
			env[name] = value
		}
	}
	if home := env["HOME"]; home != "" && env["GOPATH"] == "" && !exists(filepath.Join(home, "go")) {
		// `go run` would leave a read-only module cache in the private home.
		env["GOPATH"] = filepath.Join(home, "go")
	}
	env["KUBECONFIG"] = p.runtime.Kubeconfig
	env["HOME"] = p.homeDir()
	env["TMPDIR"] = p.tempDir()
	return env
}

// environment is a command's: the inherited one, then what the pod would have
// learnt about itself, then the scenario's variables.
func (p *Process) environment() []string {
	env := p.inheritedEnvironment()
	downward := map[string]string{
		"metadata.namespace":      p.install.account.Namespace,
		"metadata.name":           p.spec.Name,
		"spec.serviceAccountName": p.install.account.Name,
	}
	if p.install.replaced != nil {
		downward["metadata.namespace"] = p.install.replaced.Namespace
	}
	env["POD_NAMESPACE"] = downward["metadata.namespace"]
	for _, container := range p.install.containers() {
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.FieldRef != nil && downward[from.FieldRef.FieldPath] != "" {
				env[variable.Name] = downward[from.FieldRef.FieldPath]
			}
		}
	}
	maps.Copy(env, p.launch.Env)
	return entries(env)
}

func entries(env map[string]string) (entries []string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		entries = append(entries, name+"="+env[name])
	}
	return entries
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// makeHome makes a home directory that links to everything in the user's but
// .kube. Many programs default to ~/.kube/config whatever $KUBECONFIG says,
// while toolchains and interpreters need the rest.
func (p *Process) makeHome() error {
	if err := os.MkdirAll(filepath.Dir(p.runtime.Kubeconfig), 0o700); err != nil {
		return err
	}
	home := os.Getenv("HOME")
	entries, _ := os.ReadDir(home) // no home, nothing to link to
	for _, entry := range entries {
		if entry.Name() == ".kube" {
			continue
		}
		if err := os.Symlink(filepath.Join(home, entry.Name()), filepath.Join(p.homeDir(), entry.Name())); err != nil {
			return err
		}
	}
	return nil
}
