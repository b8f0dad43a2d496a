package check

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	// collectorPatience covers the garbage collector, and an operator's own clean-up.
	collectorPatience = time.Minute
	// leakPatience is how long an operator has to remove what it made without an
	// owner, after the object that it made it for is gone.
	leakPatience = 5 * time.Second
)

// Deletion is a wait for a group's objects and pods to be gone.
type Deletion struct {
	Wait
	world *world.World
	group *world.Group
	pods  int
}

// NewDeletion counts progress from the number of pods that there were before the first request.
func NewDeletion(w *world.World, group *world.Group, pods int) *Deletion {
	return &Deletion{world: w, group: group, pods: pods, Wait: Each(group.Objects(), "objects gone", 0, func(object *world.Object) (string, string) {
		if object.Gone {
			return object.Name, ""
		}
		return object.Name, "still there"
	})}
}

// Reached implements Wait.
func (d *Deletion) Reached() bool { return d.group.Pods.Exist == 0 && d.Wait.Reached() }

// Progress implements Wait.
func (d *Deletion) Progress() Progress {
	left := d.group.Pods.Exist
	if left == 0 {
		return d.Wait.Progress()
	}
	d.pods = max(d.pods, left)
	return Progress{d.pods - left, d.pods, "pods gone"}
}

// Explain implements Wait.
func (d *Deletion) Explain(env Environment) Diagnosis {
	e := &explainer{Environment: env, world: d.world}
	for _, object := range d.group.Objects() {
		if !object.Gone && object.Remaining != "" {
			e.add(1, cause{object.Kind, stuckTerminating, object.Remaining}, object.Name, collectorPatience)
		} else if !object.Gone {
			e.leftover(object.Kind, object.Name, object.Finalizers)
		}
	}
	d.group.EachPod(func(pod *world.Pod, _ *world.Object) {
		switch workload := pod.Workload(); {
		case pod.Gone != world.Never || workload != nil && !workload.Gone && !workload.IsSelection() && !pod.Deleting:
		case !pod.Deleting:
			e.add(1, cause{"pods", orphaned, "their owner is gone and nothing deletes them"}, pod.Name, collectorPatience)
		case pod.Ended():
			e.leftover("Pod", pod.Name, pod.Finalizers)
		default:
			e.pod(pod)
		}
	})
	return e.Diagnosis
}

func (e *explainer) leftover(kind, name string, finalizers []string) {
	if len(finalizers) == 0 {
		e.add(1, cause{subject: kind, class: terminating}, name, mayClear)
	} else {
		e.add(1, cause{kind, stuckTerminating, heldBy(finalizers)}, name, e.finalizerPatience(finalizers))
	}
}

// Emptied judges the expected counts of a delete, which has left no pod.
func Emptied(w *world.World, expect plan.Expect) []result.Check {
	return countChecks(w, expect, &world.Group{}, world.Counts{})
}

// Leftovers follows what a delete leaves behind, of kinds that nothing watches.
type Leftovers struct {
	// Deleted holds the objects known to be deleted, or known not to descend from one.
	Deleted map[types.UID]bool
	// Baseline, if set, is what the cluster held before the first step.
	Baseline timeline.Inventory

	fewest int
	since  time.Duration
}

// Judge returns the failure that the inventory amounts to, or nil, and whether it is final.
func (l *Leftovers) Judge(w *world.World, objects timeline.Inventory, env Environment) (failure *outcome.Failure, final bool) {
	// Another custom object may be what an ownerless one was made for.
	judgeOwnerless := l.Baseline != nil && !env.Siblings && !slices.ContainsFunc(w.All.Workloads(), func(object *world.Object) bool {
		return !object.Passive && !object.Gone && !object.BuiltIn
	})
	e, left := &explainer{Environment: env, world: w}, 0
	for uid, object := range objects {
		_, old := l.Baseline[uid]
		switch descends := l.descends(objects, uid); {
		case descends && object.Deleting:
			e.leftover(object.Kind, object.Name, object.Finalizers)
		case descends:
			e.add(1, cause{object.Kind, orphaned, "its owner is gone"}, object.Name, collectorPatience)
		case judgeOwnerless && !old && len(object.Owners) == 0 && !object.Expected:
			e.add(1, cause{object.Kind, leaked, "made during the run, with no owner, and never removed"}, object.Name, leakPatience)
		default:
			continue
		}
		left++
	}
	if left == 0 {
		return nil, true
	}
	if l.fewest == 0 || left < l.fewest {
		l.since, l.fewest = w.Now, left
	}
	return e.Failure(text.Plural(left, "object") + " left behind by the delete"), w.Now-l.since > min(e.patience, DefaultPatience)
}

// descends reports whether all of an object's owners are, or descend from,
// deleted objects. Such an object joins them, because it may go before its own
// dependants do.
func (l *Leftovers) descends(objects timeline.Inventory, uid types.UID) bool {
	if known, ok := l.Deleted[uid]; ok {
		return known
	}
	owners := objects[uid].Owners
	l.Deleted[uid] = false // which also ends a cycle of owners
	l.Deleted[uid] = len(owners) > 0 && !slices.ContainsFunc(owners, func(owner types.UID) bool { return !l.descends(objects, owner) })
	return l.Deleted[uid]
}
