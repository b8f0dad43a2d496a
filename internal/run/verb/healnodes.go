package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type healNodes struct{ undoChoice }

func readHealNodes(d *scenario.Draft, keys *undoKeys) engine.Action {
	return &healNodes{readUndoChoice(d, keys, "failNodes")}
}

// Do implements engine.Action.
func (a *healNodes) Do(ctx context.Context, s *engine.Step) error {
	set, err := nodeChoice{}.pick(s, timeline.NodesHealed, func(node judge.Node) bool { return node.Faulted && a.covers(node.FailedBy) })
	if err != nil {
		return err
	}
	return disrupt(ctx, s, set.handOverLeases, set.awaitChange)
}
