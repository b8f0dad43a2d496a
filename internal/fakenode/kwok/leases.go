package kwok

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kwok/pkg/log"

	"github.com/scalesim/scalesim/internal/names"
)

// leaseRetry is the pause after a failed renewal.
const leaseRetry = 500 * time.Millisecond

// leases takes and renews the leases of the selected nodes, by KWOK's rule: a
// lease is left alone while somebody else holds it unexpired.
//
// Upstream's NodeLeaseController cannot be told to try a lease now. Releasing
// and holding it again can queue a node twice, which stalls every renewal.
type leases struct {
	ctl     *controller
	objects *mirror[*coordinationv1.Lease, *coordinationv1.Lease]
	// due holds node names, each at most once.
	due workqueue.TypedDelayingInterface[string]
}

func newLeases(ctl *controller) *leases {
	l := &leases{ctl: ctl, due: workqueue.NewTypedDelayingQueue[string]()}
	l.objects = newMirror(keepWhole[*coordinationv1.Lease], l.changed)
	return l
}

// leaseWorkers is enough to renew every lease on time when a request takes a
// quarter of a second. Idle workers cost little, so the floor is generous.
func leaseWorkers(nodes, leaseSeconds int) int {
	return min(max(nodes/leaseSeconds, 32), 1024)
}

func (l *leases) start(ctx context.Context) {
	ctl := l.ctl
	context.AfterFunc(ctx, l.due.ShutDown)
	ctl.background.Go(func() {
		follow(ctx, l.objects, "leases", ctl.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease), metav1.ListOptions{})
	})
	for range leaseWorkers(ctl.config.Nodes, ctl.config.LeaseSeconds) {
		ctl.background.Go(func() {
			// Sooner, a worker would try to create leases that exist.
			l.objects.ready(ctx)
			work(ctx, l.due, func(name string) {
				if node := ctl.nodes.get(name); node != nil {
					l.due.AddAfter(name, l.renew(ctx, node))
				}
			})
		})
	}
}

func (l *leases) get(node string) *coordinationv1.Lease {
	return l.objects.get(cache.ObjectName{Namespace: corev1.NamespaceNodeLease, Name: node})
}

func (l *leases) held(node string) bool {
	return holder(l.get(node)) == l.ctl.config.Identity
}

func holder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func (l *leases) changed(key cache.ObjectName, before, after *coordinationv1.Lease) {
	if holder(before) == holder(after) || l.ctl.nodes.get(key.Name) == nil {
		return
	}
	if holder(after) != l.ctl.config.Identity {
		l.due.Add(key.Name)
	}
	l.ctl.nodes.feed.add(cache.ObjectName{Name: key.Name})
	l.ctl.pods.nodeChanged(key.Name)
}

// renew takes or renews a node's lease if it may, and says when to come back.
func (l *leases) renew(ctx context.Context, node *corev1.Node) time.Duration {
	// No stage is played for a node without a lease, so one that is still starting gets none.
	if readyAt, err := time.Parse(time.RFC3339Nano, node.Annotations[names.ReadyAt]); err == nil && time.Until(readyAt) > 0 {
		return time.Until(readyAt)
	}
	config := l.ctl.config
	interval := wait.Jitter(time.Duration(config.LeaseSeconds)*time.Second/4, 0.04)
	lease := l.get(node.Name).DeepCopy()
	exists := lease != nil
	if !exists {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	} else if holder(lease) != config.Identity {
		if left := unexpired(lease); left > 0 {
			return min(left, interval)
		}
		lease.Spec.LeaseTransitions = new(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
	}
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	if node.Labels[names.Canary] != "" {
		metav1.SetMetaDataAnnotation(&lease.ObjectMeta, StartedAnnotation, l.ctl.started.UTC().Format(time.RFC3339Nano))
	}
	lease.Spec.HolderIdentity = &config.Identity
	lease.Spec.LeaseDurationSeconds = new(int32(config.LeaseSeconds))
	lease.Spec.RenewTime = new(metav1.NowMicro())

	var err error
	if client := l.ctl.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease); exists {
		_, err = client.Update(ctx, lease, metav1.UpdateOptions{})
	} else {
		_, err = client.Create(ctx, lease, metav1.CreateOptions{})
	}
	switch {
	case err == nil:
		return interval
	case apierrors.IsConflict(err), apierrors.IsAlreadyExists(err), apierrors.IsNotFound(err), ctx.Err() != nil:
		// The mirror is behind, or the namespace is not there yet.
		return leaseRetry
	}
	log.FromContext(ctx).Error("Cannot renew a lease", "node", node.Name, "err", err)
	return max(leaseRetry, interval/4)
}

// unexpired is how much longer a lease's holder has it.
func unexpired(lease *coordinationv1.Lease) time.Duration {
	if holder(lease) == "" || lease.Spec.RenewTime == nil || lease.Spec.LeaseDurationSeconds == nil {
		return 0
	}
	return time.Until(lease.Spec.RenewTime.Add(time.Duration(*lease.Spec.LeaseDurationSeconds) * time.Second))
}
