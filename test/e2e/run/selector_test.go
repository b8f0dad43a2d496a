package run

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestASelectorLeavesOtherRunsAlone(t *testing.T) {
	t.Parallel()
	// start runs a scenario up to a pause, and returns what lets it finish.
	start := func(replicas int, more string) func() *e2e.Command {
		signal := filepath.Join(t.TempDir(), "go-on")
		scenario := e2e.Scenario(t, twoNodes+fmt.Sprintf(`- {name: load, apply: {podSelector: {app: twin}, object: %s}, expect: {podsReady: %d}}
- {name: pause, exec: {command: [sh, -c, 'until test -e "$0"; do sleep 0.2; done', %q]}}
%s`, e2e.Deployment("twin", replicas, e2e.Container), replicas, signal, more))
		run := shared.Start(t, "", "run", scenario, "--name", "default").Reaches("- load: ")
		return func() *e2e.Command {
			if err := os.WriteFile(signal, nil, 0o600); err != nil {
				t.Fatal(err)
			}
			return run.Exits(0)
		}
	}
	finishFirst := start(1, "- {name: kill, timeout: 1m, killPods: {target: load}, expect: {podsReady: 1}}")
	finishSecond := start(2, "")
	steps := finishFirst().Result().Steps
	e2e.Equal(t, "pods counted, and pods killed", fmt.Sprint(steps[1].Pods.Ready, steps[2].Fault.Victims), "1 1")
	finishSecond()
}
