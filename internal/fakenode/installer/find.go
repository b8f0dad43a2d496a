package installer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/kube"
)

func coreKind(resource, kind string, namespaced bool) kube.Resource {
	return kube.Resource{GroupVersionResource: corev1.SchemeGroupVersion.WithResource(resource), Kind: kind, Namespaced: namespaced}
}

var (
	nodeKind   = coreKind("nodes", "Node", false)
	podKind    = coreKind("pods", "Pod", true)
	volumeKind = coreKind("persistentvolumes", "PersistentVolume", false)
)

// item is an object that a teardown has found.
type item struct {
	metav1.ObjectMeta
	kind kube.Resource
	// force skips a pod's grace period.
	force bool
}

func (i item) String() string {
	if i.Namespace == "" {
		return i.kind.Kind + " " + i.Name
	}
	return i.kind.Kind + " " + i.Namespace + "/" + i.Name
}

// visit reads the objects that match a selector, in large pages.
func visit[T any, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), selector string, see func(T)) error {
	return kube.Visit(ctx, list, metav1.ListOptions{LabelSelector: selector, Limit: 5000}, func(object T) error {
		see(object)
		return nil
	})
}

func listMetadata(ctx context.Context, c *kube.Client, kind kube.Resource, selector string) (items []item, err error) {
	err = visit(ctx, c.Metadata.Resource(kind.GroupVersionResource).List, selector, func(object *metav1.PartialObjectMetadata) {
		object.ManagedFields = nil
		items = append(items, item{ObjectMeta: object.ObjectMeta, kind: kind})
	})
	return items, err
}

// find lists the matching objects of several kinds. It passes over kinds that
// the user may not list, and remembers extensions that fail.
func (t *teardown) find(ctx context.Context, kinds []kube.Resource, selector string) ([]item, error) {
	var mu sync.Mutex
	var found []item
	kinds = slices.DeleteFunc(slices.Clone(kinds), func(kind kube.Resource) bool { return t.unlistable.Has(kind.GroupVersionResource) })
	err := each(ctx, kinds, func(ctx context.Context, kind kube.Resource) error {
		items, err := listMetadata(ctx, t.client, kind, selector)
		if apierrors.IsForbidden(err) && kind.Namespaced {
			items, err = t.findByNamespace(ctx, kind, selector)
		}
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil:
			found = append(found, items...)
		case apierrors.IsNotFound(err), apierrors.IsForbidden(err), apierrors.IsMethodNotSupported(err):
		case ctx.Err() == nil && !kube.BuiltIn(kind.Group):
			t.unlistable.Insert(kind.GroupVersionResource)
			t.progress("Skipping %s, which cannot be listed: %v", kind.GroupResource(), err)
		default:
			return fmt.Errorf("list %s: %w", kind.GroupResource(), err)
		}
		return nil
	})
	return found, err
}

// findByNamespace serves a user whose rights are limited to some namespaces.
func (t *teardown) findByNamespace(ctx context.Context, kind kube.Resource, selector string) (items []item, err error) {
	for _, name := range t.namespaces {
		list, err := kube.List(ctx, t.client.Metadata.Resource(kind.GroupVersionResource).Namespace(name).List, metav1.ListOptions{LabelSelector: selector})
		if apierrors.IsForbidden(err) {
			continue
		} else if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			items = append(items, item{ObjectMeta: object.ObjectMeta, kind: kind})
		}
	}
	return items, nil
}
