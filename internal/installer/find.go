package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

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

// builtIn reports whether Kubernetes itself serves a group. Any other may be an
// aggregated API that is down, or a CRD whose conversion webhook is.
func builtIn(group string) bool {
	return !strings.Contains(group, ".") || group == stageKind.Group ||
		strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, "metrics.k8s.io")
}

// discoverKinds returns every kind that can be listed and deleted, and the API
// groups that did not answer.
func discoverKinds(ctx context.Context, c *kube.Client) (kinds []kube.Resource, broken []string, err error) {
	get := func(ctx context.Context, path string, into runtime.Object) error {
		return c.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Into(into)
	}
	var list metav1.APIGroupList
	if err := kube.Retry(ctx, func() error { return get(ctx, "/apis", &list) }); err != nil {
		return nil, nil, fmt.Errorf("discover the API groups: %w", err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	var mu sync.Mutex
	err = each(ctx, append(list.Groups, core), func(ctx context.Context, group metav1.APIGroup) error {
		// Versions come in order of preference, and a kind need not be in the first.
		seen := sets.New[string]()
		for _, v := range group.Versions {
			version := schema.GroupVersion{Group: group.Name, Version: v.Version}
			path := "/apis/" + version.String()
			if group.Name == "" {
				path = "/api/v1"
			}
			var resources metav1.APIResourceList
			err := briefly(ctx, func(ctx context.Context) error {
				return kube.Retry(ctx, func() error { return get(ctx, path, &resources) })
			}, group.Name)
			if kube.IgnoreNotFound(err) != nil && (ctx.Err() != nil || !strings.Contains(group.Name, ".")) {
				return fmt.Errorf("discover %s: %w", version, err)
			}
			mu.Lock()
			if kube.IgnoreNotFound(err) != nil {
				broken = append(broken, version.String())
			}
			for _, r := range resources.APIResources {
				if !seen.Has(r.Name) && !strings.Contains(r.Name, "/") && sets.New(r.Verbs...).HasAll("list", "delete") {
					seen.Insert(r.Name)
					kinds = append(kinds, kube.Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced})
				}
			}
			mu.Unlock()
		}
		return nil
	})
	slices.Sort(broken)
	return kinds, broken, err
}

// briefly keeps a broken extension from holding a teardown up.
func briefly(ctx context.Context, request func(context.Context) error, group string) error {
	if !builtIn(group) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return request(ctx)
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
		case ctx.Err() == nil && !builtIn(kind.Group):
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
