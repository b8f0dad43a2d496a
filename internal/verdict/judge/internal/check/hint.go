package check

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// insufficient reads the scheduler's message.
var insufficient = regexp.MustCompile(`Insufficient ([^ ,]*[^ ,.])|Too many (pods)`)

const untouchedHint = "no Stage matches them, or KWOK is not working: see `scalesim logs kwok` and `kubectl get stages`"

const backlogHint = "a Deployment passed its progress deadline while pods were still being created: if the controllers are only behind, raise its progressDeadlineSeconds"

// hint suggests what to do about the largest cause that has a remedy.
func (e *explainer) hint() {
	causes := e.ranked()
	for _, why := range causes {
		lacking := insufficient.FindStringSubmatch(why.message)
		switch {
		case why.class == unboundClaim && strings.Contains(why.message, "not found"), why.class == deviceClaim:
			e.Hint = "check that it is applied, before the pods and in their namespace"
		case why.class == unboundClaim:
			e.Hint = fmt.Sprintf("a claim that names a volume, or whose class has static volumes, needs one that is free and fits; "+
				"on an existing cluster only the class %q is simulated", names.StorageClass)
		case why.class == volumeInUse:
			e.Hint = "the volume stays on its node until the pods there have ended or gone: give each pod its own claim, use ReadWriteMany, " +
				"roll out with the strategy Recreate, or delete a node that is down"
		case why.class == notCreatedYet && why.message == "" && slices.ContainsFunc(causes, func(c cause) bool { return c.class == deadlinePassed }):
			// Pods that KWOK has not touched are then merely on their way.
			e.Hint = backlogHint
		case why.class == untouched:
			e.Hint, e.BlamesKWOK = untouchedHint, true
		case why.class != unschedulable:
		case lacking != nil:
			e.Hint = e.capacityHint(corev1.ResourceName(lacking[1] + lacking[2]))
		case strings.Contains(why.message, "untolerated taint") && e.Tainted:
			e.Hint = "fake nodes are tainted here: for pods that an operator creates, set `untainted: true` on the pool, or pass --untainted to up"
		case len(e.Fleet(e.world)) == 0:
			e.Hint = "there is no node: add a pool under `nodes`, or pass --nodes to up"
		}
		if e.Hint != "" {
			return
		}
	}
	e.BlamesKWOK = true
}

// capacityHint sets what the nodes offer against what the workloads ask for.
func (e *explainer) capacityHint(name corev1.ResourceName) string {
	var offered, requested, largest resource.Quantity
	for _, node := range e.Fleet(e.world) {
		if amount, ok := node.Allocatable[name]; ok && node.Ready && !node.Cordoned {
			amount = amount.DeepCopy()
			amount.Sub(e.Overhead[name])
			if offered.Add(amount); amount.Cmp(largest) > 0 {
				largest = amount
			}
		}
	}
	for _, object := range e.world.All.Objects() {
		if pods := e.podsNeedingRoom(object); pods > 0 {
			amount := requestOf(object, name)
			if object.Pods.Blocked > 0 && amount.Cmp(largest) > 0 && !largest.IsZero() {
				return fmt.Sprintf("each pod of %s requests %s %s, and the largest usable node offers %s: use larger nodes, or lower that request", object, amount.String(), name, largest.String())
			}
			amount.Mul(int64(pods))
			requested.Add(amount)
		}
	}
	if requested.Cmp(offered) <= 0 {
		return fmt.Sprintf("the usable nodes offer %s %s in all, but none that these pods may use has enough left: add nodes or lower the requests", offered.String(), name)
	}
	short := requested.DeepCopy()
	short.Sub(offered)
	return fmt.Sprintf("the usable nodes offer %s %s and the workloads request %s: add nodes or lower the requests (%s %s short)",
		offered.String(), name, requested.String(), short.String(), name)
}

// podsNeedingRoom counts those that a workload wants on the usable nodes. A pod
// on a cordoned node stays there, and so does a daemon on a node that is down.
func (e *explainer) podsNeedingRoom(object *world.Object) int {
	pods, known := object.PodsAtOnce()
	if !known || object.Gone || object.Finished() || object.IsJob() && object.State == state.Suspended {
		return 0
	}
	if before := e.before[object]; before.Accepted {
		pods = before.Pods.Ready // the rest are expected to have none
	}
	object.EachPod(func(pod *world.Pod) {
		node := e.world.Nodes[pod.Node]
		if pod.Live() && !pod.Deleting && node != nil && (node.Ready && node.Cordoned || !node.Ready && object.Kind == "DaemonSet") {
			pods--
		}
	})
	return pods
}

// requestOf is how much of a resource each of a workload's pods asks for.
func requestOf(object *world.Object, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	amount := object.Template.Requests[name].DeepCopy()
	if !amount.IsZero() && !object.Template.HasOverhead || !object.BuiltIn {
		return amount
	}
	// A LimitRange may have supplied it, or a RuntimeClass added to it.
	object.EachPod(func(pod *world.Pod) {
		if pod.Occupancy == nil {
			return
		}
		for _, held := range pod.Occupancy.Amounts {
			if held.Resource == string(name) && name == corev1.ResourceCPU {
				amount = *resource.NewMilliQuantity(int64(held.Value), resource.DecimalSI)
			} else if held.Resource == string(name) {
				amount = *resource.NewQuantity(int64(held.Value), resource.BinarySI)
			}
		}
	})
	return amount
}
