package input

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// oldestMinor is the oldest release of Kubernetes 1 that scalesim works with.
// A version that was removed later may still be served, so the cluster is asked.
const oldestMinor = 27

// extensionKinds are built in, although client-go does not know them.
var extensionKinds = []schema.GroupVersionKind{
	{Group: "apiextensions.k8s.io", Version: "v1", Kind: "CustomResourceDefinition"},
	{Group: "apiregistration.k8s.io", Version: "v1", Kind: "APIService"},
}

// CheckKind refuses a kind that a built-in API version does not have, and a
// version that no supported cluster serves. It names the version to use.
func CheckKind(kind schema.GroupVersionKind) error {
	if IsBuiltin(kind) && !isPrerelease(kind.Version) {
		return nil
	}
	stable, hasStable := stableVersion(kind.Kind)
	switch {
	case kind.Kind == "PodSecurityPolicy" && builtinScheme().IsGroupRegistered(kind.Group):
		return fmt.Errorf("%s was removed from Kubernetes: leave it out, and label namespaces for Pod Security admission", kind.Kind)
	case hasStable && wasRemoved(kind, stable):
		return fmt.Errorf("%s %s was removed from Kubernetes: use apiVersion %s", kind.GroupVersion(), kind.Kind, stable)
	case IsBuiltin(kind) || !builtinScheme().IsVersionRegistered(kind.GroupVersion()):
		return nil
	case hasStable:
		return fmt.Errorf("%s has no kind %+q; it is in apiVersion %s", kind.GroupVersion(), kind.Kind, stable)
	}
	return fmt.Errorf("%s has no kind %+q%s", kind.GroupVersion(), kind.Kind,
		Suggest(kind.Kind, slices.Collect(maps.Keys(builtinScheme().KnownTypes(kind.GroupVersion())))))
}

// KindsOf lists the built-in kinds, at every version, that a minor release of Kubernetes 1 has.
func KindsOf(minor int) []schema.GroupVersionKind {
	kinds := slices.Clone(extensionKinds)
	for kind, goType := range builtinScheme().AllKnownTypes() {
		value := reflect.New(goType).Interface()
		introduced, removed := 0, minor+1
		if lifecycle, ok := value.(interface{ APILifecycleIntroduced() (major, minor int) }); ok {
			_, introduced = lifecycle.APILifecycleIntroduced()
		}
		if lifecycle, ok := value.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
			_, removed = lifecycle.APILifecycleRemoved()
		}
		if _, isObject := value.(metav1.Object); isObject && introduced <= minor && minor < removed {
			kinds = append(kinds, kind)
		}
	}
	return kinds
}

// stableVersion finds the newest stable version of a built-in kind, in any group.
func stableVersion(kind string) (stable schema.GroupVersion, found bool) {
	for _, known := range extensionKinds {
		if known.Kind == kind {
			return known.GroupVersion(), true
		}
	}
	for _, version := range builtinScheme().PrioritizedVersionsAllGroups() {
		if !isPrerelease(version.Version) && IsBuiltin(version.WithKind(kind)) && version.String() > stable.String() {
			stable, found = version, true
		}
	}
	return stable, found
}

func isPrerelease(version string) bool {
	return strings.Contains(version, "alpha") || strings.Contains(version, "beta")
}

func wasRemoved(kind schema.GroupVersionKind, stable schema.GroupVersion) bool {
	goType, known := builtinScheme().AllKnownTypes()[kind]
	if !known {
		// client-go drops old versions in time. Dynamic resource allocation's were served until lately.
		return kind.Group == stable.Group && isPrerelease(kind.Version) && kind.Group != "resource.k8s.io"
	}
	lifecycle, ok := reflect.New(goType).Interface().(interface{ APILifecycleRemoved() (major, minor int) })
	if !ok {
		return false
	}
	_, minor := lifecycle.APILifecycleRemoved()
	return minor <= oldestMinor
}
