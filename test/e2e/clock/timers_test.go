package clock

import (
	"fmt"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

// A timer that the clock did not know would be passed by the jump to the end of the step "long", a year away.
func TestTimersFollowTheClock(t *testing.T) {
	t.Parallel()
	pod := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: %s}, spec: {restartPolicy: Never, %s}}", name, spec)
	}
	user := e2e.NewUser(t)
	run := user.Run(t, 1, "run", "--record", "--profile", "fast", e2e.Scenario(t, `timeScale: auto
nodes: [{name: pool, count: 1}]
steps:
- {name: long, wait: false, apply: {pods: {runTime: 8760h}, object: `+pod("long", e2e.Container)+`}}
- {name: job-deadline, apply: {pods: {runTime: 10h}, object: `+e2e.Job("late", "activeDeadlineSeconds: 7200")+`}, expect: {state: Failed}}
- {name: pod-deadline, apply: {pods: {runTime: 10h}, object: `+pod("late", "activeDeadlineSeconds: 3600, "+e2e.Container)+`}, expect: {state: Failed}}
- {name: back-off, apply: {pods: {runTime: 1h, exitCode: 1}, object: `+e2e.Job("failing", "backoffLimit: 5")+`}, expect: {state: Failed}}
- {name: batching, apply: {pods: {runTime: 1h}, object: `+e2e.Job("serial", "completions: 3, activeDeadlineSeconds: 20000")+`}}
- {name: silence, apply: {object: `+pod("unclaimed", "resourceClaims: [{name: gpu, resourceClaimName: missing}], "+e2e.Container)+`}, expect: {podsPending: 1}}
- {name: hold, hold: {target: batching, duration: 1s}}
- {name: slow, apply: {pods: {startDelay: 30m, runTime: 1h}, object: `+pod("slow", e2e.Container)+`}, limits: {podReady.max: 29m}}
`)).Says("slow: podReady.max")
	res := run.Result()
	// Whatever the machine adds is real time, so the run's own length bounds it. Deadlines count from whole seconds.
	for i, want := range []float64{0, 7200, 3600, 6*3600 + 10 + 20 + 40 + 80 + 160, 3 * 3601, 5, 1, 5400} {
		if step := res.Steps[i]; step.Seconds < want-6 || step.Seconds > want+6+res.Seconds {
			t.Errorf("step %s took %.1f s, want %.0f", step.Name, step.Seconds, want)
		}
	}
	user.Run(t, 1, "replay", run.OutDir()).Says("slow: podReady.max")
}
