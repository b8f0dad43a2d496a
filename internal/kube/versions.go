package kube

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"
)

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
