package verb

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type deleteNodes struct{ nodeChoice }

func readDeleteNodes(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &deleteNodes{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *deleteNodes) Do(ctx context.Context, s *engine.Step) error {
	set, err := a.pick(s, timeline.NodesDeleted, anyNode)
	if err != nil {
		return err
	}
	set.hitPods(false)
	return disrupt(ctx, s, set.delete, set.detect)
}

// delete deletes the nodes. Their leases go with them.
func (n *nodeSet) delete(ctx context.Context) error {
	return n.each(ctx, func(ctx context.Context, node judge.Node) error {
		return cluster.DeleteOnce(ctx, node.UID, func(options metav1.DeleteOptions) error {
			return n.step.Cluster.Client.Typed.CoreV1().Nodes().Delete(ctx, node.Name, options)
		})
	})
}
