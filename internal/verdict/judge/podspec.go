package judge

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// podSpecOf is what a workload's pods are made from. It is empty unless there is exactly one template.
func podSpecOf(object *world.Object) *corev1.PodSpec {
	var found []map[string]any
	if object != nil && object.Content != nil {
		input.PodTemplates(object.Content.DeepCopy().Object, func(_, spec map[string]any) { found = append(found, spec) })
	}
	spec := &corev1.PodSpec{}
	if len(found) != 1 || runtime.DefaultUnstructuredConverter.FromUnstructured(found[0], spec) != nil {
		return &corev1.PodSpec{}
	}
	return spec
}

// requestOf is how much of a resource each of a workload's pods asks for.
func requestOf(object *world.Object, spec *corev1.PodSpec, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	pod := &corev1.Pod{Spec: *spec}
	// A limit alone is also the request, but only pods get that default, not templates.
	amount := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})[name]
	if amount.IsZero() {
		amount = resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})[name]
	}
	if !amount.IsZero() && spec.RuntimeClassName == nil || !object.BuiltIn() {
		return amount
	}
	// A LimitRange may have supplied it, or a RuntimeClass added to it.
	object.EachPod(func(pod *world.Pod) {
		if pod.Stint == nil {
			return
		}
		for _, held := range pod.Stint.Held {
			if held.Resource == string(name) && name == corev1.ResourceCPU {
				amount = *resource.NewMilliQuantity(int64(held.Value), resource.DecimalSI)
			} else if held.Resource == string(name) {
				amount = *resource.NewQuantity(int64(held.Value), resource.BinarySI)
			}
		}
	})
	return amount
}

// toleratesOutage says that pods are never evicted from a node that has fallen silent.
func toleratesOutage(spec *corev1.PodSpec) bool {
	// Kubernetes goes by the first toleration that matches.
	i := slices.IndexFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnreachable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
	})
	return i >= 0 && spec.Tolerations[i].TolerationSeconds == nil
}
