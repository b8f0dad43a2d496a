package plan

import corev1 "k8s.io/api/core/v1"

// PodCounts are the pods that had a node in a cluster that was copied, and those that had none.
type PodCounts struct{ Running, Pending int }

// Source describes a cluster that was copied.
type Source struct {
	PodCounts
	Requests corev1.ResourceList
	// Short holds the workloads that lacked pods, by Kind/namespace/name.
	Short map[string]PodCounts
}
