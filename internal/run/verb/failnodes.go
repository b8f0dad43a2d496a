package verb

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type failNodes struct{ nodeChoice }

func readFailNodes(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &failNodes{readNodeChoice(d, keys)}
}

// Do stops the heartbeats by taking the nodes' leases away from KWOK. The node
// controller then finds the nodes silent, as it would real ones.
func (a *failNodes) Do(ctx context.Context, s *engine.Step) error {
	// A node that is still starting has no heartbeat to stop.
	nodes, err := a.pick(s, func(node *world.Node) bool { return notFaulted(node) && (node.Ready || !node.Starting) })
	if err != nil {
		return err
	}
	if grace := s.Cluster.NodeGracePeriod; grace > 2*time.Minute {
		s.Cluster.Warn("this cluster takes %s to notice a silent node; a run on a cluster of its own can shorten that", grace)
	}
	set := newNodeSet(s, nodes)
	inject := func(ctx context.Context) error {
		set.strike(nil)
		set.noteFailure()
		const tenYears = 10 * 365 * 24 * 3600
		return set.setDown(ctx, true, fmt.Sprintf(`{"spec":{"holderIdentity":%q,"leaseDurationSeconds":%d}}`, names.FaultHolder, tenYears))
	}
	return s.Disrupt(ctx, set.disruption(inject, func(ctx context.Context) error {
		if err := set.await(ctx, "seen to be down", func(node *world.Node) bool { return !node.Ready }); err != nil {
			return err
		}
		pods := set.strike(nil)
		set.noteFailure()
		return awaitPodsDown(ctx, s, pods, set.patience())
	}))
}

// noteFailure leaves on each node what the step that heals it needs to know.
func (n *nodeSet) noteFailure() {
	n.step.View(func(*world.World) {
		hit := map[string]int{}
		for pod := range n.hit {
			hit[pod.Node]++
		}
		for _, node := range n.nodes {
			node.FailedBy, node.PodsHit = []string{n.step.Spec.Name}, hit[node.Name]
		}
	})
}

func (n *nodeSet) setDown(ctx context.Context, down bool, leasePatch string) error {
	n.setFaulted(down)
	c := n.step.Cluster
	leases := c.Client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	return n.each(ctx, func(ctx context.Context, node *world.Node) error {
		err := kube.Retry(ctx, func() error {
			_, err := leases.Patch(ctx, node.Name, types.MergePatchType, []byte(leasePatch), metav1.PatchOptions{})
			return err
		})
		if apierrors.IsNotFound(err) && n.isGone(node) {
			return nil // An autoscaler may delete a node at any time.
		}
		if err != nil || !c.StockKWOK {
			return err
		}
		// Upstream's binary ignores leases for pods if it happens to start its pod controller
		// first, and would make the pods of a dead node Ready again. So the node leaves its selector.
		return c.UpdateNode(ctx, node.Name, func(node *corev1.Node) error {
			if down && node.Labels[names.Controller] == "" {
				node.Labels[names.Controller] = names.FaultHolder
			} else if !down && node.Labels[names.Controller] == names.FaultHolder {
				delete(node.Labels, names.Controller)
			}
			return nil
		})
	})
}
