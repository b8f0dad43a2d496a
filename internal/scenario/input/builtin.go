package input

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/kube/manifest"
)

// builtinScheme has client-go's kinds and no others. Its shared scheme will not
// do, because Helm adds to it, as may a program that imports the public packages.
var builtinScheme = sync.OnceValue(func() *runtime.Scheme {
	kinds := runtime.NewScheme()
	utilruntime.Must(scheme.AddToScheme(kinds))
	return kinds
})

// ClusterScoped lists the common kinds for which a namespace makes no difference.
var ClusterScoped = []string{
	"Namespace", "Node", "PersistentVolume", "ClusterRole", "ClusterRoleBinding", "CustomResourceDefinition", "StorageClass",
	"PriorityClass", "RuntimeClass", "IngressClass", "DeviceClass", "ResourceSlice", "CSIDriver", "CSINode", "APIService",
	"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding",
}

// IsClusterMade reports whether an object, as a cluster has stored it, is one
// that Kubernetes makes by itself. Applying one would mark it as scalesim's to delete.
func IsClusterMade(kind schema.GroupKind, object metav1.Object) bool {
	name, namespace := object.GetName(), object.GetNamespace()
	switch kind.String() {
	case "Event", "Event.events.k8s.io", "ComponentStatus", "IPAddress.networking.k8s.io", "VolumeAttachment.storage.k8s.io":
		return true
	case "Namespace":
		return slices.Contains([]string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}, name)
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		return name == "kubernetes" && namespace == metav1.NamespaceDefault
	case "ServiceCIDR.networking.k8s.io":
		return name == "kubernetes"
	case "ServiceAccount":
		return name == "default"
	case "ConfigMap":
		return name == "kube-root-ca.crt" || namespace == metav1.NamespaceSystem &&
			(name == "extension-apiserver-authentication" || name == "kube-apiserver-legacy-service-account-token-tracking")
	case "Lease.coordination.k8s.io":
		return namespace == corev1.NamespaceNodeLease || object.GetLabels()["apiserver.kubernetes.io/identity"] != ""
	case "PriorityClass.scheduling.k8s.io":
		return strings.HasPrefix(name, "system-")
	case "Pod": // A kubelet's mirror of a static pod, which cannot exist without its node.
		return object.GetAnnotations()[corev1.MirrorPodAnnotationKey] != ""
	}
	return object.GetLabels()["kubernetes.io/bootstrapping"] == "rbac-defaults" ||
		object.GetLabels()["kube-aggregator.kubernetes.io/automanaged"] != "" ||
		object.GetAnnotations()["apf.kubernetes.io/autoupdate-spec"] == "true"
}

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
		if manifest.IsKindOf(minor, goType) {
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
