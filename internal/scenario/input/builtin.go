package input

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/kubernetes/scheme"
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
