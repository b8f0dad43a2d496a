package installer

import (
	"context"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
)

// namespace holds the lock, the claims, the record and the canary's pod.
const namespace = metav1.NamespaceSystem

// cleanupContext is for requests that must be made even if ctx has ended. They
// then get little time, as the server's death may be why it did.
func cleanupContext(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := 30 * time.Second
	if ctx.Err() != nil {
		timeout = 2 * time.Second
	}
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}

var errLeaseLost = errors.New("it expired and another user of the cluster took it")

func leases(c *kube.Client) coordinationclient.LeaseInterface {
	return c.Typed.CoordinationV1().Leases(namespace)
}

func holder(lease *coordinationv1.Lease) string {
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// serverTime reads the API server's clock without storing anything.
func serverTime(ctx context.Context, c *kube.Client) (time.Time, error) {
	probe, err := kube.Fetch(ctx, func() (*coordinationv1.Lease, error) {
		return leases(c).Create(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{GenerateName: "scalesim-clock-"}},
			metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	})
	if err != nil {
		return time.Time{}, fmt.Errorf("read the server's clock: %w", err)
	}
	return probe.CreationTimestamp.Time, nil
}

// expired judges a lease by the server's clock alone.
func expired(lease *coordinationv1.Lease, serverNow time.Time) bool {
	seconds := lease.Spec.LeaseDurationSeconds
	return seconds != nil && serverNow.Sub(lastWritten(lease)) > time.Duration(*seconds)*time.Second
}

// lastWritten prefers the managed fields, which the server stamps, to the
// renewTime, which is the holder's idea of the time.
func lastWritten(lease *coordinationv1.Lease) time.Time {
	written := lease.CreationTimestamp.Time
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	if len(lease.ManagedFields) == 0 && lease.Spec.RenewTime != nil {
		written = lease.Spec.RenewTime.Time
	}
	return written
}

// heldLease is a lease in our name: the lock or a claim.
type heldLease struct {
	client       *kube.Client
	name, holder string
	stop         func()
}

// create reports whether the lease is now ours. If it is not, it returns the
// lease that is in the way, or nil if that has just gone.
func (h *heldLease) create(ctx context.Context, lease *coordinationv1.Lease) (bool, *coordinationv1.Lease, error) {
	lease.Name, lease.Spec.HolderIdentity = h.name, &h.holder
	// A cluster that has only just started has no kube-system yet.
	err := kube.RetryWhile(ctx, 20*time.Second, func(err error) bool { return kube.Transient(err) || apierrors.IsNotFound(err) },
		func() error {
			_, err := leases(h.client).Create(ctx, lease, metav1.CreateOptions{})
			return err
		})
	if !apierrors.IsAlreadyExists(err) {
		return err == nil, nil, err
	}
	// It may be our own, from an attempt whose answer was lost.
	existing, err := kube.Get(ctx, leases(h.client).Get, h.name)
	if err != nil {
		return false, nil, kube.IgnoreNotFound(err)
	}
	return holder(existing) == h.holder, existing, nil
}

// update changes the lease, or returns errLeaseLost.
func (h *heldLease) update(ctx context.Context, change func(*coordinationv1.Lease)) error {
	return kube.RetryConflicts(ctx, func() error {
		lease, err := leases(h.client).Get(ctx, h.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || err == nil && (holder(lease) != h.holder || abandoned(lease)) {
			return errLeaseLost
		} else if err != nil {
			return err
		}
		change(lease)
		_, err = leases(h.client).Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
}

// remove deletes the lease unless somebody else has it by now.
func (h *heldLease) remove(ctx context.Context) error {
	h.stopRenewing()
	return kube.IgnoreNotFound(kube.RetryConflicts(ctx, func() error {
		lease, err := leases(h.client).Get(ctx, h.name, metav1.GetOptions{})
		if err != nil || holder(lease) != h.holder {
			return err
		}
		return leases(h.client).Delete(ctx, h.name, *metav1.NewRVDeletionPrecondition(lease.ResourceVersion))
	}))
}

// renew keeps the lease alive until stopRenewing, even after ctx has ended: an
// interrupted run still needs its claim while it cleans up.
func (h *heldLease) renew(ctx context.Context, duration time.Duration, lost func()) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	done := make(chan struct{})
	h.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		for kube.Sleep(ctx, duration/6) == nil {
			err := h.update(ctx, func(lease *coordinationv1.Lease) { lease.Spec.RenewTime = new(metav1.NowMicro()) })
			if errors.Is(err, errLeaseLost) {
				lost()
				return
			}
		}
	}()
}

func (h *heldLease) stopRenewing() {
	if h != nil && h.stop != nil {
		h.stop()
	}
}
