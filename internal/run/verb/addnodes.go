package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

// AddNodes creates another pool.
type AddNodes struct{ Pool scenario.Pool }

func readAddNodes(d *scenario.Draft, keys *scenario.PoolKeys) engine.Action {
	return &AddNodes{d.Pool(keys)}
}

// Do implements engine.Action.
func (a *AddNodes) Do(ctx context.Context, s *engine.Step) error { return s.AddNodes(ctx, a.Pool) }

// Preflight implements engine.Preflighter.
func (a *AddNodes) Preflight(ctx context.Context, c *engine.Cluster, _ *scenario.Plan) error {
	return c.CheckDevices(ctx, a.Pool)
}
