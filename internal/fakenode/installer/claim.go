package installer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	// claimLabel holds a claim's owner. A claim does not carry keys.Owner,
	// because it must outlast everything that does.
	claimLabel  = "scalesim/claim"
	claimPrefix = "scalesim-claim-"
	// termsAnnotation holds a claim's terms as JSON.
	termsAnnotation = "scalesim/terms"
	// abandonedAnnotation marks an expired claim whose sweep has begun.
	abandonedAnnotation = "scalesim/abandoned"

	claimDuration = time.Minute
)

// terms is the stored part of a claim.
type terms struct {
	Format int `json:"format"`
	// Private are the controllers that drive this owner's nodes alone, if any.
	Private *controllerSet `json:"private,omitempty"`
}

// claim is one user of the cluster. It is a Lease whose name is its slot.
type claim struct {
	terms
	owner     string
	slot      int
	transient bool
	expired   bool
	lease     *coordinationv1.Lease
}

func abandoned(lease *coordinationv1.Lease) bool {
	return lease.Annotations[abandonedAnnotation] != ""
}

func makeLasting(lease *coordinationv1.Lease) {
	lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = nil, nil
}

func (c claim) held(client *kube.Client) *heldLease {
	return &heldLease{client: client, name: claimPrefix + strconv.Itoa(c.slot), holder: c.owner}
}

func (c claim) writeTo(lease *coordinationv1.Lease) {
	c.Format = format
	encoded, _ := json.Marshal(c.terms) // Plain data cannot fail to encode.
	metav1.SetMetaDataLabel(&lease.ObjectMeta, claimLabel, c.owner)
	metav1.SetMetaDataAnnotation(&lease.ObjectMeta, termsAnnotation, string(encoded))
	makeLasting(lease)
	if c.transient {
		lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new(int32(claimDuration.Seconds())), new(metav1.NowMicro())
	}
}

func parseClaim(lease *coordinationv1.Lease) (claim, error) {
	c := claim{owner: holder(lease), transient: lease.Spec.LeaseDurationSeconds != nil, lease: lease}
	what := fmt.Sprintf("Lease %s/%s", namespace, lease.Name)
	if err := decodeStored(what, lease.Annotations[termsAnnotation], &c.terms); err != nil {
		return c, err
	}
	var err error
	c.slot, err = strconv.Atoi(strings.TrimPrefix(lease.Name, claimPrefix))
	if err != nil || c.slot < 0 || c.slot >= slots || validateOwner(c.owner) != nil || !c.Private.valid() {
		return c, fmt.Errorf("%s is damaged: delete it if no run is using the cluster", what)
	}
	return c, nil
}

type claims []claim

// listClaims leaves expiry to judgeExpiry, which needs permission to write.
func listClaims(ctx context.Context, c *kube.Client) (claims, error) {
	list, err := kube.List(ctx, leases(c).List, metav1.ListOptions{LabelSelector: claimLabel})
	if err != nil {
		return nil, fmt.Errorf("list the cluster's users: %w", err)
	}
	var all claims
	for i := range list.Items {
		parsed, err := parseClaim(&list.Items[i])
		if err != nil {
			return nil, err
		}
		all = append(all, parsed)
	}
	return all, nil
}

func (all claims) judgeExpiry(ctx context.Context, c *kube.Client) error {
	if !slices.ContainsFunc(all, func(c claim) bool { return c.transient }) {
		return nil
	}
	now, err := serverTime(ctx, c)
	if err != nil {
		return err
	}
	for i := range all {
		all[i].expired = abandoned(all[i].lease) || expired(all[i].lease, now)
	}
	return nil
}

func (all claims) where(keep func(claim) bool) claims {
	return slices.DeleteFunc(slices.Clone(all), func(c claim) bool { return !keep(c) })
}

func (all claims) of(owner string) (claim, bool) {
	own := all.where(func(c claim) bool { return c.owner == owner })
	if len(own) == 0 {
		return claim{}, false
	}
	return own[0], true
}

// runs returns the runs in flight, other than the owner's.
func (all claims) runs(except string) claims {
	return all.where(func(c claim) bool { return c.transient && !c.expired && c.owner != except })
}

// sharing returns the users whose nodes the shared controllers drive.
func (all claims) sharing() claims {
	return all.where(func(c claim) bool { return c.Private == nil })
}

func (all claims) String() string {
	owners := make([]string, len(all))
	for i, c := range all {
		owners[i] = c.owner
	}
	slices.Sort(owners)
	return strings.Join(owners, ", ")
}

// takeSlot creates a claim in the first slot whose name is free.
func takeSlot(ctx context.Context, c *kube.Client, wanted claim) (claim, error) {
	for wanted.slot = 0; wanted.slot < slots; wanted.slot++ {
		lease := &coordinationv1.Lease{}
		wanted.writeTo(lease)
		if ours, _, err := wanted.held(c).create(ctx, lease); ours || err != nil {
			return wanted, err
		}
	}
	return wanted, fmt.Errorf("the cluster already has %d users of scalesim, which is the limit", slots)
}

// busyError says that a change must wait for runs in flight.
type busyError struct {
	change string
	runs   claims
}

func (e *busyError) Error() string {
	return fmt.Sprintf("%s must wait for the runs in flight: %s", e.change, e.runs)
}

// holdFor returns a busyError if there are any runs.
func holdFor(runs claims, change string) error {
	if len(runs) == 0 {
		return nil
	}
	return &busyError{change, runs}
}

// wait returns once the runs have ended or expired. It must be called without
// the lock, which they need in order to end.
func (e *busyError) wait(ctx context.Context, c *kube.Client, progress func(string, ...any)) error {
	progress("Waiting for the runs in flight (%s) before %s", e.runs, e.change)
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, false, func(ctx context.Context) (bool, error) {
		all, err := listClaims(ctx, c)
		if err == nil {
			err = all.judgeExpiry(ctx, c)
		}
		return !slices.ContainsFunc(all.runs(""), func(run claim) bool { _, awaited := e.runs.of(run.owner); return awaited }), err
	})
	if err != nil {
		return fmt.Errorf("%w: %w", e, cmp.Or(context.Cause(ctx), err))
	}
	return nil
}
