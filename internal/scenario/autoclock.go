package scenario

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// A jump past a timer that the clock does not know would turn seconds into hours. So timeScale: auto refuses what has one.

// kindsOnRealTime says what each waits for.
var kindsOnRealTime = map[schema.GroupKind]string{
	{Group: "batch", Kind: "CronJob"}:                       "its schedule is in real time",
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}: "it looks at its pods in real time",
	{Group: "kwok.x-k8s.io", Kind: "Stage"}:                 "only the bundled stages are known to follow that clock",
}

// fieldsOnRealTime are counted by controllers that cannot be given another clock.
var fieldsOnRealTime = []string{"minReadySeconds", "tolerationSeconds", "ttlSecondsAfterFinished"}

func (b *builder) refuseUnderAuto(at input.Position, what, why string) {
	b.Problem(at, "timeScale: auto cannot be used with %s, because %s; use a fixed timeScale", what, why)
}

// checkClock refuses the parts of a scenario, other than steps, whose timers cannot be known.
func (b *builder) checkClock(spec *scenarioSpec, planned *Plan) {
	if !b.skipsIdleTime {
		return
	}
	for _, stage := range planned.Stages {
		b.checkKindsTimers(stage)
	}
	for _, operator := range spec.Installed {
		b.refuseUnderAuto(operator.At(), "an installed operator", "nothing tells when it has work in hand")
	}
	for _, process := range spec.Processes {
		if !process.Has("reactsWithin") {
			b.Problem(process.At(), "timeScale: auto can see when process %s is at work, but not its timers: "+
				"give it reactsWithin, the longest that it waits before it acts on a change, or use a fixed timeScale", process.Name)
		}
	}
}

func (b *builder) checkKindsTimers(object input.Object) {
	if why := kindsOnRealTime[object.GroupVersionKind().GroupKind()]; why != "" && b.skipsIdleTime {
		b.refuseUnderAuto(object.Position("kind"), "a "+object.GetKind(), why)
	}
}

// checkFieldsTimers looks at one mapping of an object or a patch.
func (b *builder) checkFieldsTimers(fields map[string]any, at input.Position) {
	// Every pod gets these, and the clock does not jump while a node is down.
	if key := fields["key"]; key == corev1.TaintNodeNotReady || key == corev1.TaintNodeUnreachable {
		return
	}
	path, _ := fields["path"].(string)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		seconds, isNumber := fields[name].(int64)
		if name == "value" {
			name = path[strings.LastIndex(path, "/")+1:]
		}
		// A finished Job's time is in the future for its collector, so even a TTL of 0 does not pass.
		if isNumber && slices.Contains(fieldsOnRealTime, name) && (seconds > 0 || name == "ttlSecondsAfterFinished") {
			b.refuseUnderAuto(at, fmt.Sprintf("%s: %d", name, seconds), "Kubernetes counts it in real time")
		}
	}
}
