// Package spread scores nodes as the scheduler's default topology spreading
// does, from running counts. Upstream matches a selector against every pod in
// the cluster for each pod that it places, which is most of its cost at scale.
package spread

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kube-scheduler/framework"
)

// Upstream's default constraints, and the weight of their plugin.
const (
	nodeMaxSkew = 3
	zoneMaxSkew = 5
	weight      = 2
)

// Tally counts each controller's pods by node and by zone. The zero value is empty.
type Tally struct {
	counted []countedNode
	spreads map[types.UID]spread
}

// spread is one controller's pods, by the name of the node and of the zone.
type spread struct{ onNode, inZone map[string]int }

// countedNode is what a node added to the counts, so that it can be taken out again.
type countedNode struct {
	generation  int64
	name, zone  string
	controllers []types.UID
}

// Update brings the counts up to date with all the nodes of a scheduler's snapshot.
// No two states of any nodes share a generation, so only changed nodes are read.
func (t *Tally) Update(nodes []framework.NodeInfo) {
	if t.spreads == nil {
		t.spreads = map[types.UID]spread{}
	}
	for len(t.counted) > len(nodes) {
		last := len(t.counted) - 1
		t.add(t.counted[last], -1)
		t.counted = t.counted[:last]
	}
	t.counted = append(t.counted, make([]countedNode, len(nodes)-len(t.counted))...)
	for i, node := range nodes {
		if t.counted[i].generation != node.GetGeneration() {
			t.add(t.counted[i], -1)
			t.counted[i] = count(node)
			t.add(t.counted[i], 1)
		}
	}
}

func count(info framework.NodeInfo) countedNode {
	node := countedNode{generation: info.GetGeneration(), name: info.Node().Name, zone: info.Node().Labels[corev1.LabelTopologyZone]}
	for _, pod := range info.GetPods() {
		if controller := metav1.GetControllerOfNoCopy(pod.GetPod()); controller != nil && pod.GetPod().DeletionTimestamp == nil {
			node.controllers = append(node.controllers, controller.UID)
		}
	}
	return node
}

func (t *Tally) add(node countedNode, n int) {
	for _, controller := range node.controllers {
		pods, known := t.spreads[controller]
		if !known {
			pods = spread{map[string]int{}, map[string]int{}}
			t.spreads[controller] = pods
		}
		addTo(pods.onNode, node.name, n)
		addTo(pods.inZone, node.zone, n)
		if len(pods.onNode) == 0 {
			delete(t.spreads, controller)
		}
	}
}

func addTo(counts map[string]int, key string, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// Scores rates the candidates for one more pod of a controller, in their order.
// The scores are weighted, ready to be added to the scheduler's totals.
func (t *Tally) Scores(controller types.UID, candidates []framework.NodeInfo) []int64 {
	pods, zoneOf, zones := t.spreads[controller], make([]string, len(candidates)), map[string]bool{}
	for i, candidate := range candidates {
		zoneOf[i] = candidate.Node().Labels[corev1.LabelTopologyZone]
		zones[zoneOf[i]] = true
	}
	nodeWeight, zoneWeight := math.Log(float64(len(candidates)+2)), math.Log(float64(len(zones)+2))
	scores := make([]int64, len(candidates))
	for i, candidate := range candidates {
		crowding := float64(pods.onNode[candidate.Node().Name])*nodeWeight + nodeMaxSkew - 1
		if zoneOf[i] != "" {
			crowding += float64(pods.inZone[zoneOf[i]])*zoneWeight + zoneMaxSkew - 1
		}
		scores[i] = int64(math.Round(crowding))
	}
	least, most := slices.Min(scores), slices.Max(scores)
	for i, crowding := range scores {
		scores[i] = weight * (framework.MaxScore * (most + least - crowding) / most)
	}
	return scores
}
