package run

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

const deadEnd = "no progress is possible"

func apply(object, more string) string {
	return "- {name: load, apply: {object: " + object + "}" + more + "}\n"
}

func TestFailuresAreDiagnosed(t *testing.T) {
	t.Parallel()
	web := e2e.Deployment("web", 2, e2e.Container)
	claim := "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {volumeName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}"
	quota := "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: 1}}}"
	for name, test := range map[string]struct {
		steps string
		says  []string
		// alone needs the certainty that no other controller runs.
		alone bool
	}{
		"too big": {steps: apply(e2e.Deployment("big", 6, oneCPU), ""),
			says: []string{"4 of 6 pods Ready", deadEnd, "2 unschedulable", "Insufficient cpu", "offer 4 cpu and the workloads request 6"}},
		"quota": {steps: "- {name: load, apply: {objects: [" + quota + ", " + web + "]}}",
			says: []string{"1 of 2 pods Ready", deadEnd, "1 never created: exceeded quota: small"}},
		"unbound claim": {steps: "- {name: load, apply: {objects: [" + claim + ", " +
			e2e.Deployment("db", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], "+e2e.Container) + "]}}",
			says: []string{deadEnd, "1 unbound claim"}},
		"gated": {steps: apply(e2e.Deployment("gated", 2, "schedulingGates: [{name: example.com/wait}], "+e2e.Container), ""), alone: true,
			says: []string{deadEnd, "2 gated: scheduling gate example.com/wait"}},
		"image": {steps: "- {name: load, apply: {pods: {imagePull: fail}, object: " + web + "}}",
			says: []string{deadEnd, "2 cannot pull image: example.com/app:1"}},
		"failed job": {steps: "- {name: load, apply: {pods: {exitCode: 3}, object: " + e2e.Job("task", "backoffLimit: 0") + "}}",
			says: []string{"1 Job Failed", "BackoffLimitExceeded"}},
		"wrong count":                          {steps: apply(web, ", expect: {podsReady: 3}"), says: []string{"2 of 3 pods Ready", deadEnd}},
		"pods that should stay pending do not": {steps: apply(web, ", expect: {podsPending: 2}"), says: []string{"podsPending", "expects 2"}},
		"limit":                                {steps: apply(web, ", limits: {podReady.p99: 1us}"), says: []string{"podReady.p99: want <="}},
		"throughput of pods that had a head start": {says: []string{"podsPerSecond: want >="},
			steps: "- {name: load, wait: false, apply: {pods: {startDelay: 1s}, object: " + web + "}}\n- {name: pause, exec: {command: [sleep, '3']}}\n" +
				"- {name: ready, wait: {target: load}, limits: {podsPerSecond: '>= 2.1'}}"},
		"a selector that matches nothing": {steps: "- {name: load, apply: {podSelector: {app: wbe}, object: " + web + "}}", alone: true,
			says: []string{deadEnd, "no pod matches the step's podSelector"}},
		"selected pods that do not fit": {says: []string{deadEnd, "2 unschedulable"},
			steps: "- {name: load, apply: {podSelector: {app: big}, object: " + e2e.Deployment("big", 2, "nodeSelector: {absent: label}, "+e2e.Container) + "}}\n" +
				"rules: [{for: {group: apps, kind: Deployment}, passive: true}]"},
		"no samples": {steps: apply(e2e.Deployment("none", 0, e2e.Container), ", limits: {podReady.p99: 1h}"), says: []string{"no samples"}},
		"no objects": {steps: "- {name: load, timeout: 2s, wait: {apiVersion: batch/v1, kind: Job, count: 1}}", says: []string{"0 of 1 objects", "timeout"}},
		"timeout": {steps: "- {name: load, timeout: 8s, apply: {pods: {startDelay: 1h}, object: " + web + "}}",
			says: []string{"0 of 2 pods Ready", "timeout of load ran out", "start delay"}},
		"placement": {steps: apply(e2e.Deployment("wide", 4, oneCPU), ", expect: {placement: [{within: kubernetes.io/hostname}]}"),
			says: []string{"placement.within", "spans 2"}},
		"a dip during a hold": {steps: apply(web, "") +
			"- {name: both, parallel: [{name: steady, hold: {duration: 2m}}, {name: later, repeat: {times: 1, steps: [" +
			"{name: pause, exec: {command: [sleep, '2']}}, {name: kill, killPods: {count: 1}}]}}]}",
			says: []string{"both/steady: held for", "podsReady: want 2, got 1", "1 deleted"}},
		"command": {steps: "- {name: load, exec: {command: [sh, -c, 'echo ::error::boom; exit 4']}}", says: []string{"exit status 4", "boom"}},
		"finalizer": {steps: apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/keep]}}", "") +
			"- {name: remove, delete: {target: load}}", alone: true,
			says: []string{"1 ConfigMap stuck terminating: held by finalizer example.com/keep (held)"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			on := onShared
			if test.alone {
				on = onOwn
			}
			run := on(t, 1, twoNodes+test.steps).Says(test.says...)
			e2e.Equal(t, "verdict", run.Result().Verdict, result.Failed)
			junit := string(e2e.Must(os.ReadFile(filepath.Join(run.OutDir(), "junit.xml")))(t))
			e2e.Equal(t, "a JUnit failure", strings.Contains(junit, "<failure"), true)
			e2e.Must(os.Stat(filepath.Join(run.OutDir(), "events.log")))(t)
			for line := range strings.Lines(run.Text()) {
				e2e.Equal(t, "a CI command in "+line, strings.HasPrefix(strings.TrimSpace(line), "::"), false)
			}
		})
	}
}

func TestPodsThatKWOKLeavesAreNudgedAndNamed(t *testing.T) {
	t.Parallel()
	// This stage outweighs the bundled one, and fails only when it is played.
	onOwn(t, 1, `stages:
- {apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: mine}, spec: {weight: 1000000000, resourceRef: {apiGroup: v1, kind: Pod},
   selector: {matchLabels: {app: web}}, steps: [{patch: {template: "{{ index .spec.containers 5 }}"}}]}}
`+twoNodes+apply(e2e.Deployment("web", 2, e2e.Container), "")).
		Says("nudged 2 bound pods", deadEnd, "2 bound but untouched by KWOK", `KWOK's last error: stage "mine"`, "index out of range")
}

func TestNoEarlyStopWhileSomethingCanStillHelp(t *testing.T) {
	t.Parallel()
	// Longer than any dead end takes to be declared.
	const pause = "18"
	big := e2e.Deployment("big", 5, oneCPU)
	for name, steps := range map[string]string{
		"a concurrent step": "- {name: both, parallel: [{name: load, apply: {object: " + big + "}}, {name: later, repeat: {times: 1, steps: [" +
			"{name: pause, exec: {command: [sleep, '" + pause + "']}}, {name: grow, addNodes: {name: more, count: 1}}]}}]}",
		"a later step": apply(big, ", expect: {podsReady: 4, podsPending: 1}") +
			"- {name: grow, addNodes: {name: more, count: 1}, expect: {podsReady: 5}}",
		"an autoscaler": "- {name: load, expect: {podsReady: 3}, apply: {objects: [" + e2e.Deployment("web", 1, e2e.Container) +
			", {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}," +
			" spec: {minReplicas: 3, maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}]}}",
		"a job that will finish": "- {name: first, expect: {state: Running}, apply: {pods: {runTime: " + pause + "s}, object: " +
			strings.Replace(e2e.Job("task", "backoffLimit: 0"), e2e.Container, oneCPU, 1) + "}}\n" + apply(e2e.Deployment("big", 4, oneCPU), ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			onShared(t, 0, twoNodes+steps).Says("PASSED")
		})
	}
}

func TestPatienceRunsOnlyWithoutProgress(t *testing.T) {
	t.Parallel()
	const impatient = "rules: [{for: {group: apps, kind: Deployment}, timeout: 8s}]\n" + twoNodes
	t.Run("a rollout that outlasts it", func(t *testing.T) {
		t.Parallel()
		oneAtATime := strings.Replace(e2e.Deployment("web", 12, e2e.Container), "replicas:", "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, replicas:", 1)
		run := onShared(t, 0, impatient+"- {name: load, timeout: 2m, apply: {pods: {startDelay: 1s}, object: "+oneAtATime+"}}\n"+
			"- {name: roll, patch: {target: load, body: {spec: {template: {metadata: {labels: {version: two}}}}}}}")
		e2e.Equal(t, "pods replaced", run.Result().Steps[1].Latency.PodReady.Count, 12)
	})
	t.Run("pods that are replaced for ever", func(t *testing.T) {
		t.Parallel()
		onShared(t, 1, impatient+apply(e2e.Deployment("web", 3, e2e.Container), ", timeout: 2m")+
			"- {name: both, parallel: [{name: stir, churn: {target: load, rate: 1/2s, duration: 10m}},"+
			" {name: more, wait: {target: load}, expect: {podsReady: 4}}]}").Says("both/more", "with no progress for 8s")
	})
}

// The first pods outlive the bad version, so their age does not show that they are current again.
func TestARollbackEndsWithThePodsThatStayed(t *testing.T) {
	t.Parallel()
	patch := func(pull string) string {
		return "patch: {target: load, body: {spec: {template: {metadata: {annotations: {scalesim/image-pull: " + pull + "}}}}}}"
	}
	steps := twoNodes + apply(e2e.Deployment("web", 4, e2e.Container), "")
	t.Run("rolled back", func(t *testing.T) {
		t.Parallel()
		onShared(t, 0, steps+"- {name: bad, expect: {podsReady: 3, podsPending: 2}, "+patch("fail")+"}\n"+
			"- {name: back, timeout: 1m, expect: {podsReady: 4}, "+patch("null")+"}")
	})
	t.Run("left as it is", func(t *testing.T) {
		t.Parallel()
		onShared(t, 1, steps+"- {name: bad, "+patch("fail")+"}").Says("bad: 0 of 4 pods updated and Ready")
	})
}
