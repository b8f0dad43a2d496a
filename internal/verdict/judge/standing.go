package judge

import (
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// Standing is how far the run's objects have come, for a step that waits without judging them.
type Standing struct {
	// Awaited counts the step's target's objects that are yet to reach their goal. A kind is left out if most earlier
	// objects of it have not reached theirs either. If the target was deleted, it counts all that are yet to go.
	Awaited int
	// AtGoal and Short count the whole run's objects of custom kinds that have a status.
	AtGoal, Short int
}

// Standing counts the objects as they are now.
func (v View) Standing() (standing Standing) {
	all, target := v.step.world.All, v.step.group
	// stalled is by how many a kind's earlier objects that are short outnumber the others.
	short, stalled := map[string]int{}, map[string]int{}
	going, deleted := 0, target != all && len(target.Objects()) == 0
	for _, object := range all.Objects() {
		own := target != all && target.Has(object)
		switch {
		case object.DeleteRequested:
			if deleted = deleted || own; !object.Vanished() {
				going++
			}
		case object.Passive:
		case isDone(object):
			if !object.BuiltIn {
				standing.AtGoal++
			}
			if !own {
				stalled[object.Kind]--
			}
		default:
			if !object.BuiltIn {
				standing.Short++
			}
			if own {
				short[object.Kind]++
			} else {
				stalled[object.Kind]++
			}
		}
	}
	if deleted {
		standing.Awaited = going
	}
	for kind, count := range short {
		if stalled[kind] <= 0 {
			standing.Awaited += count
		}
	}
	return standing
}

// isDone includes an object that a controller has removed, since nothing more will come of it.
func isDone(object *world.Object) bool {
	return object.State == object.Goal || object.State == state.Completed || object.Gone
}
