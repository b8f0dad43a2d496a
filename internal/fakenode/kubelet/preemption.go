package kubelet

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// shortfall is how much of each resource a node lacks for a pod.
type shortfall []request

func (o *Occupancy) lessAfter(lacking shortfall, leaving ...types.UID) (rest shortfall) {
	for _, r := range lacking {
		for _, pod := range leaving {
			r.amount -= o.pods[pod].of(r.name)
		}
		if r.amount > 0 {
			rest = append(rest, r)
		}
	}
	return rest
}

// preempt chooses the pods that a kubelet ends to make room for a critical one: of
// each class of service, only those that all the lower classes cannot stand in for.
func (o *Occupancy) preempt(d *Demand, lacking shortfall) *Refusal {
	byClass := map[corev1.PodQOSClass][]types.UID{}
	for _, pod := range slices.Sorted(maps.Keys(o.pods)) {
		if other := o.pods[pod]; other.priority < d.priority {
			byClass[other.class] = append(byClass[other.class], pod)
		}
	}
	low, middle, high := byClass[corev1.PodQOSBestEffort], byClass[corev1.PodQOSBurstable], byClass[corev1.PodQOSGuaranteed]
	if rest := o.lessAfter(lacking, slices.Concat(low, middle, high)...); len(rest) > 0 {
		return &Refusal{Reason: "UnexpectedAdmissionError", Message: "no set of running pods found to reclaim resources: " + string(rest[0].name)}
	}
	victims := o.closest(high, o.lessAfter(lacking, slices.Concat(low, middle)...))
	victims = append(victims, o.closest(middle, o.lessAfter(lacking, slices.Concat(low, victims)...))...)
	return &Refusal{Victims: append(victims, o.closest(low, o.lessAfter(lacking, victims...))...)}
}

// closest takes, again and again, the smallest of the pods that come nearest to making up what is lacking.
func (o *Occupancy) closest(candidates []types.UID, lacking shortfall) (victims []types.UID) {
	distance := func(d *Demand) (sum float64) {
		for _, r := range lacking {
			left := float64(max(0, r.amount-d.of(r.name))) / float64(r.amount)
			sum += left * left
		}
		return sum
	}
	for len(lacking) > 0 {
		victim := slices.MinFunc(candidates, func(x, y types.UID) int {
			a, b := o.pods[x], o.pods[y]
			return cmp.Or(cmp.Compare(distance(a), distance(b)),
				cmp.Compare(a.of(corev1.ResourceMemory), b.of(corev1.ResourceMemory)), cmp.Compare(a.of(corev1.ResourceCPU), b.of(corev1.ResourceCPU)))
		})
		victims, lacking = append(victims, victim), o.lessAfter(lacking, victim)
		candidates = slices.DeleteFunc(candidates, func(pod types.UID) bool { return pod == victim })
	}
	return victims
}
