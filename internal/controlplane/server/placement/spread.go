package placement

import (
	"hash/maphash"
	"math"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/helper"
	"k8s.io/utils/lru"
)

// Upstream's default constraints.
const (
	nodeMaxSkew = 3
	zoneMaxSkew = 5
)

// recentSelectors is how many workloads may grow at once without being counted anew.
const recentSelectors = 256

// spreader scores nodes as the default topology spreading does, from running counts. Upstream
// matches a selector against every pod in the cluster for each pod that it places.
type spreader struct {
	selectorOf func(*corev1.Pod) labels.Selector
	// counts maps a namespace and selector to a []count, in the order of the nodes.
	counts *lru.Cache
}

// count is the number of matching pods on a node, as of one generation.
type count struct {
	generation int64
	pods       int
}

func newSpreader(factory informers.SharedInformerFactory) *spreader {
	core, apps := factory.Core().V1(), factory.Apps().V1()
	services, controllers, replicaSets, statefulSets := core.Services().Lister(), core.ReplicationControllers().Lister(), apps.ReplicaSets().Lister(), apps.StatefulSets().Lister()
	return &spreader{counts: lru.New(recentSelectors), selectorOf: func(pod *corev1.Pod) labels.Selector {
		return helper.DefaultSelector(pod, services, controllers, replicaSets, statefulSets)
	}}
}

// scores rates the candidates in their order, and is empty for a pod that is not spread.
func (s *spreader) scores(pod *corev1.Pod, all []node, candidates []*node) []int64 {
	selector := s.selectorOf(pod)
	if selector.Empty() {
		return nil
	}
	counts, inZone := s.count(pod.Namespace, selector, all), map[unique.Handle[string]]int{}
	for _, candidate := range candidates {
		inZone[candidate.zone] = 0
	}
	nodeWeight, zoneWeight := math.Log(float64(len(candidates)+2)), math.Log(float64(len(inZone)+2))
	affinity := nodeaffinity.GetRequiredNodeAffinity(pod)
	for i := range counts {
		if counts[i].pods == 0 {
			continue
		}
		if allowed, _ := affinity.Match(all[i].info.Node()); allowed { // upstream too ignores the error
			inZone[all[i].zone] += counts[i].pods
		}
	}
	scores := make([]int64, len(candidates))
	for i, candidate := range candidates {
		var crowding float64
		if candidate.hasHostname {
			crowding += float64(counts[candidate.index].pods)*nodeWeight + (nodeMaxSkew - 1)
		}
		if candidate.hasZone {
			crowding += float64(inZone[candidate.zone])*zoneWeight + (zoneMaxSkew - 1)
		}
		scores[i] = int64(math.Round(crowding))
	}
	least, most := slices.Min(scores), slices.Max(scores)
	if most == 0 {
		return nil
	}
	for i, crowding := range scores {
		scores[i] = fwk.MaxScore * (most + least - crowding) / most
	}
	return scores
}

// count reads only the nodes that have changed since the selector was last used.
func (s *spreader) count(namespace string, selector labels.Selector, all []node) []count {
	key := [2]string{namespace, selector.String()}
	cached, _ := s.counts.Get(key)
	counts, _ := cached.([]count)
	if len(counts) != len(all) {
		counts = make([]count, len(all))
		s.counts.Add(key, counts)
	}
	required := requiredLabels(selector)
	for i := range all {
		if counts[i].generation == all[i].generation {
			continue
		}
		counts[i] = count{generation: all[i].generation}
		if !all[i].podLabels.mayHave(&required) {
			continue
		}
		for _, info := range all[i].info.GetPods() {
			if pod := info.GetPod(); pod.DeletionTimestamp == nil && pod.Namespace == namespace && selector.Matches(labels.Set(pod.Labels)) {
				counts[i].pods++
			}
		}
	}
	return counts
}

// labelFilter is a Bloom filter of labels. Without it, each new workload would be matched against every pod in the cluster.
type labelFilter [16]uint64

func (f *labelFilter) add(key, value string) {
	bit := maphash.Comparable(seed, [2]string{key, value}) % uint64(64*len(f))
	f[bit/64] |= 1 << (bit % 64)
}

func (f *labelFilter) mayHave(all *labelFilter) bool {
	for i, bits := range all {
		if f[i]&bits != bits {
			return false
		}
	}
	return true
}

func requiredLabels(selector labels.Selector) (required labelFilter) {
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if value, exact := selector.RequiresExactMatch(r.Key()); exact {
			required.add(r.Key(), value)
		}
	}
	return required
}
