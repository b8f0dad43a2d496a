package clone

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// In a tight cluster, a wave ends where pods become smaller than sizeStep of
	// its first, down to smallPod of a node.
	sizeStep = 0.8
	smallPod = 1.0 / 32
	// maxFileObjects keeps a file well within what a scenario may read.
	maxFileObjects = 2000
)

// rank says how early a workload needs its place.
type rank struct {
	*workload
	priority int32
	// choice is 0 for pods that are tied to certain nodes, and 1 for the rest.
	choice int
	size   float64
}

// waves orders the workloads whose pods the source does not show, for a scheduler that takes pods as they come:
// those with the least choice first. Where room is tight, higher priorities go before
// that, so that nothing is preempted, and larger pods before smaller ones.
func (t *translation) waves(workloads []*workload) (waves [][]*workload) {
	var offered, largestNode, requested corev1.ResourceList
	for _, node := range t.nodes {
		if !node.Spec.Unschedulable {
			offered, largestNode = plus(offered, node.Status.Allocatable, 1), larger(largestNode, node.Status.Allocatable)
		}
	}
	var ranks []rank
	largestPod := 0.0
	for _, w := range workloads {
		spec := &w.template.Spec
		r := rank{workload: w, priority: t.priorities[spec.PriorityClassName], choice: 1, size: share(requestsOf(spec), largestNode)}
		if isTied(w) {
			r.choice = 0
		}
		ranks, largestPod = append(ranks, r), max(largestPod, r.size)
	}
	for _, w := range t.workloads {
		requested = plus(requested, requestsOf(&w.template.Spec), w.running)
	}
	// However evenly the rest are spread, the largest pod must still find a node.
	tight := share(requested, offered)+largestPod > 0.8
	for i := range ranks {
		if !tight {
			ranks[i].priority, ranks[i].size = 0, 0
		}
	}
	slices.SortStableFunc(ranks, func(a, b rank) int {
		return cmp.Or(cmp.Compare(b.priority, a.priority), cmp.Compare(a.choice, b.choice), cmp.Compare(b.size, a.size), a.compare(b.key))
	})
	var first rank
	for i, r := range ranks {
		smaller := first.size > smallPod && r.size < first.size*sizeStep
		if i == 0 || r.priority != first.priority || r.choice != first.choice || smaller || len(waves[len(waves)-1]) == maxFileObjects {
			first, waves = r, append(waves, nil)
		}
		waves[len(waves)-1] = append(waves[len(waves)-1], r.workload)
	}
	return waves
}

func isTied(w *workload) bool {
	spec := &w.template.Spec
	selects := len(spec.NodeSelector)
	if spec.NodeSelector[corev1.LabelOSStable] == "linux" {
		selects--
	}
	return selects > 0 || spec.NodeName != "" || requiredNodes(spec) != nil || len(spec.Volumes)+len(w.statefulSet.VolumeClaimTemplates)+len(spec.ResourceClaims) > 0
}
