package check

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// expectedPods is how many pods are Ready or Completed when an object is at its goal.
func expectedPods(object *world.Object) (n int, known bool) {
	n, known = object.PodsAtOnce()
	if object.IsJob() && object.Goal != state.Running {
		return ptr.Deref(object.Completions, n), object.Goal == state.Completed
	}
	return n, known
}

// replacesAtOnce says whether the object's controller makes all its missing pods
// straight away. A Job or StatefulSet makes more only when the others move.
func replacesAtOnce(object *world.Object) bool {
	return object.BuiltIn && slices.Contains([]string{"Deployment", "ReplicaSet", "ReplicationController"}, object.Kind)
}

// atRest says that a service's controller and the scheduler have done what they
// can about its present spec, so that its counts are not about to change.
func atRest(object *world.Object, outage bool) bool {
	want, known := object.WantedPods()
	if !known || object.Kind == "Pod" || object.Gone || object.Selection != nil || object.State == state.Suspended {
		return true
	}
	active := object.Pods.Active()
	return !object.Behind && (outage || object.Pods.Moving == 0) &&
		(!replacesAtOnce(object) || active == want || active > want && object.Outdated() > 0 || object.Refusal() != "")
}

// Behind lists the workloads that steps with wait: false have left short of their goals, by step.
func Behind(w *world.World) map[string][]string {
	behind := map[string][]string{}
	for _, object := range w.All.Objects() {
		if by := object.Unawaited(); by != nil && (object.DeleteRequested || !object.Gone && !object.Passive && object.State != object.Goal) {
			behind[by.Step] = append(behind[by.Step], object.String())
		}
	}
	return behind
}

// isStale finds a status from before the change. Pods that have changed since
// will do in its place, if the step says how many there are to be.
func isStale(object *world.Object, expect plan.Expect) bool {
	followed := expect.HasPodCounts() && cmp.Or(object.Selection, object).Pods != object.AtChange
	return object.Stale && !followed
}
