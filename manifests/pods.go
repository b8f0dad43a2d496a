package manifests

import (
	"fmt"
	"strconv"
	"strings"

	podfast "sigs.k8s.io/kwok/kustomize/stage/pod/fast"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"

	"github.com/scalesim/scalesim/internal/labels"
)

// Selectors are CEL where that is possible. KWOK's CEL cannot look inside
// conditions, container statuses or owner references, so those need jq.

// jq predicates on a pod.
const (
	jqLive    = `.metadata.deletionTimestamp == null`
	jqRunning = `.status.phase == "Running"`
	jqReady   = `any(.status.conditions[]?; .type == "Ready" and .status == "True")`
	jqCrashed = `any(.status.containerStatuses[]?; .state.waiting.reason == "CrashLoopBackOff")`
	// jqGatesOpen holds unless a pod asks for its gates and one is not True.
	jqGatesOpen = `(.metadata.annotations["` + labels.ReadinessGates + `"] != "` + labels.Honor + `" or ` +
		`[.spec.readinessGates[]?.conditionType] - [.status.conditions[]? | select(.status == "True").type] == [])`
	// jqNeedsRecovery holds when a container has crashed, or when all are ready
	// and the Ready condition disagrees, as it does after a node outage.
	jqNeedsRecovery = `(` + jqCrashed + ` or (all(.status.containerStatuses[]?; .ready) and ` + jqReady + ` != ` + jqGatesOpen + `))`
	// jqMarked tells scalesim's pods from others' on a KWOK that is shared.
	jqMarked = `any(.metadata.annotations, .metadata.labels, .spec.nodeSelector | keys?[]; startswith("scalesim/"))`
)

const celDeleting = `has(self.metadata.deletionTimestamp)`

var podKind = v1alpha1.StageResourceRef{APIGroup: "v1", Kind: "Pod"}

// defaultPodStages keeps upstream's names and weight of 0, and acts on every pod.
func defaultPodStages() []stage {
	ready := upstream(podfast.DefaultPodReady)
	ready.Spec.Selector = matchJQ(jqLive, `(.status.phase == "Pending" or (`+jqRunning+` and `+jqNeedsRecovery+`))`)
	ready.Spec.Delay = restartDelay()
	ready.Spec.Next, ready.Spec.Steps = nil, patchPod("ready")

	// It also fails a Job's pod that pod-delete caught before it had ended.
	complete := upstream(podfast.DefaultPodComplete)
	complete.Spec.Selector = matchJQ(`any(.metadata.ownerReferences[]?; .kind == "Job")`,
		`(if `+jqLive+` then `+jqRunning+` and (`+jqNeedsRecovery+` | not) `+
			`else .metadata.deletionGracePeriodSeconds == 0 and (.status.phase == "Pending" or `+jqRunning+`) end)`)
	complete.Spec.Next, complete.Spec.Steps = nil, patchPod("end")

	// A grace period of 0 means that the final delete was sent. A second one
	// could hit a successor of the same name.
	remove := upstream(podfast.DefaultPodDelete)
	remove.Spec.Selector = matchCEL(celDeleting, `self.metadata.deletionGracePeriodSeconds != 0`)

	return []stage{ready, complete, remove}
}

// behaviourStages acts only on pods that scalesim marked. No two of the
// weighted ones match the same pod, since KWOK would choose at random.
func behaviourStages() []stage {
	var behaviours []string
	for _, rule := range annotationRules {
		behaviours = append(behaviours, strconv.Quote(rule.Key))
	}
	celAnnotated := `has(self.metadata.annotations) && self.metadata.annotations.exists(k, k in [` + strings.Join(behaviours, ", ") + `])`
	jqExits := fmt.Sprintf(`(.metadata.annotations | .[%q] // .[%q] // .[%q] // .[%q]) != null`,
		labels.RunTime, labels.RunTimeMax, labels.ExitCode, labels.FailurePercent)

	// A restarted stock KWOK learns that an address is taken only when it plays
	// a patch for the pod, even an empty one. A weight that is no number loses
	// to every other stage, those of weight 0 included.
	keepIP := newStage("scalesim-pod-keep-ip", v1alpha1.StageSpec{
		ResourceRef: podKind,
		Selector:    matchCEL(`has(self.status.podIP)`),
		WeightFrom:  &v1alpha1.ExpressionFrom{JQ: &v1alpha1.ExpressionJQ{Expression: `""`}},
		Steps:       patchStatus(v1alpha1.StagePatchTypeMergePatch, "{}"),
	})
	keepIP.Metadata.Annotations = map[string]string{inClusterOnly: "true"}

	return []stage{
		newStage("scalesim-pod-start", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchCEL(celAnnotated, `!`+celDeleting, `self.status.phase == "Pending"`),
			Delay:    delayCEL(`!has(self.status.startTime) ? 0 : ` + celRemaining(labels.StartDelay, labels.StartDelayMax, 9)),
			Steps:    patchPod("start"),
		}),
		newStage("scalesim-pod-exit", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchJQ(jqRunning, jqLive, jqExits, `(`+jqNeedsRecovery+` | not)`),
			Delay: delayCEL(fmt.Sprintf(`%s == %q ? 0 : %s`,
				celAnnotation(labels.RunTime, `""`), labels.Forever, celRemaining(labels.RunTime, labels.RunTimeMax, 24))),
			Steps: patchPod("exit"),
		}),
		// Stock pod-complete leaves a finished pod Ready, which this corrects too.
		newStage("scalesim-pod-recover", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchJQ(`(if `+jqRunning+` then `+jqNeedsRecovery+` else .status.phase != "Pending" and `+jqReady+` end)`, jqLive, jqMarked),
			Delay:    restartDelay(),
			Steps:    patchPod("recover"),
		}),
		// A Job with a pod failure policy replaces a deleted pod only once it has failed.
		newStage("scalesim-pod-kill", v1alpha1.StageSpec{
			ResourceRef: podKind, Weight: weight,
			Selector: matchCEL(celDeleting, celAnnotated, `self.status.phase in ["Pending", "Running"]`,
				`"batch.kubernetes.io/job-tracking" in self.metadata.finalizers`),
			Steps: patchPod("end"),
		}),
		keepIP,
	}
}

// restartDelay holds back the restart of a crashed container, and nothing else.
func restartDelay() *v1alpha1.StageDelay {
	return &v1alpha1.StageDelay{DurationFrom: &v1alpha1.ExpressionFrom{JQ: &v1alpha1.ExpressionJQ{
		Expression: `if ` + jqCrashed + ` then .metadata.annotations["` + labels.RestartDelay + `"] // "1s" else "0s" end`,
	}}}
}

func delayCEL(nanoseconds string) *v1alpha1.StageDelay {
	return &v1alpha1.StageDelay{DurationFrom: &v1alpha1.ExpressionFrom{CEL: &v1alpha1.ExpressionCEL{Expression: nanoseconds}}}
}

func celAnnotation(key, otherwise string) string {
	return fmt.Sprintf(`(%[1]q in self.metadata.annotations ? self.metadata.annotations[%[1]q] : %s)`, key, otherwise)
}

// celRemaining is the nanoseconds left of a time between two annotations. KWOK
// asks again after every update of the pod, so the draw comes from the UID's
// random hex digits at uidOffset and the time counts from a recorded start.
func celRemaining(lowKey, highKey string, uidOffset int) string {
	since := fmt.Sprintf(`(%[1]q in self.metadata.annotations ? timestamp(self.metadata.annotations[%[1]q]) : self.status.startTime)`, sinceAnnotation)
	low := `int(duration(` + celAnnotation(lowKey, `"0s"`) + `))`
	high := fmt.Sprintf(`int(duration(self.metadata.annotations[%q]))`, highKey)
	// CEL here has no substring and no hex, so three digits are found by counting.
	var digits []string
	for i, scale := range []int{256, 16, 1} {
		digits = append(digits, fmt.Sprintf(
			`%d * ["1", "2", "3", "4", "5", "6", "7", "8", "9", "a", "b", "c", "d", "e", "f"].filter(d, self.metadata.uid.matches("^.{%d}[" + d + "-f]")).size()`,
			scale, uidOffset+i))
	}
	return fmt.Sprintf(`int(%s - Now()) + %s + (%q in self.metadata.annotations ? (%s - %s) / 4095 * (%s) : 0)`,
		since, low, highKey, high, low, strings.Join(digits, " + "))
}
