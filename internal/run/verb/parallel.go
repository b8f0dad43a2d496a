package verb

import (
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

type parallel struct{ Steps []plan.Step }

func readParallel(d *scenario.Draft, keys *scenario.Steps) engine.Action {
	steps := d.Branches(*keys)
	works := slices.ContainsFunc(steps, func(step plan.Step) bool { return !step.Traits.Has(plan.Background) })
	for _, step := range steps {
		if degradation, ok := step.Action.(*DegradeAPI); ok && degradation.Duration == 0 && !works {
			d.Problem(keys.Node.Position, "step %q needs a duration, because no step beside it does any work", step.Name)
		}
	}
	return &parallel{steps}
}

// Inner lets plan.Walk in.
func (a *parallel) Inner() []plan.Step { return a.Steps }

// Do implements engine.Action.
func (a *parallel) Do(ctx context.Context, s *engine.Step) error { return s.RunBranches(ctx, a.Steps) }
