package installer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

const (
	fakeNodeSelector = names.KWOKNode + "=" + names.Fake
	// smallestSize is the fewest nodes that a shard is sized for. Sizes go up in
	// big steps and never down, so that changing the node count rarely restarts KWOK.
	smallestSize = 5000
)

// provideControllers decides who drives the owner's nodes, and starts them.
func (in *install) provideControllers(ctx context.Context) error {
	if in.claim.Private != nil {
		return in.startPrivate(ctx)
	}
	installed := in.record.Shared
	if installed == nil && !in.options.Dedicated {
		if reused, err := in.reuseForeign(ctx); reused || err != nil {
			return err
		}
	}
	alive, err := in.sharedAlive(ctx)
	if err != nil {
		return err
	}
	mode := in.mode(alive)
	wanted := in.wanted(mode, installed)
	guest := in.options.Transient && !in.options.Dedicated

	switch {
	case alive && installed.Manifest == wanted.Manifest && (guest || in.hostedElsewhere() && mode == Local):
		return in.join(ctx, wanted)
	case mode == Local && in.options.Local == nil:
		return errors.New("the cluster has no real Ready node for KWOK's Deployment, and no local controller can be started")
	case mode == Local && guest:
		return in.startPrivate(ctx)
	case installed != nil && installed.same(wanted):
		if err := in.applyAccess(ctx); err != nil {
			return err
		}
		return in.startShared(ctx)
	}
	return in.replaceShared(ctx, wanted)
}

func (in *install) mode(sharedAlive bool) Mode {
	switch {
	case in.options.Mode != Auto:
		return in.options.Mode
	case sharedAlive:
		return in.record.Shared.Mode
	case in.realNode:
		return InCluster
	}
	return Local
}

// wanted describes the controllers that the options ask for, with no blocks yet.
func (in *install) wanted(mode Mode, installed *controllerSet) *controllerSet {
	set := &controllerSet{Mode: mode, Manifest: in.record.Manifest.Digest, Nodes: smallestSize, LeaseSeconds: in.options.LeaseSeconds}
	shards := 1
	if installed != nil {
		shards, set.Nodes = len(installed.Blocks), max(installed.Nodes, smallestSize)
	}
	set.Blocks = make([]int, cmp.Or(in.options.Shards, shards))
	for set.Nodes*len(set.Blocks) < in.options.Nodes {
		set.Nodes *= 2
	}
	if mode == Local {
		set.Host = in.options.Owner
	}
	return set
}

// same compares all but the addresses.
func (s *controllerSet) same(other *controllerSet) bool {
	return s.Mode == other.Mode && s.Host == other.Host && s.Manifest == other.Manifest &&
		len(s.Blocks) == len(other.Blocks) && s.Nodes == other.Nodes && s.LeaseSeconds == other.LeaseSeconds
}

func (in *install) allocate(set *controllerSet) (err error) {
	var inUse []int
	if in.record.Shared != nil {
		inUse = slices.Clone(in.record.Shared.Blocks)
	}
	for _, c := range in.claims {
		if c.Private != nil {
			inUse = append(inUse, c.Private.Blocks...)
		}
	}
	set.Blocks, err = allocateBlocks(len(set.Blocks), inUse, in.record.Retired)
	return err
}

func (in *install) use(set *controllerSet, private bool) {
	in.result.Mode, in.result.Host, in.result.Shards, in.result.private = set.Mode, set.Host, len(set.Blocks), private
}

// hostedElsewhere reports whether the shared controllers are another owner's
// processes, which can be neither seen nor stopped from here.
func (in *install) hostedElsewhere() bool {
	shared := in.record.Shared
	return shared != nil && shared.Mode == Local && shared.Host != in.options.Owner && !in.options.Dedicated
}

func (in *install) sharedAlive(ctx context.Context) (bool, error) {
	switch shared := in.record.Shared; {
	case shared == nil:
		return false, nil
	case shared.Mode == InCluster:
		deployments, err := listDeployments(ctx, in.client, sharedLabel)
		return len(deployments) == len(shared.Blocks) && !slices.ContainsFunc(deployments, notReady), err
	case !in.hostedElsewhere():
		return in.options.Local != nil && len(in.options.Local.Running()) > 0, nil
	}
	if in.answered == nil {
		answered, err := in.probe(ctx, expectedAnswer)
		if err != nil {
			return false, err
		}
		in.answered = &answered
	}
	return *in.answered, nil
}

func (in *install) refuseIfHostedElsewhere(ctx context.Context, wanted string) error {
	if !in.hostedElsewhere() {
		return nil
	}
	alive, err := in.sharedAlive(ctx)
	if alive {
		return fmt.Errorf("cannot change to %s: the cluster's KWOK is a local process of %s, which only that user can upgrade or stop",
			wanted, in.record.Shared.Host)
	}
	return err
}

// join uses live shared controllers as they are.
func (in *install) join(ctx context.Context, wanted *controllerSet) error {
	shared := in.record.Shared
	in.use(shared, false)
	if in.options.Mode != Auto && in.options.Mode != shared.Mode {
		in.warn("Using the cluster's running %s KWOK, although %s was asked for", shared.Mode, in.options.Mode)
	}
	if len(wanted.Blocks) != len(shared.Blocks) {
		in.warn("Using the cluster's running KWOK, which has %d shards and not %d", len(shared.Blocks), len(wanted.Blocks))
	}
	if size := shared.Nodes * len(shared.Blocks); size < in.options.Nodes {
		in.warn("The cluster's running KWOK is sized for %d nodes, so %d may flap", size, in.options.Nodes)
	}
	if shared.Host == in.options.Owner {
		return in.startShared(ctx)
	}
	// Any of our own are left from before the other user took over.
	return stopLocal(ctx, in.options.Local)
}

// startPrivate runs controllers that drive this owner's nodes and no others.
func (in *install) startPrivate(ctx context.Context) error {
	if in.options.Local == nil {
		return fmt.Errorf("the nodes of %s need its local controllers, which cannot be started here", in.options.Owner)
	}
	if in.claim.Private == nil {
		in.claim.Private = in.wanted(Local, nil)
		if err := in.allocate(in.claim.Private); err != nil {
			return err
		}
		if err := in.result.claim.update(ctx, in.claim.writeTo); err != nil {
			return fmt.Errorf("reserve pod addresses: %w", err)
		}
	}
	if err := in.applyAccess(ctx); err != nil {
		return err
	}
	in.use(in.claim.Private, true)
	return in.runLocal(ctx, in.claim.Private, true)
}

// startShared starts whichever of the recorded controllers are not running.
func (in *install) startShared(ctx context.Context) error {
	shared := in.record.Shared
	in.use(shared, false)
	if shared.Mode == Local {
		return in.runLocal(ctx, shared, false)
	}
	if err := stopLocal(ctx, in.options.Local); err != nil {
		return err
	}
	return in.runInCluster(ctx, shared)
}

// runLocal leaves controllers that already run as wanted alone.
func (in *install) runLocal(ctx context.Context, set *controllerSet, private bool) error {
	in.allowRenewal(ctx)
	wanted := set.configs(in.record.ServiceAccount, private)
	for i := range wanted {
		wanted[i].Events = in.options.Events
	}
	running := in.options.Local.Running()
	for _, config := range running {
		if !slices.Contains(wanted, config) {
			if err := in.options.Local.Stop(ctx, config.Name); err != nil {
				return fmt.Errorf("stop the local controller %s: %w", config.Name, err)
			}
		}
	}
	for _, config := range wanted {
		if !slices.Contains(running, config) {
			if err := in.options.Local.Start(ctx, config); err != nil {
				return fmt.Errorf("start the local controller %s: %w", config.Name, err)
			}
		}
	}
	return nil
}

func stopLocal(ctx context.Context, local LocalControllers) error {
	if local == nil {
		return nil
	}
	var errs []error
	for _, config := range local.Running() {
		if err := local.Stop(ctx, config.Name); err != nil {
			errs = append(errs, fmt.Errorf("stop the local controller %s: %w", config.Name, err))
		}
	}
	return errors.Join(errs...)
}

func (s *controllerSet) configs(serviceAccount string, private bool) []kwok.Config {
	configs := make([]kwok.Config, len(s.Blocks))
	for shard, block := range s.Blocks {
		scope := "!" + names.Controller
		if private {
			scope = names.Controller + "=" + s.Host
		}
		configs[shard] = kwok.Config{
			Name: shardName("kwok", shard),
			// A restarted process has the same identity, so it need not wait out its own leases.
			Identity:           fmt.Sprintf("scalesim/%s/%d", s.Host, block),
			ServiceAccount:     serviceAccount,
			AnnotationSelector: fakeNodeSelector,
			LabelSelector:      scope + shardSelector(shard, len(s.Blocks)),
			PodCIDR:            podCIDR(block),
			LeaseSeconds:       s.LeaseSeconds,
			Nodes:              s.Nodes,
		}
	}
	return configs
}

func shardName(base string, shard int) string {
	if shard == 0 {
		return base
	}
	return base + "-" + strconv.Itoa(shard)
}

// shardSelector returns the requirements to append to a selector. Shard 0
// takes every node that no other shard does, those with no label included.
func shardSelector(shard, shards int) string {
	if shard > 0 {
		return "," + names.Shard + "=" + strconv.Itoa(shard)
	}
	selector := ""
	for other := 1; other < shards; other++ {
		selector += "," + names.Shard + "!=" + strconv.Itoa(other)
	}
	return selector
}

// foreignDeployments returns the KWOK Deployments that somebody else wants running.
func foreignDeployments(ctx context.Context, c *kube.Client) ([]appsv1.Deployment, error) {
	all, err := listDeployments(ctx, c, "!"+sharedLabel+",!"+names.Owner)
	return slices.DeleteFunc(all, func(d appsv1.Deployment) bool {
		return kwokContainer(&d.Spec.Template.Spec) < 0 || ptr.Deref(d.Spec.Replicas, 1) == 0 || d.DeletionTimestamp != nil
	}), err
}

// reuseForeign adopts somebody else's controller, if there is one. It may run
// outside the cluster and without the CRD, so only a probe can tell. Ours is
// never started beside a Deployment that is merely broken, as both would drive
// the nodes once that was repaired.
func (in *install) reuseForeign(ctx context.Context) (bool, error) {
	deployments, err := foreignDeployments(ctx, in.client)
	if err != nil {
		return false, err
	}
	patience := unexpectedAnswer
	if in.foreignCRD || in.record.Foreign || len(deployments) > 0 {
		patience = expectedAnswer
		in.progress("Looking for the controller of a KWOK that somebody else installed")
	}
	found, err := in.probe(ctx, patience)
	if err != nil {
		return false, err
	}
	if !found && len(deployments) > 0 {
		if err := in.awaitDeployments(ctx, deployments); err != nil {
			return false, fmt.Errorf("somebody else's KWOK does not work, and was left as it is: %w", err)
		}
		found = true
	}
	if found != in.record.Foreign {
		if !found {
			if err := in.prune(ctx, partInClusterStages, nil); err != nil {
				return false, err
			}
		}
		in.record.Foreign = found
		if err := in.record.write(ctx, in.client); err != nil {
			return false, err
		}
	}
	if !found {
		return false, nil
	}
	if in.options.Shards > 1 {
		in.warn("The cluster's own KWOK is reused as it is, so there is one shard and not %d", in.options.Shards)
	}
	in.result.Mode, in.result.Shards = Reused, 1
	return true, in.applyInClusterStages(ctx)
}
