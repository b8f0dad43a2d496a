package installer

import (
	"context"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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

// paged calls list for each page. It returns the next page's token.
func paged(ctx context.Context, selector string, list func(metav1.ListOptions) (string, error)) error {
	options := metav1.ListOptions{LabelSelector: selector, Limit: 5000}
	for {
		next, err := fetch(ctx, func() (string, error) { return list(options) })
		if err != nil || next == "" {
			return err
		}
		options.Continue = next
	}
}

func listMetadata(ctx context.Context, c *kube.Client, kind kube.Resource, selector string) (items []item, err error) {
	err = paged(ctx, selector, func(options metav1.ListOptions) (string, error) {
		page, err := c.Metadata.Resource(kind.GroupVersionResource).List(ctx, options)
		if err != nil {
			return "", err
		}
		for _, object := range page.Items {
			object.ManagedFields = nil
			items = append(items, item{ObjectMeta: object.ObjectMeta, kind: kind})
		}
		return page.Continue, nil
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
		list, err := fetch(ctx, func() (*metav1.PartialObjectMetadataList, error) {
			return t.client.Metadata.Resource(kind.GroupVersionResource).Namespace(name).List(ctx, metav1.ListOptions{LabelSelector: selector})
		})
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
