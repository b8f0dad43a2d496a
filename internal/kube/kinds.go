package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

// Kinds returns every kind that can be listed and deleted, and the API
// groups that did not answer.
func (c *Client) Kinds(ctx context.Context) (kinds []Resource, broken []string, err error) {
	var list metav1.APIGroupList
	if err := c.readDiscovery(ctx, "/apis", &list); err != nil {
		return nil, nil, fmt.Errorf("discover the API groups: %w", err)
	}
	core := metav1.APIGroup{Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	var mu sync.Mutex
	groups := append(list.Groups, core)
	err = Each(ctx, 16, len(groups), func(ctx context.Context, i int) error {
		group := groups[i]
		// Versions come in order of preference, and a kind need not be in the first.
		seen := sets.New[string]()
		for _, v := range group.Versions {
			version := schema.GroupVersion{Group: group.Name, Version: v.Version}
			var resources metav1.APIResourceList
			err := c.listResources(ctx, version, &resources)
			if IgnoreNotFound(err) != nil && (ctx.Err() != nil || !strings.Contains(group.Name, ".")) {
				return fmt.Errorf("discover %s: %w", version, err)
			}
			mu.Lock()
			if IgnoreNotFound(err) != nil {
				broken = append(broken, version.String())
			}
			for _, r := range resources.APIResources {
				if !seen.Has(r.Name) && !strings.Contains(r.Name, "/") && sets.New(r.Verbs...).HasAll("list", "delete") {
					seen.Insert(r.Name)
					kinds = append(kinds, Resource{GroupVersionResource: version.WithResource(r.Name), Kind: r.Kind, Namespaced: r.Namespaced})
				}
			}
			mu.Unlock()
		}
		return nil
	})
	slices.Sort(broken)
	return kinds, broken, err
}

// listResources keeps a broken extension from holding its caller up.
func (c *Client) listResources(ctx context.Context, version schema.GroupVersion, into *metav1.APIResourceList) error {
	if !BuiltIn(version.Group) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return c.readDiscovery(ctx, pathOf(version), into)
}

func (c *Client) readDiscovery(ctx context.Context, path string, into runtime.Object) error {
	return Retry(ctx, func() error {
		return c.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Into(into)
	})
}

func pathOf(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

// BuiltIn reports whether Kubernetes itself serves a group. Any other may be an
// aggregated API that is down, or a CRD whose conversion webhook is.
func BuiltIn(group string) bool {
	return !strings.Contains(group, ".") || group == "kwok.x-k8s.io" ||
		strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, "metrics.k8s.io")
}

// adviseOn says what to do about a kind that the cluster does not serve.
func (c *Client) adviseOn(ctx context.Context, kind schema.GroupVersionKind) string {
	versions := scheme.Scheme.VersionsForGroupKind(kind.GroupKind())
	if len(versions) == 0 {
		return "add its CRD to the input"
	}
	slices.SortFunc(versions, func(a, b schema.GroupVersion) int {
		return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
	})
	for _, other := range versions {
		if _, served, _ := c.discover(ctx, other.WithKind(kind.Kind)); served {
			return "use apiVersion " + other.String()
		}
	}
	return fmt.Sprintf("it is off, or not in the cluster's release of Kubernetes; a scenario can turn it on with cluster.apiGroups: {%s: true} and its feature gate", kind.GroupVersion())
}
