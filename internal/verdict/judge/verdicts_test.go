package judge_test

import (
	"fmt"
	"strings"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// verdict is a small scenario, and what the judge must make of its recorded timeline.
// After adding or changing one, record it as replay_test.go describes.
type verdict struct {
	// top has further top-level keys. The nodes are two, of two CPUs each.
	top, steps string
	want       result.Verdict
	// says holds texts of the reason or the warnings.
	says []string
	// figures, if set, picks out of the result what must read as are.
	figures func(*result.Result) string
	are     string
	// alone records it on a cluster of its own, where no other controller can be running.
	alone bool
}

const (
	passed, failed = result.Passed, result.Failed
	deadEnd        = "no progress is possible"

	container = "containers: [{name: main, image: example.com/app:1}]"
	// oneCPU is a pod spec of which the nodes hold four.
	oneCPU    = "containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: 1}}}]"
	impatient = "rules: [{for: {group: apps, kind: Deployment}, timeout: 8s}]"
	// longPause outlasts the time in which any dead end is declared.
	longPause = "18"
)

func deployment(name string, replicas int, podSpec string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},"+
		" template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s}}}}", name, replicas, podSpec)
}

func job(podSpec string) string {
	return "{apiVersion: batch/v1, kind: Job, metadata: {name: task}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, " + podSpec + "}}}}"
}

// apply is a step that applies an object, given the step's further keys.
func apply(object, more string) string {
	return "- {name: work, apply: {object: " + object + "}" + more + "}\n"
}

// applyWith also says how the pods behave.
func applyWith(pods, object, more string) string {
	return "- {name: work, apply: {pods: {" + pods + "}, object: " + object + "}" + more + "}\n"
}

func unawaited(name, startDelay string) string {
	return "- {name: " + name + ", wait: false, apply: {pods: {startDelay: " + startDelay + "}, object: " + deployment(name, 1, container) + "}}\n"
}

// preemption has a step, with some further keys, take all the room of an earlier one's workload.
func preemption(more string) string { return apply(deployment("web", 4, oneCPU), "") + urgent(more) }

func urgent(more string) string {
	return "- {name: urgent, apply: {objects: [{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 9}, " +
		deployment("urgent", 4, "priorityClassName: urgent, "+oneCPU) + "]}" + more + "}\n"
}

func pullImage(how string) string {
	return "patch: {target: work, body: {spec: {template: {metadata: {annotations: {scalesim/image-pull: " + how + "}}}}}}"
}

var (
	web = deployment("web", 2, container)
	pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {restartPolicy: Never, " + container + "}}"
)

// verdicts is keyed by the name of the recording.
var verdicts = map[string]verdict{
	// A failure is diagnosed.
	"too-big": {want: failed, steps: apply(deployment("big", 6, oneCPU), ""),
		says: []string{"4 of 6 pods Ready", deadEnd, "2 unschedulable", "Insufficient cpu", "offer 4 cpu and the workloads request 6"}},
	"unbound-claim": {want: failed, says: []string{deadEnd, "1 unbound claim"},
		steps: "- {name: work, apply: {objects: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}," +
			" spec: {volumeName: absent, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}, " +
			deployment("db", 1, "volumes: [{name: data, persistentVolumeClaim: {claimName: data}}], "+container) + "]}}"},
	"gated": {want: failed, alone: true, steps: apply(deployment("gated", 2, "schedulingGates: [{name: example.com/wait}], "+container), ""),
		says: []string{deadEnd, "2 gated: scheduling gate example.com/wait"}},
	"image": {want: failed, steps: applyWith("imagePull: fail", web, ""), says: []string{deadEnd, "2 cannot pull image: example.com/app:1"}},
	"every-pod-is-refused": {want: failed, steps: apply(deployment("web", 2, "serviceAccountName: absent, "+container), ""),
		says: []string{"2 never created", `serviceaccount "absent" not found`}},
	"failed-job":  {want: failed, steps: applyWith("exitCode: 3", job(container), ""), says: []string{"1 Job Failed", "BackoffLimitExceeded"}},
	"pod-exits-0": {want: passed, steps: applyWith("exitCode: 0", pod, ", expect: {podsCompleted: 1}")},
	"pod-exits-1": {want: failed, steps: applyWith("exitCode: 1", pod, ""), says: []string{"Pod Failed"}},
	"no-objects": {want: failed, steps: "- {name: work, timeout: 2s, wait: {apiVersion: batch/v1, kind: Job, count: 1}}",
		says: []string{"0 of 1 objects", "timeout"}},
	"timeout": {want: failed, steps: applyWith("startDelay: 1h", web, ", timeout: 8s"),
		says: []string{"0 of 2 pods Ready", "timeout of work ran out", "start delay"}},

	// Expectations and limits.
	"wrong-count":      {want: failed, steps: apply(web, ", expect: {podsReady: 3}"), says: []string{"2 of 3 pods Ready", deadEnd}},
	"pods-not-pending": {want: failed, steps: apply(web, ", expect: {podsPending: 2}"), says: []string{"podsPending", "expects 2"}},
	"limit":            {want: failed, steps: apply(web, ", limits: {podReady.p99: 1us}"), says: []string{"podReady.p99: want <="}},
	"no-samples":       {want: failed, steps: apply(deployment("none", 0, container), ", limits: {podReady.p99: 1h}"), says: []string{"no samples"}},
	"throughput-after-a-head-start": {want: failed, says: []string{"podsPerSecond: want >="},
		steps: applyWith("startDelay: 1s", web, ", wait: false") + "- {name: pause, exec: {command: [sleep, '3']}}\n" +
			"- {name: ready, wait: {target: work}, limits: {podsPerSecond: '>= 2.1'}}"},
	"placement": {want: failed, steps: apply(deployment("wide", 4, oneCPU), ", expect: {placement: [{within: kubernetes.io/hostname}]}"),
		says: []string{"placement.within", "spans 2"}},
	"dip-during-a-hold": {want: failed, says: []string{"both/steady: held for", "podsReady: want 2, got 1", "1 deleted"},
		steps: apply(web, "") + "- {name: both, parallel: [{name: steady, hold: {duration: 2m}}, {name: later, repeat: {times: 1, steps: [" +
			"{name: pause, exec: {command: [sleep, '2']}}, {name: kill, killPods: {count: 1}}]}}]}"},

	// Everything is accounted for.
	"preempted-service": {want: failed, alone: true, steps: preemption(""),
		says: []string{"urgent: workloads of earlier steps are no longer at their goals", "Deployment/web falls short", "Insufficient cpu", "mayFallShort"}},
	"preempted-plain-pods": {want: failed, alone: true, says: []string{"Pod deleted: preempted"},
		steps: "- {name: work, apply: {count: 4, object: {apiVersion: v1, kind: Pod, metadata: {name: 'p-${{ index }}'}, spec: {" + oneCPU + "}}}}\n" + urgent("")},
	"preemption-that-is-expected": {want: passed, alone: true, steps: preemption(", expect: {mayFallShort: [work]}") + "- {name: pause, sleep: 1s}"},
	"autoscaler-minimum": {want: failed, says: []string{"4 of 6 pods Ready", "Insufficient cpu"},
		steps: "- {name: work, apply: {objects: [" + deployment("web", 1, oneCPU) + ", {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}," +
			" spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 6, maxReplicas: 9}}]}}"},
	"shortfall-expected-around-a-step": {want: passed,
		steps: "- {name: around, expect: {podsReady: 4, podsPending: 2}, steps: [{name: work, apply: {object: " + deployment("big", 6, oneCPU) + "}}]}"},
	// A fault is judged by what it touches.
	"hold-on-lost-nodes": {want: failed, says: []string{"podsReady: want 2, got 0", "on a lost node"},
		steps: apply(web, "") + "- {name: outage, failNodes: {}, wait: false}\n- {name: up, hold: {duration: 2s}, expect: {podsReady: 2}}"},
	"availability-of-each-workload": {want: failed, says: []string{"availability: want >= 50.0%, got 0.0%"},
		steps: applyWith("startDelay: 500ms", deployment("db", 1, container), "") + "- {name: more, apply: {object: " + deployment("web", 4, container) + "}}\n" +
			"- {name: kill, killPods: {labels: {app: db}}, limits: {availability: '>= 50%'}}"},
	"recovery-beside-a-slow-bystander": {want: passed,
		steps: apply(web, "") + unawaited("slow", "1h") + "- {name: kill, killPods: {labels: {app: web}, count: 1}, limits: {recovery: 1m}}"},
	// The Job's end is neither part of the recovery nor taken as done by the later wait.
	"job-recovers-before-it-ends": {want: passed, steps: applyWith("runTime: 12s", strings.Replace(job(container), "backoffLimit: 0", "backoffLimit: 1", 1), ", wait: settled") +
		"- {name: kill, killPods: {count: 1}, limits: {recovery: 18s}}\n- {name: done, wait: {target: work}}",
		figures: func(r *result.Result) string { return fmt.Sprint(r.Steps[1].Pods.Ready, r.Steps[2].Pods.Completed) }, are: "1 1"},
	"job-that-cannot-recover": {want: failed, says: []string{"BackoffLimitExceeded"},
		steps: applyWith("runTime: 1h", job(container), ", wait: settled") + "- {name: kill, killPods: {count: 1}}"},
	"slow-stop-is-not-nudged": {want: passed, steps: apply(strings.Replace(deployment("web", 1, container), "{labels: {app: web}}",
		"{labels: {app: web}, annotations: {pod-delete.stage.kwok.x-k8s.io/delay: 9s}}", 1), "") + "- {name: gone, delete: {target: work}, limits: {duration: 13s}}",
		figures: func(r *result.Result) string { return fmt.Sprint(strings.Contains(fmt.Sprint(r.Unreliable), "nudged")) }, are: "false"},
	"faults-side-by-side-pick-apart": {want: passed, steps: applyWith("startDelay: 2s", web, "") +
		"- {name: both, parallel: [{name: a, killPods: {count: 1}}, {name: b, killPods: {count: 1}}]}",
		figures: func(r *result.Result) string { return fmt.Sprint(r.Steps[1].Latency.PodDeleted.Count) }, are: "2"},
	// The first replacement comes 3 s after its kill, and so after the second kill, from which it must not be timed.
	"unawaited-faults-in-turn": {want: passed, steps: apply("{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2,"+
		" podManagementPolicy: Parallel, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db},"+
		" annotations: {pod-delete.stage.kwok.x-k8s.io/delay: 3s}}, spec: {"+container+"}}}}", "") +
		"- {name: a, wait: false, killPods: {count: 1}}\n- {name: pause, sleep: 1500ms}\n- {name: b, wait: false, killPods: {count: 1}}\n" +
		"- {name: back, wait: {target: work}}",
		figures: func(r *result.Result) string {
			ready := r.Steps[4].Latency.PodReady
			return fmt.Sprint(ready.Count, ready.P50 >= 2)
		}, are: "2 true"},
	// No verdict rests on nothing, or on bad evidence.
	"hold-of-nothing": {want: failed, steps: apply(deployment("none", 0, container), "") + "- {name: stays, hold: {target: work, duration: 1s}}",
		says: []string{"no pod or Running object to hold"}},
	"wait-that-finds-nothing": {want: failed, says: []string{"there is no Job at all"},
		steps: "- {name: none, wait: {apiVersion: batch/v1, kind: Job, count: 0, state: Failed}}"},
	"latency-of-a-time-scale": {want: result.Error, top: "timeScale: 3600", says: []string{"wait.max", "not shown: timeScale 3600"},
		steps: applyWith("runTime: 1h", job(container), ", limits: {wait.max: 5s}")},
	// A patch of nodes lasts until Kubernetes has reacted to it.
	"nodes-made-unready": {want: failed, says: []string{"duration: want <="},
		steps: "- {name: down, patchNodes: {count: 1, conditions: {Ready: 'False'}}}\n- {name: silent, patchNodes: {conditions: {Ready: Unknown}}, limits: {duration: 1us}}"},
	"nodes-under-pressure": {want: passed,
		steps: "- {name: full, patchNodes: {conditions: {DiskPressure: 'True'}}}\n" + apply(web, ", expect: {podsPending: 2}")},
	"evicted-by-a-taint": {want: failed, alone: true, says: []string{"Deployment/web falls short", "untolerated taint"},
		steps: apply(web, "") + "- {name: taint, patchNodes: {body: {spec: {taints: [{key: out, effect: NoExecute}]}}}}"},
	"pending-before-a-patch": {want: failed, says: []string{"podsPending"},
		steps: "- {name: taint, patchNodes: {body: {spec: {taints: [{key: out, effect: NoSchedule}]}}}}\n" + apply(web, ", expect: {podsPending: 2}") +
			"- {name: untaint, timeout: 5s, patchNodes: {body: {spec: {taints: []}}}, expect: {podsPending: 2}}"},
	"patched-node-deleted-since": {want: passed,
		steps: "- {name: mark, patchNodes: {conditions: {Marked: 'True'}}}\n- {name: lose, deleteNodes: {count: 1}}\n" +
			`- {name: stays, hold: {target: mark, duration: 100ms}, expect: {condition: "self.isTrue('Marked')"}}`},
	// Neither the patience nor the control plane's silence counts skipped time, and every measure does.
	"skipped-time": {want: passed, alone: true, top: "timeScale: auto\nrules: [{for: {group: batch, kind: Job}, timeout: 1m}]",
		steps: applyWith("startDelay: 2h, runTime: 8000h", job(oneCPU), `, limits: {wait.max: [">= 2h", 121m], utilization.cpu: ">= 24.9%"}`),
		are:   "8002 hours, 8002 skipped", figures: func(r *result.Result) string {
			return fmt.Sprintf("%.0f hours, %.0f skipped", r.Steps[0].Seconds/3600, r.SkippedSeconds/3600)
		}},
	// Pod selectors.
	"selector-matches-nothing": {want: failed, alone: true, steps: "- {name: work, apply: {podSelector: {app: wbe}, object: " + web + "}}",
		says: []string{deadEnd, "no pod matches the step's podSelector"}},
	"selected-pods-do-not-fit": {want: failed, top: "rules: [{for: {group: apps, kind: Deployment}, passive: true}]", says: []string{deadEnd, "2 unschedulable"},
		steps: "- {name: work, apply: {podSelector: {app: big}, object: " + deployment("big", 2, "nodeSelector: {absent: label}, "+container) + "}}"},
	"selected-pods-and-objects-that-nobody-waits-for": {want: passed,
		steps: unawaited("awaited", "1s") + unawaited("forgotten", "1h") + "- {name: ready, wait: {target: awaited}}\n" +
			"- {name: select, apply: {podSelector: {app: selected}, object: " + deployment("selected", 3, container) + "}, expect: {podsReady: 3}}",
		figures: func(r *result.Result) string { return fmt.Sprint(r.Steps[3].Latency.PodReady.Count, r.Warnings) },
		are:     "3 [step forgotten has wait: false, and the run ended before these were ready: Deployment/forgotten]"},

	// A step does not stop early while something can still help.
	"helped-by-a-concurrent-step": {want: passed,
		steps: "- {name: both, parallel: [{name: work, apply: {object: " + deployment("big", 5, oneCPU) + "}}, {name: later, repeat: {times: 1, steps: [" +
			"{name: pause, exec: {command: [sleep, '" + longPause + "']}}, {name: grow, addNodes: {name: more, count: 1}}]}}]}"},
	"helped-by-a-later-step": {want: passed, steps: apply(deployment("big", 5, oneCPU), ", expect: {podsReady: 4, podsPending: 1}") +
		"- {name: grow, addNodes: {name: more, count: 1}, expect: {podsReady: 5}}"},
	"helped-by-an-autoscaler": {want: passed, steps: "- {name: work, expect: {podsReady: 3}, apply: {objects: [" + deployment("web", 1, container) +
		", {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}," +
		" spec: {minReplicas: 3, maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}]}}"},
	"helped-by-a-job-that-ends": {want: passed,
		steps: "- {name: first, expect: {state: Running}, apply: {pods: {runTime: " + longPause + "s}, object: " + job(oneCPU) + "}}\n" + apply(deployment("big", 4, oneCPU), "")},

	// Patience runs out only without progress.
	"rollout-outlasts-patience": {want: passed, top: impatient,
		steps: applyWith("startDelay: 1s", strings.Replace(deployment("web", 12, container), "replicas:", "strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}, replicas:", 1), ", timeout: 2m") +
			"- {name: roll, patch: {target: work, body: {spec: {template: {metadata: {labels: {version: two}}}}}}}",
		figures: func(r *result.Result) string { return fmt.Sprint(r.Steps[1].Latency.PodReady.Count) }, are: "12"},
	"pods-replaced-for-ever": {want: failed, top: impatient, says: []string{"both/more", "with no progress for 8s"},
		steps: apply(deployment("web", 3, container), ", timeout: 2m") +
			"- {name: both, parallel: [{name: stir, churn: {target: work, rate: 1/2s, duration: 10m}}, {name: more, wait: {target: work}, expect: {podsReady: 4}}]}"},

	// The first pods outlive a bad version, so their age does not show that they are current again.
	"rollback": {want: passed, steps: apply(deployment("web", 4, container), "") + "- {name: bad, expect: {podsReady: 3, podsPending: 2}, " + pullImage("fail") + "}\n" +
		"- {name: back, timeout: 1m, expect: {podsReady: 4}, " + pullImage("null") + "}"},
	"no-rollback": {want: failed, steps: apply(deployment("web", 4, container), "") + "- {name: bad, " + pullImage("fail") + "}",
		says: []string{"bad: 0 of 4 pods updated and Ready"}},

	// Faults.
	"recovery-beside-a-count": {want: passed,
		steps: applyWith("startDelay: 1s", web, "") + "- {name: kill, killPods: {count: 1}, expect: {podsReady: 2}, limits: {recovery: ['>= 900ms', 2m]}}"},
	"count-that-hides-an-outage": {want: failed, says: []string{"Deployment/web falls short: it has 1 of 2 pods"},
		steps: apply(web, "") + "- {name: shut, cordon: {}}\n- {name: kill, killPods: {count: 1}, expect: {podsFailed: 0}, timeout: 5s}"},
	"fault-hits-no-pod": {want: failed, says: []string{"no evidence: the fault hit no pod"},
		steps: apply(web, "") + "- {name: more, addNodes: {name: empty, count: 1}}\n- {name: drain, drain: {pool: empty}, limits: {availability: '>= 1%'}}"},
	// Six pods are dealt out several times over, and sampled on the way.
	"churn-samples-every-replacement": {want: passed, steps: apply(deployment("web", 6, container), "") + "- {name: stir, churn: {target: work, rate: 1/s, duration: 15s}}",
		figures: func(r *result.Result) string {
			churn := r.Steps[1]
			return fmt.Sprint(churn.Fault.Victims, churn.Latency.PodReady.Count, churn.Latency.PodDeleted.Count)
		}, are: "15 15 15"},
}
