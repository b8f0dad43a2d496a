package clone

import (
	"cmp"
	"encoding/json"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/names"
)

// A copy's pods are made first, each on its node. Their controllers come later and adopt
// them. What is here has a controller take them for current, so that it replaces none.

// passesTaints lets a pod onto a node as a nodeName does.
var passesTaints = corev1.Toleration{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}

// revisionLabels are those by which a workload's controller knows a pod of its present template.
func (w *workload) revisionLabels() labels.Set {
	switch w.kind {
	case deploymentKind:
		return labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: cmp.Or(w.example.labels[appsv1.DefaultDeploymentUniqueLabelKey], "source")}
	case statefulSetKind:
		return labels.Set{appsv1.StatefulSetRevisionLabel: w.template.Labels[workloadLabel] + "-source"}
	case daemonSetKind:
		return labels.Set{"pod-template-generation": "1"}
	}
	return nil
}

// podObject is one of a workload's pods as it was.
func (w *workload) podObject(p *pod) *corev1.Pod {
	object := &corev1.Pod{ObjectMeta: p.meta(), Spec: *p.spec.DeepCopy()}
	object.Labels = labels.Merge(labels.Merge(p.labels, w.template.Labels), w.revisionLabels())
	if w.kind == jobKind {
		object.Annotations = map[string]string{names.RunTime: names.Forever}
	}
	spec := &object.Spec
	spec.ServiceAccountName = ""
	dropLabelKeys(spec)
	if isPending(p) {
		spec.SchedulingGates = p.gates
		return object
	}
	// The rules that chose its node may no longer hold. Those that keep other pods away, or draw them, still count.
	spec.SchedulerName, spec.NodeSelector, spec.TopologySpreadConstraints = "", nil, nil
	if spec.Affinity != nil {
		spec.Affinity.NodeAffinity = nil
	}
	if !p.hasDevices && len(spec.ResourceClaims) == 0 {
		spec.NodeName = p.node
		return object
	}
	// Only the scheduler allocates devices.
	nodeAffinityOf(spec).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{p.node}}},
	}}}
	spec.Affinity.PodAffinity, spec.Tolerations = nil, append(slices.Clip(spec.Tolerations), passesTaints)
	return object
}

// replicaSet is the one through which a Deployment adopts its pods.
func (w *workload) replicaSet() *appsv1.ReplicaSet {
	hash := w.revisionLabels()
	set := &appsv1.ReplicaSet{ObjectMeta: w.meta(), Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(w.replicas)), Selector: w.selector.DeepCopy(), Template: w.template}}
	set.Name, set.Labels = w.name+"-"+hash[appsv1.DefaultDeploymentUniqueLabelKey], labels.Merge(w.template.Labels, hash)
	set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = labels.Merge(w.selector.MatchLabels, hash), set.Labels
	return set
}

// revision is a StatefulSet's template in the form that its controller stores, which it compares by meaning.
func (w *workload) revision() *appsv1.ControllerRevision {
	type template struct {
		Patch string `json:"$patch"`
		corev1.PodTemplateSpec
	}
	data, _ := json.Marshal(map[string]any{"spec": map[string]any{"template": template{"replace", w.template}}}) // API types always encode
	return &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.namespace, Name: w.revisionLabels()[appsv1.StatefulSetRevisionLabel], Labels: w.template.Labels},
		Revision:   1, Data: runtime.RawExtension{Raw: data},
	}
}
