package verb

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type cordon struct{ nodeChoice }

func readCordon(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &cordon{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *cordon) Do(ctx context.Context, s *engine.Step) error {
	nodes, err := a.pick(s, anyNode)
	if err != nil {
		return err
	}
	return newNodeSet(s, nodes).cordon(ctx, true)
}

func (n *nodeSet) cordon(ctx context.Context, on bool) error {
	n.step.View(func(*world.World) {
		for _, node := range n.nodes {
			node.CordonedBy = append(node.CordonedBy, n.step.Spec.Name)
			if !on {
				node.CordonedBy = nil
			}
		}
	})
	err := n.each(ctx, func(ctx context.Context, node *world.Node) error {
		return n.step.Cluster.UpdateNode(ctx, node.Name, func(node *corev1.Node) error {
			node.Spec.Unschedulable = on
			return nil
		})
	})
	if err != nil {
		return err
	}
	return n.await(ctx, "updated", func(node *world.Node) bool { return node.Cordoned == on })
}
