package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
)

// inventory is the objects of every kind that the run could have left behind.
type inventory map[types.UID]item

type item struct {
	kind, name string
	owners     []types.UID
	finalizers []string
	deleting   bool
	// expected objects are scalesim's own, or ones that Kubernetes keeps on purpose.
	expected bool
}

// bookkeeping lists what Kubernetes makes and expires by itself.
var bookkeeping = []string{
	"events", "events.events.k8s.io", "leases.coordination.k8s.io", "nodes", "componentstatuses", "endpoints",
	"ipaddresses.networking.k8s.io", "persistentvolumes", "pods.metrics.k8s.io", "nodes.metrics.k8s.io",
}

// takeInventory lists metadata only. In a cluster that others use, it looks no
// further than the plan's own namespaces.
func (r *Runner) takeInventory(ctx context.Context) (inventory, error) {
	// A broken aggregated API spoils only its own part of the answer.
	var lists []*metav1.APIResourceList
	err := kube.Retry(ctx, func() (err error) {
		if lists, err = discovery.ServerPreferredResources(r.env.Client.Typed.Discovery()); discovery.IsGroupDiscoveryFailedError(err) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("look for leftovers: %w", err)
	}
	type query struct {
		resource        schema.GroupVersionResource
		kind, namespace string
	}
	var queries []query
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // discovery has parsed it already
		for _, served := range list.APIResources {
			resource := version.WithResource(served.Name)
			if !slices.Contains(served.Verbs, "list") || slices.Contains(bookkeeping, resource.GroupResource().String()) {
				continue
			}
			for _, namespace := range r.inventoryScope(served.Namespaced) {
				queries = append(queries, query{resource, served.Kind, namespace})
			}
		}
	}
	var mu sync.Mutex
	objects := inventory{}
	return objects, each(ctx, len(queries), func(ctx context.Context, i int) error {
		q := queries[i]
		var list *metav1.PartialObjectMetadataList
		err := kube.Retry(ctx, func() (err error) {
			list, err = r.env.Client.Metadata.Resource(q.resource).Namespace(q.namespace).List(ctx, metav1.ListOptions{})
			return err
		})
		if apierrors.IsNotFound(err) || ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			r.warn("could not look for leftover %s: %v", q.resource.GroupResource(), err)
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		for _, object := range list.Items {
			objects[object.UID] = itemOf(q.kind, &object)
		}
		return nil
	})
}

func (r *Runner) inventoryScope(namespaced bool) []string {
	switch {
	case r.env.Alone:
		return []string{metav1.NamespaceAll}
	case !namespaced:
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.namespaces))
}

func itemOf(kind string, object *metav1.PartialObjectMetadata) item {
	it := item{
		kind: kind, name: object.Name, finalizers: object.Finalizers, deleting: object.DeletionTimestamp != nil,
		// A StatefulSet keeps its claims by default.
		expected: object.Labels[labels.Owner] != "" && appliedByScalesim(object) || isAutomatic(kind, object.Name) || kind == "PersistentVolumeClaim",
	}
	for _, owner := range object.OwnerReferences {
		it.owners = append(it.owners, owner.UID)
	}
	return it
}

// appliedByScalesim tells scalesim's objects from those that an operator has
// copied their labels to.
func appliedByScalesim(object *metav1.PartialObjectMetadata) bool {
	return len(object.ManagedFields) == 0 || slices.ContainsFunc(object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == kube.FieldManager
	})
}

// descendsFrom reports whether all of an object's owners are, or descend from,
// deleted objects. Such an object joins them, because it may go before its own
// dependants do.
func (objects inventory) descendsFrom(uid types.UID, deleted map[types.UID]bool) bool {
	if known, ok := deleted[uid]; ok {
		return known
	}
	owners := objects[uid].owners
	deleted[uid] = false // which also ends a cycle of owners
	descends := len(owners) > 0 && !slices.ContainsFunc(owners, func(owner types.UID) bool { return !objects.descendsFrom(owner, deleted) })
	deleted[uid] = descends
	return descends
}
