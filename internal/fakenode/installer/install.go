package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/scalesim/scalesim/internal/kube"
)

// Install makes sure that a working KWOK drives the owner's nodes, and proves
// it with a canary. It is safe to repeat. After a failure, Release removes
// whatever it had made.
func Install(ctx context.Context, c *kube.Client, o Options) (*Installation, error) {
	o.Mode = cmp.Or(o.Mode, Auto)
	if err := o.validate(); err != nil {
		return nil, err
	}
	b, err := loadBundle(o.KWOKManifest, o.Stages)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	var output sync.Mutex
	serial := func(callback func(string)) func(string, ...any) {
		return func(format string, args ...any) {
			output.Lock()
			defer output.Unlock()
			printer(callback)(format, args...)
		}
	}
	in := &install{
		client: c, options: o, bundle: b, progress: serial(o.Progress), warn: serial(o.Warn),
		result: &Installation{owner: o.Owner},
	}
	in.result.in = in
	if err := in.run(ctx); err != nil {
		in.result.Close()
		return nil, withCause(ctx, err)
	}
	return in.result, nil
}

// withCause makes an error carry the reason why its context ended, which
// client-go replaces with a bare "context canceled".
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); err != nil && cause != nil && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}

// install is one call of Install.
type install struct {
	client         *kube.Client
	options        Options
	bundle         *bundle
	progress, warn func(string, ...any)
	result         *Installation
	// realNode says that the cluster has a real, Ready node.
	realNode bool
	// stagesChanged says that this call has added, changed or removed a Stage.
	stagesChanged bool
	proven        proven

	// The rest is read anew each time the lock is taken.
	record     *record
	claims     claims
	claim      claim
	foreignCRD bool
	// answered caches whether another owner's local controllers are alive.
	answered *bool
}

func (in *install) run(ctx context.Context) (err error) {
	if in.result.ServerVersion, err = reach(ctx, in.client); err != nil {
		return err
	}
	if !in.options.Dedicated {
		if err := in.preflight(ctx); err != nil {
			return err
		}
	}
	exclusive := lock{client: in.client, owner: in.options.Owner, alone: in.options.Dedicated, progress: in.progress}
	if err := exclusive.doWhenFree(ctx, in.attempt); err != nil {
		return err
	}
	return in.awaitTakeover(ctx)
}

// attempt installs under the lock, or returns a busyError.
func (in *install) attempt(ctx context.Context) error {
	if err := in.load(ctx); err != nil {
		return err
	}
	_, claimed := in.claims.of(in.options.Owner)
	if err := in.takeClaim(ctx); err != nil {
		return fmt.Errorf("claim the cluster: %w", err)
	}
	err := in.converge(ctx)
	if _, busy := errors.AsType[*busyError](err); busy {
		in.result.Close()
		// A run that waits is not in flight, or two would wait for each other.
		if !claimed {
			return cmp.Or(in.result.claim.remove(ctx), err)
		}
	}
	return err
}

func (in *install) load(ctx context.Context) (err error) {
	in.answered = nil
	if in.record, err = readRecord(ctx, in.client); err != nil {
		return err
	}
	if in.record == nil {
		in.record = &record{}
	}
	in.claims, err = sweep(ctx, in.client, in.options.Owner, in.progress, in.warn)
	return err
}

func (in *install) takeClaim(ctx context.Context) (err error) {
	var claimed bool
	in.claim, claimed = in.claims.of(in.options.Owner)
	if claimed && abandoned(in.claim.lease) {
		if err := in.claim.held(in.client).remove(ctx); err != nil {
			return err
		}
		claimed = false
	}
	if claimed {
		// A lasting claim stays lasting, or a killed run would get its objects swept.
		in.claim.transient = in.claim.transient && in.options.Transient
		err = in.claim.held(in.client).update(ctx, in.claim.writeTo)
	} else {
		in.claim, err = takeSlot(ctx, in.client, claim{owner: in.options.Owner, transient: in.options.Transient})
	}
	if err != nil {
		return err
	}
	in.result.slot, in.result.claim = in.claim.slot, in.claim.held(in.client)
	if in.claim.transient {
		in.result.claim.renew(ctx, claimDuration, func() {
			in.warn("This run's claim on the cluster was not renewed for %s, so another user may have removed its objects", claimDuration)
		})
	}
	return nil
}

func (in *install) converge(ctx context.Context) error {
	old := *in.record
	manifest, stages := in.sources()
	if old.Format != 0 && (manifest.Digest != old.Manifest.Digest || stages.Digest != old.Stages.Digest) {
		if err := holdFor(in.claims.runs(in.options.Owner), "changing KWOK or its stages"); err != nil {
			return err
		}
		if manifest.Digest != old.Manifest.Digest {
			if err := in.refuseIfHostedElsewhere(ctx, "another version of KWOK"); err != nil {
				return err
			}
		}
	}
	in.record.Manifest, in.record.Stages = manifest, stages
	in.record.Dedicated = old.Dedicated || in.options.Dedicated
	if in.appliesManifest() {
		in.record.Version, in.record.ServiceAccount = in.bundle.version, in.bundle.serviceAccount
	}

	var err error
	if in.options.Dedicated && old.Format == 0 && in.options.Mode != InCluster && in.options.Local != nil {
		err = in.bootstrap(ctx)
	} else {
		err = in.update(ctx, old)
	}
	if err != nil {
		return err
	}
	if err := in.prove(ctx); err != nil {
		return err
	}
	// The canary needs few of the stages, so KWOK may have overlooked others.
	if in.stagesChanged {
		if err := in.wake(ctx); err != nil {
			return err
		}
	}
	if in.result.Mode == Reused {
		in.progress("Reusing the cluster's own KWOK, which passed the canary")
	}
	return in.replaceStages(ctx)
}

// sources returns what the installation is to be made of. A run never swaps
// files that a lasting user chose for the bundles.
func (in *install) sources() (manifest, stages source) {
	lasting := in.claims.where(func(c claim) bool { return !c.transient })
	choose := func(installed, given source) source {
		if !in.options.Transient && (!in.options.KeepFiles || given.Custom) {
			return given
		}
		if installed.Digest == given.Digest || len(lasting) > 0 && installed.Custom && !given.Custom {
			return installed
		}
		return source{Digest: given.Digest} // A run's own files do not bind later runs.
	}
	return choose(in.record.Manifest, in.bundle.manifest), choose(in.record.Stages, in.bundle.stageSource)
}

func (in *install) appliesManifest() bool {
	return in.record.Manifest.Digest == in.bundle.manifest.Digest
}

func (in *install) appliesStages() bool {
	return in.record.Stages.Digest == in.bundle.stageSource.Digest
}

// bootstrap installs on a cluster that has just been started. Nothing can be
// in the way there, so the controllers start while their manifests are applied.
func (in *install) bootstrap(ctx context.Context) error {
	set := in.wanted(Local, nil)
	if err := in.allocate(set); err != nil {
		return err
	}
	in.record.Shared = set
	in.use(set, false)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return in.runLocal(ctx, set, false) })
	group.Go(func() error { return in.record.write(ctx, in.client) })
	group.Go(func() error { return in.applyAccess(ctx) })
	group.Go(func() error { return in.applyDefinitions(ctx) })
	return group.Wait()
}

// update installs on a cluster that may hold anything.
func (in *install) update(ctx context.Context, old record) error {
	if old.Format == 0 {
		if err := in.record.write(ctx, in.client); err != nil {
			return err
		}
	}
	if err := in.applyDefinitions(ctx); err != nil {
		return err
	}
	if old.Format != 0 && old.Stages.Digest != in.record.Stages.Digest {
		in.stagesChanged = true
		if err := in.updateReplacedStages(ctx); err != nil {
			return err
		}
		if err := in.prune(ctx, partStages, in.bundle.stages); err != nil {
			return err
		}
		if err := in.prune(ctx, partInClusterStages, in.bundle.inClusterStages); err != nil {
			return err
		}
	}
	if err := in.record.write(ctx, in.client); err != nil {
		return err
	}
	return in.provideControllers(ctx)
}

// applyDefinitions applies the CRDs and the stages. No node may be created
// unless it succeeds.
func (in *install) applyDefinitions(ctx context.Context) error {
	if in.appliesManifest() {
		if err := in.applyCRDs(ctx); err != nil {
			return fmt.Errorf("install KWOK's CRDs: %w", err)
		}
	}
	if in.appliesStages() {
		if err := in.applyStages(ctx, in.bundle.stages, partStages); err != nil {
			return fmt.Errorf("install KWOK's stages: %w", err)
		}
	}
	return nil
}

// applyInClusterStages adds the stages that only upstream's own binary needs.
func (in *install) applyInClusterStages(ctx context.Context) error {
	if !in.appliesStages() {
		return nil
	}
	if err := in.applyStages(ctx, in.bundle.inClusterStages, partInClusterStages); err != nil {
		return fmt.Errorf("install KWOK's stages: %w", err)
	}
	return nil
}

func (in *install) applyAccess(ctx context.Context) error {
	if !in.appliesManifest() {
		return nil
	}
	access := in.bundle.access
	if in.record.Dedicated {
		access = withNodeWrites(access)
	}
	if err := in.ensureAll(ctx, access, partAccess); err != nil {
		return fmt.Errorf("install KWOK's account: %w", err)
	}
	return nil
}
