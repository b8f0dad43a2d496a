package verb

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type deleteNodes struct{ nodeChoice }

func readDeleteNodes(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &deleteNodes{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *deleteNodes) Do(ctx context.Context, s *engine.Step) error {
	nodes, err := a.pick(s, anyNode)
	if err != nil {
		return err
	}
	set := newNodeSet(s, nodes)
	inject := func(ctx context.Context) error {
		set.strike(nil)
		return set.delete(ctx)
	}
	return s.Disrupt(ctx, set.disruption(inject, func(ctx context.Context) error {
		if err := set.awaitGone(ctx); err != nil {
			return err
		}
		return set.awaitPodsDown(ctx)
	}))
}

// delete deletes the nodes. Their leases go with them.
func (n *nodeSet) delete(ctx context.Context) error {
	n.setFaulted(true)
	return n.each(ctx, func(ctx context.Context, node *world.Node) error {
		return engine.DeleteOnce(ctx, node.UID, func(options metav1.DeleteOptions) error {
			return n.step.Cluster.Client.Typed.CoreV1().Nodes().Delete(ctx, node.Name, options)
		})
	})
}

func (n *nodeSet) awaitGone(ctx context.Context) error {
	return n.await(ctx, "gone", func(*world.Node) bool { return false })
}
