package cluster

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// bookkeeping lists what Kubernetes makes and expires by itself.
var bookkeeping = []string{
	"events", "events.events.k8s.io", "leases.coordination.k8s.io", "nodes", "endpoints",
	"ipaddresses.networking.k8s.io", "persistentvolumes",
}

// Inventory lists metadata only. In a cluster that others use, it looks no
// further than the plan's own namespaces.
func (c *Cluster) Inventory(ctx context.Context) (timeline.Inventory, error) {
	// A broken aggregated API spoils only its own part of the answer.
	kinds, _, err := c.Client.Kinds(ctx)
	if err != nil {
		return nil, fmt.Errorf("look for leftovers: %w", err)
	}
	type query struct {
		kube.Resource
		namespace string
	}
	var queries []query
	for _, kind := range kinds {
		for _, namespace := range c.inventoryScope(kind.Namespaced) {
			if !slices.Contains(bookkeeping, kind.GroupResource().String()) {
				queries = append(queries, query{kind, namespace})
			}
		}
	}
	var mu sync.Mutex
	objects := timeline.Inventory{}
	return objects, Each(ctx, len(queries), func(ctx context.Context, i int) error {
		q := queries[i]
		list, err := kube.List(ctx, c.Client.Metadata.Resource(q.GroupVersionResource).Namespace(q.namespace).List, metav1.ListOptions{})
		if apierrors.IsNotFound(err) || ctx.Err() != nil {
			return context.Cause(ctx)
		} else if err != nil {
			c.Warn("could not look for leftover %s: %v", q.GroupResource(), err)
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		for _, object := range list.Items {
			objects[object.UID] = itemOf(q.Kind, &object)
		}
		return nil
	})
}

func (c *Cluster) inventoryScope(namespaced bool) []string {
	switch {
	case c.Alone:
		return []string{metav1.NamespaceAll}
	case !namespaced:
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.namespaces))
}

func itemOf(kind string, object *metav1.PartialObjectMetadata) timeline.Item {
	it := timeline.Item{
		Kind: kind, Name: object.Name, Finalizers: object.Finalizers, Deleting: object.DeletionTimestamp != nil,
		// A StatefulSet keeps its claims by default.
		Expected: object.Labels[names.Owner] != "" && appliedByScalesim(object) || isAutomatic(kind, object.Name) || kind == "PersistentVolumeClaim",
	}
	for _, owner := range object.OwnerReferences {
		it.Owners = append(it.Owners, owner.UID)
		it.History = it.History || kind == "ControllerRevision" || kind == "ReplicaSet" && owner.Kind == "Deployment"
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
