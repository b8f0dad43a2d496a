package server

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/cache"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube/manifest"
)

// usageSource follows what pods use, from the first request for metrics on.
type usageSource struct {
	// start makes the clients and starts the watches, once.
	start       func() error
	pods, nodes cache.Store
	client      kubernetes.Interface
	synced      []cache.InformerSynced
	metadata    metadata.Interface
	mapper      meta.ResettableRESTMapper
	// changed says that sample is out of date.
	changed atomic.Bool

	mu     sync.Mutex
	sample usage.Sample
	// versions are those of the stored loads that sample is of.
	versions []string
	// owners holds the owner, or nil, of each object that is above a pod.
	owners map[types.UID]*metav1.OwnerReference
}

func newUsageSource(lifetime context.Context, config *rest.Config) *usageSource {
	u := &usageSource{}
	u.start = sync.OnceValue(func() error {
		client, err := kubernetes.NewForConfig(config)
		if err != nil {
			return err
		}
		watch := func(resource string, kind runtime.Object, fieldSelector string) cache.Store {
			store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
				ListerWatcher: cache.NewFilteredListWatchFromClient(client.CoreV1().RESTClient(), resource, metav1.NamespaceAll,
					func(options *metav1.ListOptions) { options.FieldSelector = fieldSelector }),
				ObjectType: kind, Transform: trimForUsage,
				Handler: cache.ResourceEventHandlerFuncs{
					AddFunc: func(any) { u.changed.Store(true) }, UpdateFunc: func(_, _ any) { u.changed.Store(true) }, DeleteFunc: func(any) { u.changed.Store(true) },
				},
			})
			go informer.RunWithContext(lifetime)
			u.synced = append(u.synced, informer.HasSynced)
			return store
		}
		u.pods = watch("pods", &corev1.Pod{}, "status.phase="+string(corev1.PodRunning))
		u.nodes = watch("nodes", &corev1.Node{}, "")
		u.client, u.mapper = client, restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(client.Discovery()))
		u.metadata, err = metadata.NewForConfig(config)
		return err
	})
	return u
}

func trimForUsage(object any) (any, error) {
	switch object := object.(type) {
	case *corev1.Pod:
		// In a host, other informers hold this same pod.
		pod := &corev1.Pod{
			ObjectMeta: object.ObjectMeta,
			Spec:       corev1.PodSpec{NodeName: object.Spec.NodeName, InitContainers: object.Spec.InitContainers, Containers: object.Spec.Containers},
			Status:     corev1.PodStatus{Phase: object.Status.Phase, Conditions: object.Status.Conditions},
		}
		pod.ManagedFields = nil
		return pod, nil
	case *corev1.Node:
		object.ManagedFields, object.Status = nil, corev1.NodeStatus{Conditions: object.Status.Conditions}
	}
	return object, nil
}

func listOf[T any](store cache.Store) (objects []T) {
	for _, object := range store.List() {
		objects = append(objects, object.(T))
	}
	return objects
}

// measure works the sample out again only after a change, since every autoscaler asks for itself.
func (u *usageSource) measure(ctx context.Context) (usage.Sample, error) {
	if err := u.start(); err != nil {
		return usage.Sample{}, err
	}
	if !cache.WaitForCacheSync(ctx.Done(), u.synced...) {
		return usage.Sample{}, context.Cause(ctx)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	// Loads are listed, not watched, so that no answer is from before a step's write.
	list, err := u.client.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + usage.ConfigMap})
	if err != nil {
		return usage.Sample{}, err
	}
	var versions []string
	for _, stored := range list.Items {
		versions = append(versions, stored.ResourceVersion)
	}
	changed := u.changed.Swap(false)
	if !changed && slices.Equal(versions, u.versions) {
		return u.sample, nil
	}
	var loads usage.Loads
	for _, stored := range list.Items {
		loads = append(loads, usage.Read(&stored)...)
	}
	var failure error
	owners := map[types.UID]*metav1.OwnerReference{}
	sample := usage.Measure(listOf[*corev1.Pod](u.pods), loads, func(pod *corev1.Pod) []types.UID {
		lineage := []types.UID{pod.UID}
		for above := manifest.Owner(pod); above != nil && failure == nil && !slices.Contains(lineage, above.UID); above = owners[above.UID] {
			lineage = append(lineage, above.UID)
			if _, known := owners[above.UID]; !known {
				owners[above.UID], failure = u.ownerOf(ctx, pod.Namespace, above)
			}
		}
		return lineage
	})
	// Shares among some of the pods would be wrong, and an autoscaler would act on them.
	if failure != nil {
		u.changed.Store(true)
		return usage.Sample{}, failure
	}
	u.sample, u.versions, u.owners = sample, versions, owners
	return sample, nil
}

func (u *usageSource) ownerOf(ctx context.Context, namespace string, object *metav1.OwnerReference) (*metav1.OwnerReference, error) {
	if owner, known := u.owners[object.UID]; known {
		return owner, nil
	}
	kind := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind).GroupKind()
	mapping, err := u.mapper.RESTMapping(kind)
	if meta.IsNoMatchError(err) {
		u.mapper.Reset()
		mapping, err = u.mapper.RESTMapping(kind)
	}
	if err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot {
		namespace = ""
	}
	var found *metav1.PartialObjectMetadata
	if err == nil {
		found, err = u.metadata.Resource(mapping.Resource).Namespace(namespace).Get(ctx, object.Name, metav1.GetOptions{})
	}
	switch {
	case meta.IsNoMatchError(err), apierrors.IsNotFound(err), err == nil && found.UID != object.UID:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return manifest.Owner(found), nil
}

// podMetrics have a window of zero. An autoscaler ignores the CPU of a pod that
// has been Ready for less than the window, and these values hold from the first moment.
func (u *usageSource) podMetrics(ctx context.Context, wanted func(*metav1.ObjectMeta) bool) (items []runtime.Object, err error) {
	sample, err := u.measure(ctx)
	now := metav1.Now()
	for i := range sample.Pods {
		if wanted(&sample.Pods[i].ObjectMeta) {
			pod := sample.Pods[i].DeepCopy()
			pod.CreationTimestamp, pod.Timestamp = now, now
			items = append(items, pod)
		}
	}
	return items, err
}

func (u *usageSource) nodeMetrics(ctx context.Context, wanted func(*metav1.ObjectMeta) bool) (items []runtime.Object, err error) {
	sample, err := u.measure(ctx)
	if err != nil {
		return nil, err
	}
	nodes, now := listOf[*corev1.Node](u.nodes), metav1.Now()
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return cmp.Compare(a.Name, b.Name) })
	for _, node := range nodes {
		if !kubelet.NodeReady(node) || !wanted(&node.ObjectMeta) {
			continue
		}
		used := sample.Nodes[node.Name].DeepCopy()
		if used == nil {
			used = usage.Idle()
		}
		items = append(items, &metrics.NodeMetrics{ObjectMeta: metav1.ObjectMeta{Name: node.Name, Labels: node.Labels, CreationTimestamp: now}, Timestamp: now, Usage: used})
	}
	return items, nil
}
