package fleet

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
)

// Adopt makes a fake node of one from the user's input. It keeps what decides
// where pods go, and loses the old machine's addresses and state of health.
func (f Fleet) Adopt(given *corev1.Node, ip string, controllerLabels map[string]string) *corev1.Node {
	node := given.DeepCopy()
	metav1.SetMetaDataLabel(&node.ObjectMeta, corev1.LabelHostname, cmp.Or(node.Labels[corev1.LabelHostname], node.Name))
	delete(node.Labels, names.Pool) // up would take it for a surplus node of its own
	delete(node.Labels, names.Controller)
	maps.Copy(node.Labels, controllerLabels)
	node.Labels[names.Owner], node.Labels[names.Node] = f.Owner, names.Fake
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.KWOKNode, names.Fake)
	delete(node.Annotations, "volumes.kubernetes.io/controller-managed-attach-detach")

	node.Spec.PodCIDR, node.Spec.PodCIDRs = "", nil
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return strings.HasPrefix(t.Key, "node.kubernetes.io/") && t.Key != corev1.TaintNodeUnschedulable
	})

	node.Status = f.Node(plan.Pool{}, 0, ip, nil).Status
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}, {Type: corev1.NodeHostName, Address: node.Name}}
	node.Status.Capacity = overlay(node.Status.Capacity, given.Status.Allocatable, given.Status.Capacity)
	node.Status.Allocatable = overlay(node.Status.Capacity, given.Status.Allocatable)
	return node
}

func overlay(lists ...corev1.ResourceList) corev1.ResourceList {
	merged := corev1.ResourceList{}
	for _, list := range lists {
		maps.Copy(merged, list)
	}
	return merged
}
