package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type drain struct{ nodeChoice }

func readDrain(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &drain{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *drain) Do(ctx context.Context, s *engine.Step) error {
	nodes, err := a.pick(s, notFaulted)
	if err != nil {
		return err
	}
	set := newNodeSet(s, nodes)
	isDaemon := func(pod *world.Pod) bool { return pod.OwnerKind() == "DaemonSet" }
	return s.Disrupt(ctx, set.disruption(func(ctx context.Context) error {
		if err := set.cordon(ctx, true); err != nil {
			return err
		}
		// A pod that was being bound during the cordon arrives after the first round.
		for pods := set.strike(isDaemon); len(pods) > 0; pods = set.strike(isDaemon) {
			if err := evict(ctx, s, pods); err != nil || s.Spec.NoWait {
				return err
			}
			if err := s.Await(ctx, func(*world.World) judge.Wait { return judge.PodsGone(pods) }); err != nil {
				return err
			}
		}
		return nil
	}, nil))
}
