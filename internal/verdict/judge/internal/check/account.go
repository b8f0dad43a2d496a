package check

import (
	"time"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// Account notes which workloads are at their goal, and returns those that were and no longer are.
// One whose missing pods all have their nodes is let off until the end of the run: to wait
// for it would take from the next step a moment that it may be meant to see.
func Account(w *world.World, runEnds bool) (fallen []*world.Object) {
	g := &Goal{Criteria: Criteria{Group: w.All, Insists: true}, world: w, outage: w.Outage()}
	for _, object := range w.All.Workloads() {
		switch {
		case endsByDesign(object):
			object.Reached = false
		case g.ReasonFor(object).standing() == there:
			object.Reached = true
		case object.Reached && (runEnds || !isStarting(object) || g.autoscalerIsDue(object)):
			fallen = append(fallen, object)
		}
	}
	return fallen
}

// endsByDesign knows the goals that a workload leaves by going on as its own spec says.
func endsByDesign(object *world.Object) bool {
	return object.Goal == state.Suspended || object.State == state.Completed || object.HasDeadline && object.Finished()
}

func isStarting(object *world.Object) bool {
	pods := object.Pods
	want, known := object.WantedPods()
	placed := pods.Unbound+pods.Blocked+pods.Lost == 0 && pods.Active() >= want
	return placed && !object.Gone && !object.Finished() && (known || object.State == object.Goal)
}

// stayingShort is how long a workload that has fallen short may have pods that go nowhere.
// That covers the scheduler's next try, should room have appeared a moment ago.
const stayingShort = world.SchedulerBackoff + 3*time.Second

// Shortfall waits for workloads that have fallen short to be at their goals again.
type Shortfall struct{ *Goal }

// NewShortfall starts to follow them. Close ends that.
func NewShortfall(w *world.World, fallen []*world.Object, runEnds bool) Shortfall {
	return Shortfall{NewGoal(w, Criteria{Group: w.GroupOf(fallen), Insists: true, AllowsStarting: !runEnds}, w.Now)}
}

// Hopeless implements Wait. Room that may appear later does not make up for a workload that is down now.
func (s Shortfall) Hopeless() bool {
	stuck := s.Group.Pods.Blocked > 0 || s.Group.States[state.Suspended] > 0
	return s.Goal.Hopeless() || stuck && s.world.Now-s.began > stayingShort
}

// Close stops following.
func (s Shortfall) Close() {
	s.Goal.Close()
	s.world.Dissolve(s.Group)
}
