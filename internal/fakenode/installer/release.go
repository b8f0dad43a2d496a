package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// ReleaseOptions configure Release.
type ReleaseOptions struct {
	Owner string
	// Dead says that no other process of this owner lives, so that Release need
	// not wait for a lock that one was killed holding.
	Dead bool
	// Force is for the embedded cluster, where nothing real waits to be cleaned up:
	// pods get no grace period, and finalizers that nobody removes are stripped.
	Force bool
	// Local holds the owner's local controllers, which are stopped. It may be nil.
	Local    LocalControllers
	Progress func(string)
}

// Release removes an owner's objects and its claim, whether or not that has
// expired, and the shared installation if no other claim is left. It is safe to
// repeat. If objects are stuck it names them and keeps the claim, so that a
// later Release can finish.
func Release(ctx context.Context, c *kube.Client, o ReleaseOptions) error {
	if err := validateOwner(o.Owner); err != nil {
		return err
	}
	r := &release{client: c, options: o, progress: printer(o.Progress)}
	return withCause(ctx, r.run(ctx))
}

type release struct {
	client   *kube.Client
	options  ReleaseOptions
	progress func(string, ...any)
}

func (r *release) run(ctx context.Context) error {
	if _, err := reach(ctx, r.client); err != nil {
		return err
	}
	installed, err := readRecord(ctx, r.client)
	if err != nil {
		return err
	}
	all, err := listClaims(ctx, r.client)
	if err != nil {
		return err
	}
	t, err := newTeardown(ctx, r.client, r.progress)
	if err != nil {
		return err
	}
	t.force = r.options.Force
	// This needs no lock, so that a long teardown holds nobody up.
	if err := t.removeOwned(ctx, r.options.Owner, all.where(func(c claim) bool { return c.owner != r.options.Owner })); err != nil {
		return err
	}
	exclusive := lock{client: r.client, owner: r.options.Owner, alone: r.options.Dead, progress: r.progress}
	err = exclusive.doWhenFree(ctx, func(ctx context.Context) error { return r.leave(ctx, t) })
	if apierrors.IsForbidden(err) && installed == nil && len(all) == 0 {
		// The preflight turned this user away, so nothing was installed.
		return stopLocal(ctx, r.options.Local)
	}
	return err
}

// leave gives up the claim last, so that an interrupted teardown is found again.
func (r *release) leave(ctx context.Context, t *teardown) error {
	owner := r.options.Owner
	installed, err := readRecord(ctx, r.client)
	if err != nil {
		return err
	}
	all, err := sweep(ctx, r.client, owner, r.progress, r.progress)
	if err != nil {
		return err
	}
	if others := all.where(func(c claim) bool { return c.owner != owner }); len(others) == 0 {
		err = r.uninstall(ctx, t)
	} else {
		r.progress("Leaving KWOK installed for %s", others)
		err = r.stopHosting(ctx, installed, others)
	}
	if own, claimed := all.of(owner); claimed && err == nil {
		err = own.held(r.client).remove(ctx)
	}
	return err
}

// stopHosting stops the owner's local controllers, once no run relies on them.
func (r *release) stopHosting(ctx context.Context, installed *record, others claims) error {
	if installed == nil || installed.Shared == nil || installed.Shared.Host != r.options.Owner {
		return stopLocal(ctx, r.options.Local)
	}
	if local := r.options.Local; local != nil && len(local.Running()) > 0 {
		if err := holdFor(others.runs("").sharing(), "stopping the KWOK that they use"); err != nil {
			return err
		}
	}
	if err := stopLocal(ctx, r.options.Local); err != nil {
		return err
	}
	if stranded := others.sharing(); len(stranded) > 0 {
		r.progress("The nodes of %s have no controller now; installing again as that user starts one", stranded)
	}
	installed.retire()
	return installed.write(ctx, r.client)
}

// uninstall removes the shared installation.
func (r *release) uninstall(ctx context.Context, t *teardown) error {
	if err := r.removeReleasedVolumes(ctx, t); err != nil {
		return err
	}
	if err := t.removeParts(ctx, partInClusterStages, partStages, partController); err != nil {
		return err
	}
	if err := stopLocal(ctx, r.options.Local); err != nil {
		return err
	}
	if err := t.removeParts(ctx, partRenewal, partAccess); err != nil {
		return err
	}
	if err := r.removeCRDs(ctx, t); err != nil {
		return err
	}
	return kube.IgnoreNotFound(kube.Retry(ctx, func() error {
		return r.client.Typed.CoreV1().ConfigMaps(namespace).Delete(ctx, recordName, metav1.DeleteOptions{})
	}))
}

// removeReleasedVolumes removes simulated volumes whose claims went earlier,
// unless the StorageClass is somebody else's.
func (r *release) removeReleasedVolumes(ctx context.Context, t *teardown) error {
	classes, err := t.find(ctx, t.kindsNamed("storageclasses.storage.k8s.io"), sharedLabel)
	if err != nil || !slices.ContainsFunc(classes, func(class item) bool { return class.Name == names.StorageClass }) {
		return err
	}
	return t.drain(ctx, "released volumes", func() ([]item, error) {
		return listVolumes(ctx, r.client, func(v *corev1.PersistentVolume) bool {
			return simulated(v) && (v.Status.Phase == corev1.VolumeReleased || v.Status.Phase == corev1.VolumeFailed)
		})
	})
}

// removeCRDs spares a CRD that still has objects, as they are somebody else's.
func (r *release) removeCRDs(ctx context.Context, t *teardown) error {
	kinds := t.kindsNamed(kube.CRDs.GroupResource().String())
	crds, err := t.find(ctx, kinds, sharedLabel)
	if err != nil {
		return err
	}
	var spared []string
	for _, crd := range crds {
		// Discovery is older than the lock, so it may not know the kind.
		plural, group, _ := strings.Cut(crd.Name, ".")
		kind := kube.Resource{GroupVersionResource: stageResource}
		kind.Group, kind.Resource = group, plural
		if known := t.kindsNamed(crd.Name); len(known) > 0 {
			kind = known[0]
		}
		left, err := listMetadata(ctx, r.client, kind, "")
		if kube.IgnoreNotFound(err) != nil && !apierrors.IsForbidden(err) {
			return fmt.Errorf("list %s: %w", crd.Name, err)
		}
		if len(left) > 0 || apierrors.IsForbidden(err) {
			spared = append(spared, crd.Name)
			r.progress("Leaving the CRD %s, which may hold somebody else's objects", crd.Name)
		}
	}
	return t.drain(ctx, "KWOK's CRDs", func() ([]item, error) {
		crds, err := t.find(ctx, kinds, sharedLabel)
		return slices.DeleteFunc(crds, func(crd item) bool { return slices.Contains(spared, crd.Name) }), err
	})
}

func (t *teardown) kindsNamed(name string) []kube.Resource {
	return slices.DeleteFunc(slices.Clone(t.kinds), func(kind kube.Resource) bool { return kind.GroupResource().String() != name })
}

// sweep removes what expired claims left, and returns the claims that remain.
// Leftovers that are stuck are no reason to fail the caller. It needs the lock.
func sweep(ctx context.Context, c *kube.Client, caller string, progress, warn func(string, ...any)) (claims, error) {
	all, err := listClaims(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := all.judgeExpiry(ctx, c); err != nil {
		return nil, err
	}
	for _, dead := range all.where(func(c claim) bool { return c.expired && c.owner != caller }) {
		others := all.where(func(c claim) bool { return c.owner != dead.owner })
		switch err := sweepClaim(ctx, c, dead, others, progress); {
		case err == nil:
			all = others
		case apierrors.IsConflict(err):
			// It was renewed after all.
			all[slices.IndexFunc(all, func(c claim) bool { return c.owner == dead.owner })].expired = false
		case ctx.Err() != nil:
			return nil, err
		default:
			warn("Could not remove all that the killed run %s left: %v", dead.owner, err)
		}
	}
	return all, nil
}

func sweepClaim(ctx context.Context, c *kube.Client, dead claim, others claims, progress func(string, ...any)) error {
	t, err := newTeardown(ctx, c, progress)
	if err != nil {
		return err
	}
	if abandoned(dead.lease) {
		t.patience = shortPatience
	} else {
		// This fails if the run has renewed its claim, and stops it from doing so later.
		marked := dead.lease.DeepCopy()
		metav1.SetMetaDataAnnotation(&marked.ObjectMeta, abandonedAnnotation, "true")
		if _, err := kube.Fetch(ctx, func() (*coordinationv1.Lease, error) { return leases(c).Update(ctx, marked, metav1.UpdateOptions{}) }); err != nil {
			return err
		}
	}
	progress("Removing what the killed run %s left", dead.owner)
	if err := t.removeOwned(ctx, dead.owner, others); err != nil {
		return err
	}
	return dead.held(c).remove(ctx)
}
