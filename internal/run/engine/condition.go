package engine

import (
	"cmp"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Asker is an action with a condition of its own, which may be empty.
type Asker interface{ Asks() string }

// conditionOf returns the step's condition, and the number by which the timeline knows it, or 0.
func (r *Runner) conditionOf(spec plan.Step) (expression string, id timeline.ID) {
	if action, asks := spec.Action.(Asker); asks {
		expression = action.Asks()
	}
	if expression = cmp.Or(expression, spec.Expect.Condition); expression == "" {
		return "", 0
	}
	stored, _ := r.conditions.LoadOrStore(expression, timeline.ID(r.lastID.Add(1)))
	return expression, stored.(timeline.ID)
}

// evaluate has the conditions of some steps read from now until stop is called. That begins before
// the steps do, so that an object is timed to the moment at which it met one, however late a step asks.
func (r *Runner) evaluate(specs []plan.Step) (stop func()) {
	var stops []func()
	plan.Walk(specs, func(spec plan.Step) {
		if expression, id := r.conditionOf(spec); id != 0 {
			condition, _ := state.CompileCondition(expression) // validation has
			stops = append(stops, r.observer.Evaluate(id, condition))
		}
	})
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}
