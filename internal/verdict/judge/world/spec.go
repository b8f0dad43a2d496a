package world

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Number reads a whole number from the object's content.
func (object *Object) Number(absent int, path ...string) int {
	if object.Content == nil {
		return absent
	}
	return number(object.Content.Object, absent, path...)
}

func number(content map[string]any, absent int, path ...string) int {
	if n, ok, _ := unstructured.NestedInt64(content, path...); ok {
		return int(n)
	}
	return absent
}

// IsJob tells Kubernetes' own Job from other kinds of that name.
func (object *Object) IsJob() bool { return object.Resource.Group == "batch" && object.Kind == "Job" }

// WantedPods is how many Ready pods an object stands for, where its kind says so.
func (object *Object) WantedPods() (n int, known bool) {
	switch group, resource := object.Resource.Group, object.Resource.Resource; {
	case group == "" && resource == "pods":
		return 1, true
	case group == "" && resource == "replicationcontrollers",
		group == "apps" && slices.Contains([]string{"deployments", "replicasets", "statefulsets"}, resource):
		return object.Number(1, "spec", "replicas"), true
	case group == "apps" && resource == "daemonsets":
		return object.Number(0, "status", "desiredNumberScheduled"), true
	}
	return 0, false
}

// PodsAtOnce is how many pods a built-in workload runs side by side.
func (object *Object) PodsAtOnce() (n int, known bool) {
	if !object.IsJob() {
		return object.WantedPods()
	}
	return jobPodsAtOnce(object.Content.Object), true
}

func jobPodsAtOnce(job map[string]any) int {
	parallelism := number(job, 1, "spec", "parallelism")
	return min(parallelism, number(job, parallelism, "spec", "completions"))
}

// podsToStart is how many pods must run for the workload to have started.
func (object *Object) podsToStart() (n int, known bool) {
	if object.Resource.Group != "jobset.x-k8s.io" || object.Kind != "JobSet" {
		return object.PodsAtOnce()
	}
	field, _, _ := unstructured.NestedFieldNoCopy(object.Content.Object, "spec", "replicatedJobs")
	replicated, _ := field.([]any)
	for _, item := range replicated {
		jobs, _ := item.(map[string]any)
		if awaitsCompletion(jobs) {
			break // dependencies point backwards, so what follows may wait for these in turn
		}
		template, _ := jobs["template"].(map[string]any)
		n += number(jobs, 1, "replicas") * jobPodsAtOnce(template)
	}
	return n, true
}

// awaitsCompletion says that some of a JobSet's Jobs start only when others have ended.
func awaitsCompletion(replicatedJob map[string]any) bool {
	dependencies, _ := replicatedJob["dependsOn"].([]any)
	return slices.ContainsFunc(dependencies, func(item any) bool {
		dependency, _ := item.(map[string]any)
		return dependency["status"] == "Complete"
	})
}
