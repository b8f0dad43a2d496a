package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type healNodes struct{ undoChoice }

func readHealNodes(d *scenario.Draft, keys *undoKeys) engine.Action {
	return &healNodes{readUndoChoice(d, keys, "failNodes")}
}

// Do implements engine.Action.
func (a *healNodes) Do(ctx context.Context, s *engine.Step) error {
	podsHit := 0
	nodes, err := nodeChoice{}.pick(s, func(node *world.Node) bool { return node.Faulted && a.covers(node.FailedBy) })
	if err != nil {
		return err
	}
	s.View(func(*world.World) {
		for _, node := range nodes {
			podsHit += node.PodsHit
		}
	})
	set := newNodeSet(s, nodes)
	return s.Disrupt(ctx, &engine.Disruption{
		Victims: set.names, Restores: true, PodsHit: func() int { return podsHit },
		Inject: func(ctx context.Context) error { return set.setDown(ctx, false, `{"spec":{"holderIdentity":null}}`) },
		Detect: func(ctx context.Context) error {
			return set.await(ctx, "Ready again", func(node *world.Node) bool { return node.Usable })
		},
	})
}
