package clone

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// In a tight cluster, a wave ends where pods become smaller than sizeStep of
	// its first, down to smallPod of a node.
	sizeStep = 0.8
	smallPod = 1.0 / 32
	// maxFileObjects keeps a file well within what a scenario may read.
	maxFileObjects = 4000
)

// rank says how early a workload needs its place.
type rank struct {
	*workload
	priority int32
	// choice is 0 for pods that are tied to certain nodes, and 1 for the rest.
	choice int
	size   float64
}

// waves orders the workloads for a scheduler that takes pods as they come: those
// with the least choice first. Where room is tight, higher priorities go before
// that, so that nothing is preempted, and larger pods before smaller ones.
func (t *translation) waves(workloads []*workload) (waves [][]*workload) {
	var offered, largestNode, requested corev1.ResourceList
	for _, p := range t.pools {
		if p.Labels[cordonLabel] != cordonedEmpty {
			offered, largestNode = plus(offered, p.offered, p.Count), larger(largestNode, p.offered)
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

// zones lists the nodes' zones, the one with the most pods first, or else with the most nodes.
func (t *translation) zones() []string {
	nodes, pods := map[string]int{}, map[string]int{}
	for _, node := range t.nodes {
		nodes[node.Labels[corev1.LabelTopologyZone]]++
	}
	for _, p := range t.pods {
		if node := t.nodes[key{name: p.node}]; node != nil {
			pods[node.Labels[corev1.LabelTopologyZone]]++
		}
	}
	// The names go into an expression and a command, and an export may hold any text.
	maps.DeleteFunc(nodes, func(zone string, _ int) bool { return zone == "" || len(validation.IsValidLabelValue(zone)) > 0 })
	return slices.SortedFunc(maps.Keys(nodes), func(a, b string) int { return cmp.Or(pods[b]-pods[a], nodes[b]-nodes[a], cmp.Compare(a, b)) })
}

// keepToZones adds the rules without which the copy's pods would be in other zones than the source's.
func (t *translation) keepToZones() {
	all := len(t.zones())
	zoneless := slices.ContainsFunc(t.pools, func(p *pool) bool { return p.Labels[zonelessLabel] != "" })
	for _, w := range t.workloads {
		spec := &w.template.Spec
		// These may not outlive the loss of a pod, so their verdict turns on whether the lost zone held one.
		fragile := w.kind == podKind || w.kind == statefulSetKind || w.kind == jobKind
		if held := t.zonesOf(w); fragile && len(held) > 0 && len(held) < all {
			preferred := &nodeAffinityOf(spec).PreferredDuringSchedulingIgnoredDuringExecution
			*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: 100, Preference: nodesWith(corev1.LabelTopologyZone, held...).NodeSelectorTerms[0]})
		}
		// A spread passes over nodes that lack its label, but every fake node has a zone.
		if zoneless && slices.ContainsFunc(spec.TopologySpreadConstraints, needsZone) {
			required := cmp.Or(requiredNodes(spec), &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}})
			for i := range required.NodeSelectorTerms {
				term := &required.NodeSelectorTerms[i]
				term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: zonelessLabel, Operator: corev1.NodeSelectorOpDoesNotExist})
			}
			nodeAffinityOf(spec).RequiredDuringSchedulingIgnoredDuringExecution = required
		}
	}
}

func needsZone(spread corev1.TopologySpreadConstraint) bool {
	return spread.TopologyKey == corev1.LabelTopologyZone && spread.WhenUnsatisfiable == corev1.DoNotSchedule
}

// zonesOf lists the zones in which a workload's pods ran.
func (t *translation) zonesOf(w *workload) []string {
	zones := map[string]bool{}
	for _, p := range w.pods {
		if node := t.nodes[key{name: p.node}]; node != nil {
			zones[node.Labels[corev1.LabelTopologyZone]] = true
		}
	}
	delete(zones, "")
	return slices.Sorted(maps.Keys(zones))
}

// nodeAffinityOf gives a spec a node affinity if it has none.
func nodeAffinityOf(spec *corev1.PodSpec) *corev1.NodeAffinity {
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = cmp.Or(spec.Affinity.NodeAffinity, &corev1.NodeAffinity{})
	return spec.Affinity.NodeAffinity
}
