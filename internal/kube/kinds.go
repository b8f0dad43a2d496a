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
)

// Kinds returns every kind that can be listed and deleted, and the API
// groups that did not answer.
func (c *Client) Kinds(ctx context.Context) (kinds []Resource, broken []string, err error) {
	get := func(ctx context.Context, path string, into runtime.Object) error {
		return c.Typed.Discovery().RESTClient().Get().AbsPath(path).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx).Into(into)
	}
	var list metav1.APIGroupList
	if err := Retry(ctx, func() error { return get(ctx, "/apis", &list) }); err != nil {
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
			path := "/apis/" + version.String()
			if group.Name == "" {
				path = "/api/v1"
			}
			var resources metav1.APIResourceList
			err := Briefly(ctx, func(ctx context.Context) error {
				return Retry(ctx, func() error { return get(ctx, path, &resources) })
			}, group.Name)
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

// Briefly keeps a broken extension from holding its caller up.
func Briefly(ctx context.Context, request func(context.Context) error, group string) error {
	if !BuiltIn(group) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
	}
	return request(ctx)
}

// BuiltIn reports whether Kubernetes itself serves a group. Any other may be an
// aggregated API that is down, or a CRD whose conversion webhook is.
func BuiltIn(group string) bool {
	return !strings.Contains(group, ".") || group == "kwok.x-k8s.io" ||
		strings.HasSuffix(group, ".k8s.io") && !strings.HasSuffix(group, "metrics.k8s.io")
}
