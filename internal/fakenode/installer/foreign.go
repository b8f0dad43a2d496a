package installer

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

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
