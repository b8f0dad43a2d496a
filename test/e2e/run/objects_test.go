package run

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

func stepsByName(res *result.Result) map[string]result.Step {
	steps := map[string]result.Step{}
	for _, step := range res.Steps {
		steps[step.Name] = step
	}
	return steps
}

// A step's condition and objectReady mean the same on the step, on a later wait and on a step around it.
func TestObjectsAreTimedHoweverAStepIsWritten(t *testing.T) {
	t.Parallel()
	const checks = `expect: {condition: "self.count('status.readyReplicas') == 1"}, limits: {objectReady.p50: [">= 1s", 2m]}`
	apply := func(name string) string {
		return "name: " + name + ", apply: {count: 2, pods: {startDelay: 1s}, object: " + e2e.Deployment(name+"-${{ index }}", 1, e2e.Container) + "}"
	}
	steps := stepsByName(onShared(t, 0, twoNodes+`
- {`+apply("plain")+`, groupBy: scalesim/step, `+checks+`}
- {`+apply("early")+`, wait: false}
- {name: up, wait: {apiVersion: v1, kind: Pod, count: 4}}
- {name: pause, sleep: 2s}
- {name: later, wait: {target: early}, `+checks+`}
- {name: around, parallel: [{`+apply("inner")+`}], `+checks+`}
- {name: stays, hold: {duration: 200ms}, expect: {condition: "self.count('status.readyReplicas') == 1"}}
- {name: shrink, scale: {target: plain, replicas: 0}}`).Result())
	for _, name := range []string{"plain", "later", "around", "shrink"} {
		e2e.Equal(t, "samples of "+name, steps[name].Latency.ObjectReady.Count, 2)
	}
	if took, untilAsked := steps["later"].Latency.ObjectReady.Max, steps["later"].Start-steps["early"].Start; took > untilAsked-0.5 {
		t.Errorf("objects took %gs, which is until a step asked after %gs", took, untilAsked)
	}
	e2e.Equal(t, "samples of the group", steps["plain"].Groups["plain"].ObjectReady.Count, 2)
	slowest := steps["plain"].Slowest
	e2e.Equal(t, "the slowest", fmt.Sprint(len(slowest), slowest[0].Kind, slowest[2].Kind), "4PodDeployment")
	e2e.Equal(t, "the slowest pod's time", slowest[0].Seconds, steps["plain"].Latency.PodReady.Max)
}

func TestNodesArePatchedAndHeld(t *testing.T) {
	t.Parallel()
	failed := onShared(t, 1, twoNodes+`
- {name: more, addNodes: {name: more, count: 1}, expect: {condition: "self.isTrue('Ready')"}, limits: {objectReady.max: 2m}}
- {name: down, patchNodes: {pool: more, conditions: {Ready: false, DiskPressure: true}}, expect: {condition: "size(self.items('spec.taints')) >= 2"}}
- {name: calm, wait: {nodesStableFor: 1s}}
- {name: stays-down, hold: {target: down, duration: 500ms}, expect: {condition: "self.isFalse('Ready') && self.isTrue('DiskPressure')"}}
- {name: load, apply: {object: `+e2e.Deployment("web", 2, oneCPU)+`}}
- {name: used, hold: {duration: 100ms}, limits: {pools.pool.utilization.cpu: [">= 50%", "<= 50%"]}}
- {name: report, wait: false, patchNodes: {pool: pool, conditions: {AgentReady: "True"}, body: {metadata: {labels: {agent: "yes"}}}}}
- {name: reported, wait: {target: report}, expect: {podsReady: 2, condition: "self.isTrue('AgentReady') && self.metadata.labels.agent == 'yes'"}}
- name: both
  parallel:
  - {name: held, hold: {target: report, duration: 2m}, expect: {condition: "self.isTrue('AgentReady')"}}
  - {name: flip, patchNodes: {pool: pool, count: 1, conditions: {AgentReady: Unknown}}}`).Result()
	for _, says := range []string{"both/held: held for", "want 2 that meet the condition, got 1", "1 Node without the condition"} {
		if !strings.Contains(failed.Reason, says) {
			t.Errorf("no %q in: %s", says, failed.Reason)
		}
	}
	e2e.Equal(t, "nodes timed by the later wait", stepsByName(failed)["reported"].Latency.ObjectReady.Count, 2)
}

func TestTheControlPlaneTellsItsLatencies(t *testing.T) {
	inFastAndTurbo(t, func(t *testing.T, host *e2e.User) {
		step := host.Run(t, 0, "run", "--name", "default", e2e.Scenario(t, twoNodes+`
- {name: load, apply: {object: `+e2e.Deployment("web", 4, e2e.Container)+`},
   limits: {apiLatency.writes.p50: ["> 0s", 1m], apiLatency.lists.p50: 1m, scheduler.attempt.p50: ["> 0s", 1m], cores.scalesim.max: 1000, memory.scalesim.mean: ">= 1Mi"}}`)).Result().Steps[0]
		if plane := step.ControlPlane; plane.Attempts.Count < 4 || plane.Writes.Count < 12 || len(plane.Calls) == 0 {
			t.Errorf("four pods took %d attempts and %d writes", plane.Attempts.Count, plane.Writes.Count)
		}
	})
}
