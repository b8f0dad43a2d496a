package cluster

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

// collectorDiscovery is a little over how often the garbage collector looks for new kinds.
const collectorDiscovery = 32 * time.Second

// CollectorDelay is how much longer the garbage collector may take to notice the run's CRDs.
func (c *Cluster) CollectorDelay() time.Duration {
	if applied := time.Duration(c.lastCRD.Load()); applied > 0 {
		return max(0, applied+collectorDiscovery-c.observer.Now())
	}
	return 0
}

// DeletePod deletes that very pod. grace may be nil for the pod's own.
func (c *Cluster) DeletePod(ctx context.Context, pod judge.Pod, grace *int64) error {
	return Blame(ctx, "delete pod "+pod.Name, DeleteOnce(ctx, pod.UID, func(options metav1.DeleteOptions) error {
		options.GracePeriodSeconds = grace
		return c.Client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options)
	}))
}

// DeleteOnce sends a delete with a UID precondition, for which a conflict means
// the same as Not Found: that very object is gone.
func DeleteOnce(ctx context.Context, uid types.UID, request func(metav1.DeleteOptions) error) error {
	err := kube.Retry(ctx, func() error { return request(*metav1.NewPreconditionDeleteOptions(string(uid))) })
	if apierrors.IsConflict(err) {
		return nil
	}
	return kube.IgnoreNotFound(err)
}

// CollectorRestarted says that the garbage collector knows every CRD so far.
func (c *Cluster) CollectorRestarted() { c.lastCRD.Store(0) }

// DeleteObject deletes that very object, and has its dependants follow.
func (c *Cluster) DeleteObject(ctx context.Context, object judge.Object) error {
	if object.Kind == "Namespace" {
		c.forgetNamespace(object.Name)
	}
	return Blame(ctx, "delete "+object.String(), DeleteOnce(ctx, object.UID, func(options metav1.DeleteOptions) error {
		// Jobs and ReplicationControllers orphan their pods unless told otherwise.
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		return c.Client.For(kube.Resource(object.Resource), object.Namespace).Delete(ctx, object.Name, options)
	}))
}
