package world

import "k8s.io/utils/ptr"

// IsJob tells Kubernetes' own Job from other kinds of that name.
func (object *Object) IsJob() bool { return object.Resource.Group == "batch" && object.Kind == "Job" }

// WantedPods is how many Ready pods an object stands for, where its kind says so.
func (object *Object) WantedPods() (n int, known bool) {
	return ptr.Deref(object.Replicas, 0), object.Replicas != nil
}

// PodsAtOnce is how many pods a built-in workload runs side by side.
func (object *Object) PodsAtOnce() (n int, known bool) {
	if object.IsJob() {
		return object.podsToStart()
	}
	return object.WantedPods()
}

// podsToStart is how many pods must run for the workload to have started.
func (object *Object) podsToStart() (n int, known bool) {
	if object.Parallel != nil {
		return *object.Parallel, true
	}
	return object.WantedPods()
}
