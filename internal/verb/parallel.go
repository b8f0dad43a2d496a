package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

type parallel struct{ Steps []scenario.Step }

func readParallel(d *scenario.Draft, keys *scenario.Steps) engine.Action {
	return &parallel{d.Branches(*keys)}
}

// Inner lets scenario.Walk in.
func (a *parallel) Inner() []scenario.Step { return a.Steps }

// Do implements engine.Action.
func (a *parallel) Do(ctx context.Context, s *engine.Step) error { return s.RunBranches(ctx, a.Steps) }
