package scenario

import (
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

const whenKey = "when"

// leftOutVerb stands in the history for a step that is left out, so that no later step can rely on it.
const leftOutVerb = "left out by its when"

// leftOut returns a step whose condition is false, and otherwise nil. Only its
// name and verb are read: its keys may make sense only when the condition holds.
func (b *builder) leftOut(item *input.Node) *stepSpec {
	condition := item.Get(whenKey)
	if condition == nil {
		return nil
	}
	condition = b.resolve(condition)
	if condition == nil || condition.Value != false {
		return nil
	}
	spec := &stepSpec{Written: Written{item}, Name: b.TextAt(item, "name"), When: new(false), verb: map[string]any{}}
	for _, field := range item.Fields {
		if b.verbs.named(field.Key) != nil && (field.Key != waitKey || field.Value.Kind == input.Mapping) {
			spec.verb[field.Key] = nil
		}
	}
	if spec.Name == "" {
		b.reject(item.Position, `a step needs the key "name"`)
	}
	return spec
}

// checkSomethingRuns keeps a scenario from passing without having done anything.
func (b *builder) checkSomethingRuns(steps []plan.Step, at input.Position) {
	if len(steps) > 0 && !slices.ContainsFunc(steps, func(step plan.Step) bool { return !step.LeftOut }) {
		b.Problem(at, "every step is left out by its when, so the run would show nothing")
	}
}
