package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type drain struct{ nodeChoice }

func readDrain(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &drain{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *drain) Do(ctx context.Context, s *engine.Step) error {
	set, err := a.pick(s, timeline.NodesCordoned, notFaulted)
	if err != nil {
		return err
	}
	return disrupt(ctx, s, func(ctx context.Context) error {
		if err := set.cordon(ctx); err != nil {
			return err
		}
		// A pod that was being bound during the cordon arrives after the first round.
		for pods := set.hitPods(true); len(pods) > 0; pods = set.hitPods(true) {
			if err := evict(ctx, s, pods); err != nil || s.Spec.NoWait {
				return err
			}
			if err := s.Await(ctx, timeline.AwaitPodsGone{Pods: uidsOf(pods)}); err != nil {
				return err
			}
		}
		return nil
	}, nil)
}
