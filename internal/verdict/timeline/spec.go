package timeline

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/scalesim/scalesim/internal/kube/manifest"
)

func number(content map[string]any, absent int, path ...string) int {
	if n, ok, _ := unstructured.NestedInt64(content, path...); ok {
		return int(n)
	}
	return absent
}

// items are the mappings in a list.
func items(content map[string]any, path ...string) (found []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(content, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if fields, ok := item.(map[string]any); ok {
			found = append(found, fields)
		}
	}
	return found
}

func jobPodsAtOnce(job map[string]any) int {
	parallelism := number(job, 1, "spec", "parallelism")
	return min(parallelism, number(job, parallelism, "spec", "completions"))
}

func jobSetPodsAtStart(jobSet map[string]any) (pods int) {
	for _, jobs := range items(jobSet, "spec", "replicatedJobs") {
		if slices.ContainsFunc(items(jobs, "dependsOn"), func(dependency map[string]any) bool { return dependency["status"] == "Complete" }) {
			break // dependencies point backwards, so what follows may wait for these in turn
		}
		template, _ := jobs["template"].(map[string]any)
		pods += number(jobs, 1, "replicas") * jobPodsAtOnce(template)
	}
	return pods
}

func templateOf(source *unstructured.Unstructured) (template Template) {
	var found []map[string]any
	manifest.PodTemplates(source.Object, func(_, spec map[string]any) { found = append(found, spec) })
	pod := &corev1.Pod{}
	if len(found) != 1 || runtime.DefaultUnstructuredConverter.FromUnstructured(found[0], &pod.Spec) != nil {
		return template
	}
	// A limit alone is also the request, but only pods get that default, not templates.
	template.Requests = resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if !amount.IsZero() {
			template.Requests[name] = amount
		}
	}
	// Kubernetes goes by the first toleration that matches.
	i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnreachable) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
	})
	template.ToleratesOutage = i >= 0 && pod.Spec.Tolerations[i].TolerationSeconds == nil
	template.HasOverhead = pod.Spec.RuntimeClassName != nil
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim != nil {
			template.Claims = append(template.Claims, volume.PersistentVolumeClaim.ClaimName)
		}
	}
	for _, claim := range items(source.Object, "spec", "volumeClaimTemplates") {
		template.ClaimTemplates = append(template.ClaimTemplates, (&unstructured.Unstructured{Object: claim}).GetName())
	}
	return template
}
