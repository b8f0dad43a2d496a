package installer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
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

const (
	lockName     = "scalesim-lock"
	lockDuration = 20 * time.Second
)

// lock serialises changes to the installation and the claims among all users
// of a cluster.
type lock struct {
	client *kube.Client
	owner  string
	// alone says that no other process of this owner lives, so a lock in its
	// name is taken at once.
	alone    bool
	progress func(string, ...any)
}

// doWhenFree is do, and repeats work that must first wait for runs in flight.
func (l lock) doWhenFree(ctx context.Context, work func(context.Context) error) error {
	for {
		err := l.do(ctx, work)
		busy, ok := errors.AsType[*busyError](err)
		if !ok {
			return err
		}
		if err := busy.wait(ctx, l.client, l.progress); err != nil {
			return err
		}
	}
}

// do runs work under the lock. Its context ends if the lock is lost.
func (l lock) do(ctx context.Context, work func(context.Context) error) error {
	held := &heldLease{client: l.client, name: lockName, holder: l.owner + "/" + rand.String(8)}
	err := l.acquire(ctx, held)
	if err == nil || ctx.Err() != nil { // An interrupted create may have taken effect.
		defer func() {
			ctx, cancel := cleanupContext(ctx)
			defer cancel()
			_ = held.remove(ctx) // If this fails, the lock expires.
		}()
	}
	if err != nil {
		return fmt.Errorf("take the lock (Lease %s/%s): %w", namespace, lockName, err)
	}
	locked, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	held.renew(locked, lockDuration, func() { cancel(fmt.Errorf("lost the lock: %w", errLeaseLost)) })
	return withCause(locked, work(locked))
}

func (l lock) acquire(ctx context.Context, held *heldLease) error {
	announced := ""
	for {
		ours, other, err := held.create(ctx, &coordinationv1.Lease{Spec: coordinationv1.LeaseSpec{
			LeaseDurationSeconds: new(int32(lockDuration.Seconds())), RenewTime: new(metav1.NowMicro()),
		}})
		if ours || err != nil {
			return err
		}
		if other == nil {
			continue
		}
		now, err := serverTime(ctx, l.client)
		if err != nil {
			return err
		}
		owner, _, _ := strings.Cut(holder(other), "/")
		if expired(other, now) || l.alone && owner == l.owner {
			err := kube.Retry(ctx, func() error {
				return leases(l.client).Delete(ctx, lockName, *metav1.NewRVDeletionPrecondition(other.ResourceVersion))
			})
			if kube.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
				return err
			}
			continue
		}
		if owner != announced {
			announced = owner
			l.progress("Waiting for %s, which is installing or removing KWOK", owner)
		}
		if cause := kube.Sleep(ctx, 250*time.Millisecond); cause != nil {
			return fmt.Errorf("%s holds it: %w", owner, cause)
		}
	}
}
