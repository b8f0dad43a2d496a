package judge

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// expectedPods is how many pods are Ready or Completed when an object is at its goal.
func expectedPods(object *world.Object) (n int, known bool) {
	n, known = object.PodsAtOnce()
	if object.IsJob() && object.Goal != state.Running {
		return object.Number(n, "spec", "completions"), object.Goal == state.Completed
	}
	return n, known
}

// replacesAtOnce says whether the object's controller makes all its missing pods
// straight away. A Job or StatefulSet makes more only when the others move.
func replacesAtOnce(object *world.Object) bool {
	return object.BuiltIn() && slices.Contains([]string{"Deployment", "ReplicaSet", "ReplicationController"}, object.Kind)
}

// podsAgree checks an object's status against the pods themselves. The two come
// by separate watches, and a status can call a scale-down or a rollout done
// while old pods are still there. atLeast is for a kind that does not say how
// many pods it wants.
func podsAgree(object *world.Object, atLeast int, outage bool) bool {
	pods := object.Pods
	switch {
	case object.Selection != nil:
		return true
	case object.Finished() && !object.IsJob() && object.Kind != "Pod":
		return pods.Pending == pods.Held
	case object.Finished():
		ended := object.Kind != "Pod" || pods.Completed+pods.Failed > 0
		return ended && pods.Active()+pods.Terminating == 0 && pods.Completed >= object.Number(0, "status", "succeeded")
	case object.State == state.Suspended:
		return !object.IsJob() || pods.Active()+pods.Terminating == 0
	case object.State != state.Running:
		return true
	// On a node that is down, pods stay as they are until it is back.
	case pods.Pending > 0 || !outage && pods.Unready+pods.Terminating > 0:
		return false
	}
	if want, known := object.WantedPods(); known {
		return pods.Ready == want && (outage || object.Outdated() == 0)
	}
	return pods.Working() >= atLeast
}

// atRest says that a service's controller and the scheduler have done what they
// can about its present spec, so that its counts are not about to change.
func atRest(object *world.Object, outage bool) bool {
	want, known := object.WantedPods()
	if !known || object.Kind == "Pod" || object.Gone || object.Selection != nil || object.State == state.Suspended {
		return true
	}
	active := object.Pods.Active()
	return !isBehind(object) && (outage || object.Pods.Moving == 0) &&
		(!replacesAtOnce(object) || active == want || active > want && object.Outdated() > 0 || object.Refusal() != "")
}

// Behind lists the workloads that steps with wait: false have left short of their goals, by step.
func Behind(w *world.World) map[string][]string {
	behind := map[string][]string{}
	for _, object := range w.All.Objects() {
		if by := object.Unawaited(); by != nil && (object.Dismissed || !object.Gone && !object.Passive && object.State != object.Goal) {
			behind[by.Step] = append(behind[by.Step], object.String())
		}
	}
	return behind
}

// isStale finds a status from before the change. Pods that have changed since
// will do in its place, if the step says how many there are to be.
func isStale(object *world.Object, expect scenario.Expect) bool {
	followed := expect.HasPodCounts() && cmp.Or(object.Selection, object).Pods != object.AtChange
	return object.Stale && !followed
}

// errOldStatus is why a condition has no answer yet.
var errOldStatus = errors.New("its status is from before the change")

// meets evaluates a condition, unless the answer would rest on an old status.
func meets(object *world.Object, condition *state.Condition, expect scenario.Expect) (bool, error) {
	holds, err := condition.Holds(object.Content.Object)
	if err != nil || !isStale(object, expect) && !isBehind(object) {
		return holds, err
	}
	withoutStatus := maps.Clone(object.Content.Object)
	delete(withoutStatus, "status")
	if anyway, err := condition.Holds(withoutStatus); err != nil || anyway != holds {
		return false, errOldStatus
	}
	return holds, nil
}

// isBehind says that the controller of a built-in workload has not seen its latest spec.
func isBehind(object *world.Object) bool {
	_, isService := object.WantedPods()
	return isService && object.Kind != "Pod" && int64(object.Number(0, "status", "observedGeneration")) < object.Content.GetGeneration()
}
