package placement

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// nodes follows the scheduler's snapshot.
type nodes struct {
	list   []node
	byInfo map[fwk.NodeInfo]*node
}

// node is what is known of one state of a node and its pods. No two states of any nodes share a generation.
type node struct {
	info       fwk.NodeInfo
	generation int64
	name       string
	// index is its place in the list.
	index int
	// zone is a handle, because hashing names took an eighth of the scheduler's time.
	zone                                          unique.Handle[string]
	hasZone, hasHostname, hasSoftTaint, hasImages bool
	// These are apart from the list, which is read whole for each pod.
	*remembered
}

type remembered struct {
	// answers has room for a few shapes. One that comes later takes the place of another.
	answers   [16]answer
	podLabels labelFilter
}

// answer is what the local plugins have said about a shape on a node.
type answer struct {
	spec             unique.Handle[string]
	filtered, scored bool
	status           *fwk.Status
	score            int64
}

func (n *nodes) update(all []fwk.NodeInfo) {
	moved := len(all) != len(n.list)
	if moved {
		kept := min(len(all), len(n.list))
		n.list = append(slices.Delete(n.list, kept, len(n.list)), make([]node, len(all)-kept)...)
	}
	for i, info := range all {
		if known := &n.list[i]; known.info != info || known.generation != info.GetGeneration() {
			moved = moved || known.info != info
			*known = describe(info, i)
		}
	}
	if moved {
		n.byInfo = make(map[fwk.NodeInfo]*node, len(all))
		for i, info := range all {
			n.byInfo[info] = &n.list[i]
		}
	}
}

func (n *nodes) of(info fwk.NodeInfo) *node { return n.byInfo[info] }

func describe(info fwk.NodeInfo, index int) node {
	zone, hasZone := info.Node().Labels[corev1.LabelTopologyZone]
	_, hasHostname := info.Node().Labels[corev1.LabelHostname]
	memory := &remembered{}
	for _, pod := range info.GetPods() {
		for key, value := range pod.GetPod().Labels {
			memory.podLabels.add(key, value)
		}
	}
	return node{
		remembered: memory, info: info, generation: info.GetGeneration(), name: info.Node().Name, index: index,
		zone: unique.Make(zone), hasZone: hasZone, hasHostname: hasHostname, hasImages: len(info.GetImageStates()) > 0,
		hasSoftTaint: slices.ContainsFunc(info.Node().Spec.Taints, func(t corev1.Taint) bool { return t.Effect == corev1.TaintEffectPreferNoSchedule }),
	}
}

func (n *node) answerFor(s shape) *answer {
	known := &n.answers[s.hash%uint64(len(n.answers))]
	if known.spec != s.spec {
		*known = answer{spec: s.spec}
	}
	return known
}
