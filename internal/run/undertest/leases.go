package undertest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
)

// heldLeases lists the leases of its namespace by which the process seems to lead.
func (p *Process) heldLeases(ctx context.Context) ([]coordinationv1.Lease, error) {
	list, err := kube.List(ctx, p.env.Client.Typed.CoordinationV1().Leases(p.install.account.Namespace).List, metav1.ListOptions{})
	if apierrors.IsForbidden(err) { // a restart needs no such permission otherwise
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("list its leases: %w", err)
	}
	host, _ := os.Hostname() // an empty one matches nothing
	name := p.spec.Name
	if p.install.pod != nil {
		name = p.install.pod.Name
	}
	return slices.DeleteFunc(list.Items, func(lease coordinationv1.Lease) bool {
		return !isHeldBy(lease.Spec, time.Now(), host, name)
	}), nil
}

// isHeldBy goes by the convention that a holder is named after its host or pod, with an optional suffix.
func isHeldBy(lease coordinationv1.LeaseSpec, now time.Time, names ...string) bool {
	holder, _, _ := strings.Cut(ptr.Deref(lease.HolderIdentity, ""), "_")
	return holder != "" && slices.Contains(names, holder) && lease.RenewTime != nil && now.Before(lease.RenewTime.Add(durationOf(lease)))
}

func durationOf(lease coordinationv1.LeaseSpec) time.Duration {
	return time.Duration(ptr.Deref(lease.LeaseDurationSeconds, 0)) * time.Second
}

// awaitLeases waits until the leases have been taken again. A process that waits for
// its predecessor's lease to run out is ready but idle, and would pass any limit.
func (p *Process) awaitLeases(ctx context.Context, held []coordinationv1.Lease, gone time.Time) error {
	vacant, child := errors.New("vacant"), p.child
	for _, old := range held {
		patience := durationOf(old.Spec) + p.startTimeout()
		err := kube.RetryWhile(ctx, patience, func(err error) bool { return errors.Is(err, vacant) || kube.Transient(err) }, func() error {
			lease, err := p.env.Client.Typed.CoordinationV1().Leases(old.Namespace).Get(ctx, old.Name, metav1.GetOptions{})
			switch {
			case child.Ended():
				return child.Err()
			case err != nil:
				return kube.IgnoreNotFound(err)
			case ptr.Deref(lease.Spec.HolderIdentity, "") == "" || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(gone):
				return vacant
			}
			return nil
		})
		if errors.Is(err, vacant) && ctx.Err() == nil {
			p.env.Warn(fmt.Sprintf("process %s has not taken Lease %s/%s again %s after its restart, so it may be idle", p.spec.Name, old.Namespace, old.Name, patience))
		} else if err != nil {
			return fmt.Errorf("wait for it to take Lease %s/%s again: %w", old.Namespace, old.Name, err)
		}
	}
	return nil
}
