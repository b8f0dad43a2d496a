// Package spread scores nodes as the scheduler's default topology spreading
// does, from running counts. Upstream matches a selector against every pod in
// the cluster for each pod that it places, which is most of its cost at scale.
package spread

import (
	"math"
	"slices"
	"unique"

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
	zoneOf  map[*corev1.Node]zone
}

// zone is a zone's name. Keys are pointers throughout: to hash names and look up labels took an eighth of the scheduler's time.
type zone = unique.Handle[string]

var noZone = unique.Make("")

// spread is one controller's pods, by node and by zone.
type spread struct {
	onNode map[*corev1.Node]int
	inZone map[zone]int
}

// countedNode is what a node added to the counts, so that it can be taken out again.
type countedNode struct {
	generation  int64
	node        *corev1.Node
	zone        zone
	controllers []types.UID
}

// Update brings the counts up to date with all the nodes of a scheduler's snapshot.
// No two states of any nodes share a generation, so only changed nodes are read.
func (t *Tally) Update(nodes []framework.NodeInfo) {
	if t.spreads == nil {
		t.spreads, t.zoneOf = map[types.UID]spread{}, map[*corev1.Node]zone{}
	}
	t.counted = append(t.counted, make([]countedNode, max(0, len(nodes)-len(t.counted)))...)
	// All go out before any comes in, since a node may have moved in the list.
	var changed []int
	for i := range t.counted {
		if i >= len(nodes) || t.counted[i].generation != nodes[i].GetGeneration() {
			t.add(t.counted[i], -1)
			delete(t.zoneOf, t.counted[i].node)
			changed = append(changed, i)
		}
	}
	t.counted = slices.Delete(t.counted, len(nodes), len(t.counted))
	for _, i := range changed {
		if i < len(nodes) {
			t.counted[i] = count(nodes[i])
			t.add(t.counted[i], 1)
			t.zoneOf[t.counted[i].node] = t.counted[i].zone
		}
	}
}

func count(info framework.NodeInfo) countedNode {
	node := countedNode{generation: info.GetGeneration(), node: info.Node(), zone: unique.Make(info.Node().Labels[corev1.LabelTopologyZone])}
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
			pods = spread{map[*corev1.Node]int{}, map[zone]int{}}
			t.spreads[controller] = pods
		}
		addTo(pods.onNode, node.node, n)
		addTo(pods.inZone, node.zone, n)
		if len(pods.onNode) == 0 {
			delete(t.spreads, controller)
		}
	}
}

func addTo[K comparable](counts map[K]int, key K, n int) {
	counts[key] += n
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// Scores rates the candidates for one more pod of a controller, in their order.
// The scores are weighted, ready to be added to the scheduler's totals.
func (t *Tally) Scores(controller types.UID, candidates []framework.NodeInfo) []int64 {
	pods, zoneOf, zones := t.spreads[controller], make([]zone, len(candidates)), map[zone]bool{}
	for i, candidate := range candidates {
		zoneOf[i] = t.zoneOf[candidate.Node()]
		zones[zoneOf[i]] = true
	}
	nodeWeight, zoneWeight := math.Log(float64(len(candidates)+2)), math.Log(float64(len(zones)+2))
	scores := make([]int64, len(candidates))
	for i, candidate := range candidates {
		crowding := float64(pods.onNode[candidate.Node()])*nodeWeight + nodeMaxSkew - 1
		if zoneOf[i] != noZone {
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
