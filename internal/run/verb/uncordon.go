package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type uncordon struct{ undoChoice }

func readUncordon(d *scenario.Draft, keys *undoKeys) engine.Action {
	return &uncordon{readUndoChoice(d, keys, "cordon", "drain")}
}

// Do implements engine.Action.
func (a *uncordon) Do(ctx context.Context, s *engine.Step) error {
	nodes, err := nodeChoice{}.pick(s, func(node *world.Node) bool { return node.Cordoned && a.covers(node.CordonedBy) })
	if err != nil {
		return err
	}
	return newNodeSet(s, nodes).cordon(ctx, false)
}
