package verb

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type cordon struct{ nodeChoice }

func readCordon(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &cordon{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *cordon) Do(ctx context.Context, s *engine.Step) error {
	set, err := a.pick(s, timeline.NodesCordoned, anyNode)
	if err != nil {
		return err
	}
	return set.cordon(ctx)
}

// cordon also uncordons, if that is the set's change.
func (n *nodeSet) cordon(ctx context.Context) error {
	err := n.each(ctx, func(ctx context.Context, node judge.Node) error {
		return n.step.Cluster.UpdateNode(ctx, node.Name, func(node *corev1.Node) error {
			node.Spec.Unschedulable = n.change == timeline.NodesCordoned
			return nil
		})
	})
	if err != nil {
		return err
	}
	return n.awaitChange(ctx)
}
