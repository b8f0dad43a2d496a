package plan

import corev1 "k8s.io/api/core/v1"

// PodCounts are the pods that had a node in a cluster that was copied, and those that had none.
type PodCounts struct{ Running, Pending int }

// Source describes a cluster that was copied.
type Source struct {
	PodCounts
	// Requests is empty if they are not known, and NoTotals says that the counts are not either.
	Requests corev1.ResourceList
	NoTotals bool `json:",omitempty"`
	// Short holds the workloads that lacked pods, by Kind/namespace/name.
	Short  map[string]PodCounts
	Unlike []Unlike `json:",omitempty"`
}

// Unlike is a known way in which a copy may answer otherwise than its source.
type Unlike struct {
	Why string
	// Workloads are those that it is about, by Kind/namespace/name. With none, it is about all.
	Workloads []string
	// Kinder says that the copy may pass where the source would not, and Harsher that it may lack a place where the source would not.
	Kinder, Harsher bool
	// FaultsOnly says that it has no bearing until a fault hits one of the workloads.
	FaultsOnly bool
}
