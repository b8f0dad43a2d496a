package installer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// replaceShared stops any shared controllers, hands their nodes over and starts
// the wanted ones. The record names no controllers from the stop until the
// handover is complete, so the next install redoes an interrupted one.
func (in *install) replaceShared(ctx context.Context, wanted *controllerSet) error {
	if err := holdFor(in.claims.runs(in.options.Owner).sharing(), "replacing KWOK's controllers"); err != nil {
		return err
	}
	if err := in.refuseIfHostedElsewhere(ctx, "an in-cluster KWOK"); err != nil {
		return err
	}
	if wanted.Mode == InCluster && !in.appliesManifest() {
		return fmt.Errorf("the cluster's KWOK came from a custom manifest and is not running: install it again with that manifest")
	}
	old := in.record.Shared
	if old != nil {
		in.progress("Replacing KWOK (%s) with KWOK %s (%s)", old, in.record.Version, wanted)
		if err := in.stopShared(ctx); err != nil {
			return fmt.Errorf("stop the old controller: %w", err)
		}
		in.record.retire()
		if err := in.record.write(ctx, in.client); err != nil {
			return err
		}
	}
	if err := in.applyAccess(ctx); err != nil {
		return err
	}
	if old != nil && old.Manifest != wanted.Manifest && in.appliesManifest() {
		if err := in.prune(ctx, partAccess, in.bundle.access); err != nil {
			return err
		}
	}
	if err := in.handOver(ctx, len(wanted.Blocks)); err != nil {
		return fmt.Errorf("hand the nodes over to the new controller: %w", err)
	}
	if err := in.allocate(wanted); err != nil {
		return err
	}
	in.record.Shared, in.record.Foreign = wanted, false
	if err := in.record.write(ctx, in.client); err != nil {
		return err
	}
	return in.startShared(ctx)
}

func (s *controllerSet) String() string {
	if len(s.Blocks) == 1 {
		return string(s.Mode)
	}
	return fmt.Sprintf("%s, %d shards", s.Mode, len(s.Blocks))
}

func (in *install) stopShared(ctx context.Context) error {
	if err := stopLocal(ctx, in.options.Local); err != nil || in.record.Shared.Mode == Local {
		return err
	}
	t, err := newTeardown(ctx, in.client, in.progress)
	if err != nil {
		return err
	}
	return cmp.Or(t.removeParts(ctx, partInClusterStages), t.removeParts(ctx, partController))
}

// handOver spreads the shared nodes over the shards and frees their leases,
// which a new controller would otherwise wait out while the nodes went NotReady.
func (in *install) handOver(ctx context.Context, shards int) error {
	all, err := listMetadata(ctx, in.client, nodeKind, "!"+names.Controller)
	if err != nil {
		return err
	}
	nodes := slices.DeleteFunc(all, func(node item) bool { return node.Annotations[names.KWOKNode] != names.Fake })
	shardOf := map[string]string{}
	for _, node := range nodes {
		// Nodes that users made themselves keep their labels.
		if node.Labels[names.Owner] != "" {
			shardOf[node.Name] = strconv.Itoa(len(shardOf) % shards)
		}
	}
	return each(ctx, nodes, func(ctx context.Context, node item) error {
		if shard, ours := shardOf[node.Name]; ours && shard != node.Labels[names.Shard] {
			patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:%q}}}`, names.Shard, shard)
			err := kube.MergePatch(ctx, in.client.Typed.CoreV1().Nodes().Patch, node.Name, patch)
			if kube.IgnoreNotFound(err) != nil {
				return err
			}
		}
		return in.freeLease(ctx, node.Name)
	})
}

func (in *install) freeLease(ctx context.Context, node string) error {
	nodeLeases := in.client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	return kube.IgnoreNotFound(kube.RetryConflicts(ctx, func() error {
		lease, err := nodeLeases.Get(ctx, node, metav1.GetOptions{})
		if err != nil || !heldByKWOK(lease) {
			return err
		}
		// Renewing it gives the new controller a whole grace period to start in.
		lease.Spec.HolderIdentity, lease.Spec.RenewTime = nil, new(metav1.NowMicro())
		_, err = nodeLeases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	}))
}

// heldByKWOK excludes faults, and kubelets, which use their node's name.
func heldByKWOK(lease *coordinationv1.Lease) bool {
	return holder(lease) != names.FaultHolder && holder(lease) != lease.Name
}
