package manifests

import (
	"fmt"
	"strconv"
	"strings"

	podfast "sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
)

// Selectors are CEL where that is possible. KWOK's CEL cannot look inside
// conditions, container statuses or owner references, so those need jq.

// jq predicates on a pod.
const (
	jqLive       = `.metadata.deletionTimestamp == null`
	jqPending    = `.status.phase == "Pending"`
	jqRunning    = `.status.phase == "Running"`
	jqUnfinished = `(` + jqPending + ` or ` + jqRunning + `)`
	jqOfJob      = `any(.metadata.ownerReferences[]?; .kind == "Job")`
	jqDeadline   = `.spec.activeDeadlineSeconds != null`
	jqReady      = `any(.status.conditions[]?; .type == "Ready" and .status == "True")`
	jqBacksOff   = `any(.status.containerStatuses[]?; .state.waiting.reason == "CrashLoopBackOff")`
	// jqCrashed holds when a container has exited, and its policy or a rule restarts it.
	jqCrashed = `(.spec as $spec | any(.status.containerStatuses[]? | select(.state.terminated); .name as $name | .state.terminated.exitCode as $code | ` +
		`any($spec.containers[] | select(.name == $name); ((.restartPolicy // $spec.restartPolicy) | . == "Always" or (. == "OnFailure" and $code != 0)) or ` +
		`any(.restartPolicyRules[]?.exitCodes; any(.values[]?; . == $code) == (.operator == "In")))))`
	// jqGatesOpen holds unless a pod asks for its gates and one is not True.
	jqGatesOpen = `(.metadata.annotations["` + names.ReadinessGates + `"] != "` + names.Honor + `" or ` +
		`[.spec.readinessGates[]?.conditionType] - [.status.conditions[]? | select(.status == "True").type] == [])`
	// jqSpecChanged holds when the status has yet to follow the spec. Before
	// Kubernetes 1.34 there is no observed generation, and before 1.33 no generation.
	jqSpecChanged = `(.metadata.generation != 1 and ((.status.observedGeneration // infinite) < .metadata.generation or ` +
		`(.spec.ephemeralContainers | length) > (.status.ephemeralContainerStatuses | length) or ` +
		`([.spec.containers[], .spec.initContainers[]?] as $specs | any(.status.containerStatuses[]?, .status.initContainerStatuses[]?; ` +
		`. as $s | .state.running and any($specs[]; .name == $s.name and (.image != $s.image or .resources != ($s.resources // .resources)))))))`
	// jqOutOfStep holds when a running pod's container has crashed, when its
	// spec has changed, or when all containers are ready and the Ready
	// condition disagrees, as it does after a node outage.
	jqOutOfStep = `(` + jqCrashed + ` or ` + jqBacksOff + ` or ` + jqSpecChanged + ` or ` +
		`(all(.status.containerStatuses[]?, .status.initContainerStatuses[]?; .ready) and ` + jqReady + ` != ` + jqGatesOpen + `))`
	// jqLingers holds for a deleted pod that a finalizer keeps and that has not ended.
	jqLingers = `(.metadata.deletionTimestamp != null and .metadata.finalizers != null and ` + jqUnfinished + `)`
	// jqMarked tells scalesim's pods from others' on a KWOK that is shared.
	jqMarked = `any(.metadata.annotations, .metadata.labels, .spec.nodeSelector | keys?[]; startswith("scalesim/"))`

	// jqMayStray is kubelet.MayStray.
	jqMayStray = `any(.spec.tolerations[]?; .key == null and .operator == "Exists" and (.effect // "NoSchedule") == "NoSchedule") and ` +
		`(any(.spec.tolerations[]; .key == "` + names.KWOKNode + `") or any(.metadata.ownerReferences[]?; .kind == "DaemonSet") or ` +
		`any(.metadata.annotations, .metadata.labels | keys?[]; (startswith("scalesim/") and . != "` + names.Nudge + `") or contains("` + kubelet.StageAnnotations + `")) or ` +
		`any((.spec.nodeSelector // {} | to_entries[] | {key, values: [.value]}), (.spec.affinity.nodeAffinity | ` +
		`(.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[]?, .preferredDuringSchedulingIgnoredDuringExecution[]?.preference) | ` +
		`.matchExpressions[]? | select(.operator == "In" or .operator == "Exists")); ` +
		`(.key | startswith("scalesim/")) or .key == "` + names.KWOKNode + `" or (.key == "type" and any(.values[]?; . == "kwok")) or ` +
		`(.key == "kubernetes.io/hostname" and any(.values[]?; startswith("` + kubelet.GuestPrefix + `")))) | not)`
)

const celDeleting = `has(self.metadata.deletionTimestamp)`

var podKind = v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "Pod"}

// defaultPodStages keeps upstream's names, and acts on every pod.
func defaultPodStages() []stage {
	ready := upstream(podfast.DefaultPodReady)
	ready.Spec.Selector = matchJQ(jqLive, `(`+jqPending+` or (`+jqRunning+` and `+jqOutOfStep+`))`)
	ready.Spec.Delay = delay(jqUntilRun)
	ready.Spec.Next, ready.Spec.Steps = nil, patchPod("run")

	// It also ends a pod that is still there after pod-delete.
	complete := upstream(podfast.DefaultPodComplete)
	complete.Spec.Selector = matchJQ(`if ` + jqLive + ` then ` + jqRunning + ` and (` + jqOfJob + ` or ` + jqDeadline + `) and (` + jqOutOfStep + ` | not) ` +
		`else .metadata.deletionGracePeriodSeconds == 0 and ` + jqLingers + ` end`)
	complete.Spec.Delay = delay(jqUntilEnd)
	complete.Spec.Next, complete.Spec.Steps = nil, patchPod("end")

	// A grace period of 0 means that the final delete was sent. A second one
	// could hit a successor of the same name. The pod ends in this same stage, so
	// that a user's pod-delete decides when it does.
	remove := upstream(podfast.DefaultPodDelete)
	remove.Spec.Selector = matchCEL(celDeleting, `self.metadata.deletionGracePeriodSeconds != 0`)
	remove.Spec.Delay = delay(jqUntilRemoved)
	remove.Spec.Next, remove.Spec.Steps = nil, append(patchPod("remove"), v1alpha1.StageStep{Delete: true})

	return yielding(ready, complete, remove)
}

// behaviourStages acts only on pods that scalesim marked, or that are on its
// nodes. No two of the weighted ones match the same pod, since KWOK would
// choose at random.
func behaviourStages() []stage {
	var behaviours []string
	for _, rule := range ownRules {
		behaviours = append(behaviours, strconv.Quote(rule.Key))
	}
	celAnnotated := `has(self.metadata.annotations) && self.metadata.annotations.exists(k, k in [` + strings.Join(behaviours, ", ") + `])`
	jqExits := fmt.Sprintf(`(.metadata.annotations | .[%q] // .[%q] // .[%q] // .[%q]) != null`,
		names.RunTime, names.RunTimeMax, names.ExitCode, names.FailurePercent)

	return []stage{
		newStage("scalesim-pod-start", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchCEL(celAnnotated, `!`+celDeleting, `self.status.phase == "Pending"`),
			Delay:    delay(jqUntilRun),
			Steps:    patchPod("run"),
		}),
		newStage("scalesim-pod-exit", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchJQ(jqRunning, jqLive, `(`+jqExits+` or (`+jqDeadline+` and `+jqMarked+`))`, `(`+jqOutOfStep+` | not)`),
			Delay:    delay(jqUntilEnd),
			Steps:    patchPod("end"),
		}),
		// Stock pod-complete leaves a finished pod Ready, which this corrects too.
		newStage("scalesim-pod-recover", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchJQ(jqLive, `(if `+jqRunning+` then `+jqOutOfStep+` else .status.phase != "Pending" and `+jqReady+` end)`, jqMarked),
			Delay:    delay(jqUntilRun),
			Steps:    patchPod("run"),
		}),
		// Whoever holds a pod by a finalizer, as a Job does, waits for it to end.
		newStage("scalesim-pod-kill", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchJQ(jqLingers, jqMarked),
			Delay:    delay(jqUntilRemoved),
			Steps:    patchPod("end"),
		}),
		// The local controller holds stray pods before any stage sees them. This
		// weight leaves a user's stage next to no chance of starting one.
		forStockKWOK("scalesim-pod-hold", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: 1_000_000_000,
			Selector: matchJQ(jqPending, jqLive, `(.spec.nodeName // "" | startswith("`+kubelet.GuestPrefix+`"))`, jqMayStray),
			Steps:    patchPod("hold"),
		}),
	}
}

func forStockKWOK(name string, spec v1alpha1.StageSpec) stage {
	s := newStage(name, spec)
	s.Metadata.Annotations = map[string]string{inClusterOnly: "true"}
	return s
}

// KWOK asks for a stage's delay again after every update of the pod. So a draw
// comes from the UID's random hex digits, and time counts from a recorded start.
// All times here are seconds, and null means never.
const jqClock = `def annotation($key): .metadata.annotations[$key];
def seconds: [scan("([0-9.]+)([a-zµ]+)") | (.[0] | tonumber) * {ns: 1e-9, us: 1e-6, "µs": 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600}[.[1]]] | add // 0;
def instant: (sub("[.][0-9]+"; "") | fromdateiso8601) + ((scan("[.][0-9]+") | tonumber) // 0);
def hex($from; $to): reduce (.metadata.uid[$from:$to] | explode[]) as $c (0; . * 16 + $c - (if $c > 57 then 87 else 48 end));
def between($low; $high; $digit): if $high then $low + ($high - $low) * hex($digit; $digit + 3) / 4095 else $low end;
def duration($key): annotation($key) | if . then seconds else null end;
def own($low; $high; $digit): if annotation($low) // annotation($high) then between(duration($low) // 0; duration($high); $digit) else null end;
def kwok($stage; $digit): duration($stage + "` + kubelet.StageAnnotations + `jitter-delay") as $high
  | between([duration($stage + "` + kubelet.StageAnnotations + `delay") // 0, $high | values] | min; $high; $digit);
def left($total): if $total == 0 then 0 else (annotation("` + SinceAnnotation + `") // .status.startTime | instant) + $total - now end;
def deadline: if .spec.activeDeadlineSeconds and .status.startTime and ` + jqUnfinished + ` then (.status.startTime | instant) + .spec.activeDeadlineSeconds + 0.02 - now else null end;
`

// jqUntilRun is the time until containers start, or take their next step towards that.
const jqUntilRun = `if .status.phase != "Pending" then (` + jqUntilRestart + `)
elif .status.startTime == null then 0
elif annotation("` + names.ImagePull + `") then
  (if any(.status.initContainerStatuses[]?, .status.containerStatuses[]?; .state.waiting.reason == "ImagePullBackOff") then null else 0 end)
else left(own("` + names.StartDelay + `"; "` + names.StartDelayMax + `"; 9) // kwok("pod-create"; 9) + (` + jqInitTime + `)) end`

// jqInitTime is the time from a pod's creation to the end of its present state. Init containers share theirs evenly.
const jqInitTime = `if .spec.initContainers == null then kwok("pod-ready"; 27)
else kwok("pod-init-container-completed"; 33) as $all | [.spec.initContainers[] | select(.restartPolicy != "Always").name] as $names
  | [.status.initContainerStatuses[]? | select(.state.waiting == null and (.name | IN($names[])))] as $begun
  | kwok("pod-init-container-running"; 30) +
    if any(.status.conditions[]?; .type == "Initialized" and .status == "True") then $all + kwok("pod-ready"; 27)
    else $all * ($begun | length) / ([($names | length), 1] | max) end
end`

// jqUntilRestart splits the restart delay between the states terminated and
// CrashLoopBackOff. The "restarts" template agrees on when the latter is skipped.
const jqUntilRestart = `(duration("` + names.RestartDelay + `") // 1) as $down | ([$down / 2, 1] | min) as $noticed
  | if ` + jqCrashed + ` then (if annotation("` + names.RestartDelay + `") or any(.status.containerStatuses[]; .restartCount > 0) then $noticed else $down end)
    elif ` + jqBacksOff + ` then $down - $noticed else 0 end`

// jqUntilRemoved is the time that a deleted pod takes to stop, which its grace period
// limits. The deletion's time is in whole seconds, so an update of the pod can add one.
// The pod that pod-delete has ended matches it again, in case the deletion
// was lost. That waits, so that the pod's going calls it off.
const jqUntilRemoved = `if annotation("` + removingAnnotation + `") then 1
elif ` + jqUnfinished + ` and .metadata.annotations then (.metadata.deletionGracePeriodSeconds // 0) as $grace | ([kwok("pod-delete"; 9), $grace] | min) as $stop
  | [$stop, (.metadata.deletionTimestamp | instant) - $grace + 1 + $stop - now] | min
else 0 end`

// jqUntilEnd is the time until running containers exit. The "end" template
// must find that they do whenever this is not null.
const jqUntilEnd = `if .metadata.deletionTimestamp then (` + jqUntilRemoved + `)
elif annotation("` + names.RunTime + `") == "` + names.Forever + `" then null
else own("` + names.RunTime + `"; "` + names.RunTimeMax + `"; 24) as $time | annotation("` + names.FailurePercent + `") as $percent
  | if $time then left($time)
    elif ` + jqOfJob + ` then left(kwok("pod-complete"; 24))
    elif .spec.restartPolicy != "Always" then (if $percent // annotation("` + names.ExitCode + `") then 0 else null end)
    elif $percent and hex(0; 8) >= ($percent | tonumber) * 42949672.96 then null
    elif (annotation("` + names.ExitCode + `") // if $percent then "1" else "0" end | tonumber) != 0 then 0
    else null end
end`

// delay holds a stage back for a time, or until the pod's deadline if that is
// sooner. If neither ever comes, the stage plays at once and changes nothing.
func delay(jqSeconds string) *v1alpha1.StageDelay {
	return &v1alpha1.StageDelay{DurationFrom: &v1alpha1.ExpressionFrom{JQ: &v1alpha1.ExpressionJQ{
		Expression: jqClock + `[(` + jqSeconds + `), deadline | values] | min // 0 | "\(. * 1000 | ceil)ms"`,
	}}}
}
