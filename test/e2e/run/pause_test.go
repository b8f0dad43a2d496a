package run

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestAPauseKeepsTheProcessesUntilItIsEnded(t *testing.T) {
	t.Parallel()
	const fails = "nodes: []\nsteps: [{name: act, exec: {command: [sh, -c, exit 1]}}]"
	onShared(t, 1, fails, "--pause-on-failure").Says("stdin is closed")

	file := e2e.Scenario(t, "processes: [{name: idle, command: [sleep, 1000], serviceAccount: paused/default, manifests: "+
		e2e.File(t, "ns.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: paused}}")+"}]\n"+fails)
	for _, ending := range []string{"Enter", "Ctrl-C"} {
		out := t.TempDir()
		var text e2e.Buffer
		command := exec.CommandContext(t.Context(), testcluster.Binary(t), "run", file, "--name", "default", "--pause-on-failure", "--out", out)
		command.Env, command.Stdout, command.Stderr = append(os.Environ(), "SCALESIM_HOME="+shared.Home, "GITHUB_STEP_SUMMARY="), &text, &text
		stdin := e2e.Must(command.StdinPipe())(t)
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		var kubeconfig string
		e2e.Eventually(t, func() error {
			found := regexp.MustCompile(`(?s)export KUBECONFIG=(\S+).*Press Enter`).FindStringSubmatch(text.String())
			if found == nil {
				return fmt.Errorf("no pause in:\n%s", text.String())
			}
			kubeconfig = found[1]
			return nil
		})
		e2e.Equal(t, "the stored verdict", e2e.Must(result.Load(filepath.Join(out, result.FileName)))(t).Verdict, result.Failed)
		e2e.Must(e2e.Must(kube.New(e2e.Must(controlplane.LoadKubeconfig(kubeconfig))(t)))(t).Version(t.Context()))(t)
		e2e.Equal(t, "the process is alive", proc.Find(filepath.Dir(kubeconfig), "idle") != nil, true)
		if ending == "Enter" {
			e2e.Must(stdin.Write([]byte("\n")))(t)
		} else if err := command.Process.Signal(os.Interrupt); err != nil {
			t.Fatal(err)
		}
		if err := command.Wait(); command.ProcessState.ExitCode() != 1 {
			t.Errorf("after %s: %v, want exit code 1\n%s", ending, err, text.String())
		}
		if _, err := os.Stat(kubeconfig); err == nil {
			t.Errorf("after %s, the run's state is left", ending)
		}
	}
}
