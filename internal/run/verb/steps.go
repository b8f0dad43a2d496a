package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

type steps struct{ Steps []plan.Step }

func readSteps(d *scenario.Draft, keys *scenario.Steps) engine.Action {
	return &steps{d.Sequence(*keys)}
}

// Inner lets plan.Walk in.
func (a *steps) Inner() []plan.Step { return a.Steps }

// Do implements engine.Action.
func (a *steps) Do(ctx context.Context, s *engine.Step) error { return s.Run(ctx, "", a.Steps) }
