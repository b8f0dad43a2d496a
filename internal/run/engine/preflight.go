package engine

import (
	"context"

	"github.com/scalesim/scalesim/internal/scenario"
)

// Preflighter is an action that needs something of the cluster, and can say so
// before any node is created.
type Preflighter interface {
	Preflight(ctx context.Context, c *Cluster, plan *scenario.Plan) error
}

func (r *Runner) preflight(ctx context.Context) error {
	err := r.cluster.CheckDevices(ctx, r.plan.Nodes...)
	scenario.Walk(r.plan.Steps, func(step scenario.Step) {
		if action, ok := step.Action.(Preflighter); ok && err == nil {
			err = action.Preflight(ctx, r.cluster, r.plan)
		}
	})
	return err
}
