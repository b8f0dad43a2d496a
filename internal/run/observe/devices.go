package observe

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

var (
	resourceSlices = resourcev1.SchemeGroupVersion.WithResource("resourceslices")
	// deviceKind stands for both watches among those of owners, which Sync waits for.
	deviceKind = resourcev1.SchemeGroupVersion.WithKind("ResourceSlice").GroupKind()
)

// LookForDevices starts to follow devices if the cluster has any. Otherwise that
// begins with the first pod or object that has to do with them, so that a run
// without devices pays nothing.
func (o *Observer) LookForDevices(ctx context.Context) {
	list, err := kube.List(ctx, o.options.Client.Metadata.Resource(resourceSlices).List, metav1.ListOptions{Limit: 1})
	// A cluster need not serve them, nor show them to this user.
	if err == nil && len(list.Items) > 0 {
		o.awaitDevices()
	}
}

func (o *Observer) awaitDevices() {
	o.mu.Lock()
	start := o.startDevices()
	o.mu.Unlock()
	_ = start() // startDevices reports a failure
}

func usesDevices(object metav1.Object) bool {
	pod, isPod := object.(*corev1.Pod)
	return isPod && (len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil)
}

// startDevices is called with the lock held. What it returns waits until the watches are in sync.
func (o *Observer) startDevices() func() error {
	if o.owners[deviceKind] == nil {
		start := sync.OnceValue(o.watchDevices)
		o.owners[deviceKind] = start
		go func() {
			if err := start(); err != nil && o.ctx.Err() == nil {
				o.Append(0, timeline.Warned{Text: "the utilisation of devices is not measured: " + err.Error()})
			}
		}()
	}
	return o.owners[deviceKind]
}

// watchDevices starts with the claims, so that no device looks idle for want of them.
func (o *Observer) watchDevices() error {
	api := o.options.Client.Typed.ResourceV1()
	err := follow(o.ctx, o, api.ResourceClaims(metav1.NamespaceAll), &feed{
		resource: resourcev1.SchemeGroupVersion.WithResource("resourceclaims"),
		seen:     reading(timeline.ClaimOf),
		gone:     func(uid types.UID, _ string) timeline.Event { return timeline.ClaimGone{UID: uid} },
	})
	if err != nil {
		return err
	}
	return follow(o.ctx, o, api.ResourceSlices(), &feed{
		resource: resourceSlices,
		seen:     reading(timeline.SliceOf),
		gone:     func(uid types.UID, _ string) timeline.Event { return timeline.SliceGone{UID: uid} },
	})
}
