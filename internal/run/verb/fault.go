package verb

import (
	"context"
	"fmt"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// disrupt runs a fault that has been started, and waits until the workloads recover. detect,
// if set, waits until the cluster shows all of the fault.
func disrupt(ctx context.Context, s *engine.Step, inject, detect func(context.Context) error) (err error) {
	// Once the limit has passed, waiting longer could not change the verdict.
	if within := judge.RecoveryLimit(s.Spec.Limits); within > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, within, &outcome.Deadline{When: fmt.Sprintf("when the recovery limit of %s ran out", within)})
		defer cancel()
	}
	if err := inject(ctx); err != nil || s.Spec.NoWait {
		return cluster.CauseOr(ctx, err)
	}
	if detect != nil {
		if err := detect(ctx); err != nil {
			return err
		}
		s.Append(timeline.FaultDetected{})
	}
	return s.Await(ctx, timeline.AwaitGoal{})
}
