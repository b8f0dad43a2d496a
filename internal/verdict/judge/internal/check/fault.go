package check

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// Availability follows, for each workload on its own, the lowest share of the pods that were Ready
// before a fault. So neither one's gain nor its size hides another's loss.
type Availability struct {
	world     *world.World
	workloads map[*world.Object]*member
}

// service is one workload during a fault, or the plain pods of one step, which stand in for each other.
type service struct {
	// base is what it had, and missing what it lacks of that now.
	base, missing, worst int
}

// member is one object's part in a service.
type member struct {
	service       *service
	last          world.Counts
	base, missing int
	// spare counts the Ready pods that it had beyond its base.
	spare int
	// done counts pods that completed and have no successor yet. They are no loss.
	done int
}

// NewAvailability starts to follow a group. Close ends that.
func NewAvailability(w *world.World, group *world.Group) *Availability {
	a, plainPods := &Availability{world: w, workloads: map[*world.Object]*member{}}, map[string]*service{}
	for _, object := range group.Workloads() {
		m := &member{service: &service{}, last: object.Counted()}
		if m.base = meantToRun(object, m.last.Ready); m.base == 0 {
			continue
		}
		if step := object.Labels[names.Step]; object.Kind == "Pod" {
			plainPods[step] = cmp.Or(plainPods[step], m.service)
			m.service = plainPods[step]
		}
		a.workloads[object], m.spare = m, m.last.Ready-m.base
		m.service.base += m.base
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
		m := a.workloads[object]
		if m == nil {
			continue
		}
		pods, s := object.Counted(), m.service
		change := pods.Minus(m.last)
		m.last, m.done = pods, max(0, m.done+change.Completed-change.Started)
		missing := max(0, meantToRun(object, m.base)-pods.Ready-m.done)
		m.missing, s.missing = missing, s.missing+missing-m.missing
		s.worst = max(s.worst, s.missing)
	}
}

// HitAtOnce takes some pods for down at one moment. The requests that hit them take time,
// in which the first victims can be replaced, so a slower machine would show a higher share.
func (a *Availability) HitAtOnce(pods []*world.Pod) {
	victims, missing := map[*member]int{}, map[*service]int{}
	for _, pod := range pods {
		if workload := pod.Workload(); workload != nil && pod.IsReady {
			victims[a.workloads[cmp.Or(workload.Selection, workload)]]++
		}
	}
	for m, n := range victims {
		if m != nil {
			missing[m.service] += min(m.base, max(0, n-m.spare))
			m.service.worst = max(m.service.worst, missing[m.service])
		}
	}
}

// Close stops following. It returns the lowest share in percent among the workloads
// that count, or nil if none of them had a Ready pod.
func (a *Availability) Close(counts func(*world.Object) bool) (lowest *float64) {
	a.world.Unlisten(a)
	for object, m := range a.workloads {
		if share := 100 * float64(m.service.base-m.service.worst) / float64(m.service.base); counts(object) && (lowest == nil || share < *lowest) {
			lowest = &share
		}
	}
	return lowest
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
	plain := NewGoal(g.world, Criteria{Group: g.Group, Before: g.Before, Bystanders: g.Bystanders}, g.began)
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
