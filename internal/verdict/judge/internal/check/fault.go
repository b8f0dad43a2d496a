package check

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// Availability follows the lowest share of the pods that were Ready before a
// fault. Each workload counts for no more than it had, so that one's gain never
// offsets another's loss.
type Availability struct {
	world     *world.World
	workloads map[*world.Object]*service
	// base sums what the workloads had, and missing what they lack of it now.
	base, missing, worst int
}

// service is one workload during a fault.
type service struct {
	last          world.Counts
	base, missing int
	// done counts pods that completed and have no successor yet. They are no loss.
	done int
}

// NewAvailability starts to follow a group. Close ends that.
func NewAvailability(w *world.World, group *world.Group) *Availability {
	a := &Availability{world: w, workloads: map[*world.Object]*service{}}
	for _, object := range group.Workloads() {
		if s := (&service{last: object.Counted()}); s.last.Ready > 0 && !object.DeleteRequested {
			s.base = meantToRun(object, s.last.Ready)
			a.workloads[object], a.base = s, a.base+s.base
		}
	}
	w.Listen(a)
	return a
}

// meantToRun caps a count by what the run asks of a workload: a scale-down is no outage.
func meantToRun(object *world.Object, pods int) int {
	if object.DeleteRequested {
		return 0
	}
	if want, known := object.WantedPods(); known && object.Kind != "DaemonSet" {
		return min(pods, want)
	}
	return pods
}

// Changed implements world.Listener.
func (a *Availability) Changed(objects []*world.Object) {
	for _, object := range objects {
		s := a.workloads[object]
		if s == nil {
			continue
		}
		pods := object.Counted()
		change := pods.Minus(s.last)
		s.last, s.done = pods, max(0, s.done+change.Completed-change.Started)
		missing := max(0, meantToRun(object, s.base)-pods.Ready-s.done)
		s.missing, a.missing = missing, a.missing+missing-s.missing
	}
	a.worst = max(a.worst, a.missing)
}

// Close stops following, and returns the lowest share in percent, or nil if no pod was Ready.
func (a *Availability) Close() *float64 {
	a.world.Unlisten(a)
	if a.base == 0 {
		return nil
	}
	return new(100 * float64(a.base-a.worst) / float64(a.base))
}

// Recovery is the criteria of a fault that is about to happen: that every workload be
// whole again or, if the expectations describe an outage, that they come true.
// restores is for a step that ends an outage.
func Recovery(group *world.Group, expect plan.Expect, restores bool) Criteria {
	criteria := Criteria{Group: group, Expect: expect, Before: map[*world.Object]world.Standing{}}
	whole, objects := 0, withStates(group)
	for _, object := range group.Workloads() {
		before := object.Standing()
		if restores {
			before = object.BeforeOutage
		}
		criteria.Before[object] = before
		if want, known := object.WantedPods(); known && !before.Accepted && !object.DeleteRequested && object.Goal == state.Running && object.Selection == nil {
			whole += want
		} else if !object.DeleteRequested {
			whole += before.Pods.Ready
		}
	}
	sound := expect.States[state.Running] + expect.States[state.Completed]
	criteria.CountsOnly = expect.State == "" && (positive(expect.PodsPending) || expect.PodsReady != nil && *expect.PodsReady < whole ||
		sound > 0 && sound < objects || sound == 0 && slices.ContainsFunc(slices.Collect(maps.Values(expect.States)), func(n int) bool { return n > 0 }))
	return criteria
}

// Whole says whether every workload has recovered, whatever else the step waited for.
func (g *Goal) Whole() bool {
	plain := NewGoal(g.world, Criteria{Group: g.Group, Before: g.Before}, g.began)
	defer plain.Close()
	return plain.Reached()
}

// Evictions is a wait for pods to be evicted.
type Evictions struct {
	*Goal
	Total int
	// Left holds the pods that are still refused, and Refusal the latest reason.
	Left    map[types.UID]*world.Pod
	Refusal string
}

// Reached implements Wait.
func (e *Evictions) Reached() bool { return len(e.Left) == 0 }

// Hopeless implements Wait.
func (e *Evictions) Hopeless() bool { return false }

// Progress implements Wait.
func (e *Evictions) Progress() Progress {
	return Progress{e.Total - len(e.Left), e.Total, "pods evicted"}
}

// Explain implements Wait. A budget says yes again only if its workload gets better.
func (e *Evictions) Explain(env Environment) Diagnosis {
	d := e.Goal.Explain(env)
	for _, pod := range e.Left {
		d.add(1, cause{class: notEvicted, message: e.Refusal}, pod.Name, env.unlessOperators(world.SchedulerBackoff))
	}
	return d
}
