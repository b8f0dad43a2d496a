package verb

import (
	"context"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type uncordon struct{ undoChoice }

func readUncordon(d *scenario.Draft, keys *undoKeys) engine.Action {
	return &uncordon{readUndoChoice(d, keys, "cordon", "drain")}
}

// Do implements engine.Action.
func (a *uncordon) Do(ctx context.Context, s *engine.Step) error {
	set, err := nodeChoice{}.pick(s, timeline.NodesUncordoned, func(node judge.Node) bool { return node.Cordoned && a.covers(node.CordonedBy) })
	if err != nil {
		return err
	}
	return set.cordon(ctx)
}
