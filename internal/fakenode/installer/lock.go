package installer

import (
	"context"
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/scalesim/scalesim/internal/kube"
)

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
