package verb

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type failNodes struct{ nodeChoice }

func readFailNodes(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &failNodes{readNodeChoice(d, keys)}
}

// Do stops the heartbeats by taking the nodes' leases away from KWOK. The node
// controller then finds the nodes silent, as it would real ones.
func (a *failNodes) Do(ctx context.Context, s *engine.Step) error {
	// A node that is still starting has no heartbeat to stop.
	set, err := a.pick(s, timeline.NodesFailed, func(node judge.Node) bool { return notFaulted(node) && (node.Ready || !node.Starting) })
	if err != nil {
		return err
	}
	if grace := s.Cluster.NodeGracePeriod; grace > 2*time.Minute {
		s.Cluster.Warn("this cluster takes %s to notice a silent node; a run on a cluster of its own can shorten that", grace)
	}
	set.hitPods(false)
	return disrupt(ctx, s, set.handOverLeases, set.detect)
}

// handOverLeases gives the nodes' leases to the fault, or frees them if the nodes are healed.
func (n *nodeSet) handOverLeases(ctx context.Context) error {
	const tenYears = 10 * 365 * 24 * 3600
	c, down := n.step.Cluster, n.change == timeline.NodesFailed
	leases := c.Client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	return n.each(ctx, func(ctx context.Context, node judge.Node) error {
		err := kube.RetryConflicts(ctx, func() error {
			lease, err := leases.Get(ctx, node.Name, metav1.GetOptions{})
			if err != nil {
				return err
			}
			if lease.Spec.HolderIdentity = nil; down {
				lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(names.FaultHolder), new(int32(tenYears))
			}
			// From Kubernetes 1.37, a lease that changes without being renewed makes the
			// node controller take its cache for stale, and it then marks no node as down.
			if renewed := lease.Spec.RenewTime; renewed != nil {
				renewed.Time = renewed.Add(time.Microsecond)
			}
			_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
			return err
		})
		if apierrors.IsNotFound(err) && !slices.ContainsFunc(ask(n.step, judge.View.Nodes), func(now judge.Node) bool { return now.UID == node.UID }) {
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
