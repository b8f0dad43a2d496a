// Package kubelet holds what a fake node decides about a pod before it runs
// it: whether the pod is meant for it, fits on it, and has what it refers to.
// It needs no cluster.
package kubelet

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
)

// What the containers of a stray pod say while they wait.
const (
	StrayReason  = "NotMeantForFakeNode"
	StrayMessage = "this node is simulated, and the pod is on it only because it tolerates every taint; " +
		"to run it here, tolerate " + names.KWOKNode + " by its key"
)

// StageAnnotations is in the key of each annotation that KWOK's own stages read.
const StageAnnotations = ".stage.kwok.x-k8s.io/"

// IsStray reports whether a pod is on a tainted fake node only because it
// tolerates every taint. It is probably somebody's real workload, so it is
// never made Ready: a rollout then keeps its real replicas.
func IsStray(pod *corev1.Pod, node *corev1.Node) bool {
	return IsTainted(node) && MayStray(&pod.ObjectMeta, &pod.Spec)
}

// IsTainted reports whether a node has the taint that keeps real workloads off fake nodes.
func IsTainted(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == names.KWOKNode && t.Effect == corev1.TaintEffectNoSchedule
	})
}

// MayStray reports whether a pod, or the pods of a template, would be stray on
// a tainted fake node. A DaemonSet's template does not show who will own its
// pods, so the caller leaves those out.
func MayStray(meta *metav1.ObjectMeta, spec *corev1.PodSpec) bool {
	blanket := slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return t.Key == "" && t.Operator == corev1.TolerationOpExists && (t.Effect == "" || t.Effect == corev1.TaintEffectNoSchedule)
	})
	return blanket && !marked(meta.Labels) && !marked(meta.Annotations) && !AsksForFakeNodes(spec) &&
		!slices.ContainsFunc(meta.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" })
}

// marked leaves out the nudge, which scalesim may write on anybody's pod.
func marked(labelsOrAnnotations map[string]string) bool {
	for key := range labelsOrAnnotations {
		if (strings.HasPrefix(key, "scalesim/") && key != names.Nudge) || strings.Contains(key, StageAnnotations) {
			return true
		}
	}
	return false
}

// AsksForFakeNodes reports whether a pod tolerates the fake nodes' taint by its
// key, or has a node selector or affinity for a label that only they have.
func AsksForFakeNodes(spec *corev1.PodSpec) bool {
	for key, value := range spec.NodeSelector {
		if isFakeNodeLabel(key, value) {
			return true
		}
	}
	for _, term := range affinityTerms(spec) {
		for _, e := range term.MatchExpressions {
			if (e.Operator == corev1.NodeSelectorOpIn || e.Operator == corev1.NodeSelectorOpExists) && isFakeNodeLabel(e.Key, e.Values...) {
				return true
			}
		}
	}
	return slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == names.KWOKNode })
}

func isFakeNodeLabel(key string, values ...string) bool {
	return strings.HasPrefix(key, "scalesim/") || key == names.KWOKNode ||
		(key == "type" && slices.Contains(values, "kwok")) ||
		(key == corev1.LabelHostname && slices.ContainsFunc(values, func(name string) bool { return strings.HasPrefix(name, GuestPrefix) }))
}

// affinityTerms lists the required and the preferred terms.
func affinityTerms(spec *corev1.PodSpec) (terms []corev1.NodeSelectorTerm) {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	if required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		terms = append(terms, required.NodeSelectorTerms...)
	}
	for _, preferred := range spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, preferred.Preference)
	}
	return terms
}

// All that a stage of stock KWOK can learn of a pod's node is its name and its
// address, so those two say whether the node is tainted.
const (
	// GuestPrefix begins the name of each fake node on a cluster that its owner did not start.
	GuestPrefix = "scalesim-"
	// UntaintedOctet begins the address of such a node if it has no taint. No other address does.
	UntaintedOctet = "255."
)
