package clone

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

var one = *resource.NewQuantity(1, resource.DecimalSI)

// plus returns a new list: a sum, with amounts added some number of times.
func plus(sum, amounts corev1.ResourceList, times int) corev1.ResourceList {
	total := corev1.ResourceList{}
	for name, amount := range sum {
		total[name] = amount
	}
	for name, amount := range amounts {
		amount = amount.DeepCopy()
		amount.Mul(int64(times))
		amount.Add(total[name])
		total[name] = amount
	}
	return total
}

// larger returns a new list with the larger of each amount.
func larger(a, b corev1.ResourceList) corev1.ResourceList {
	list := plus(a, nil, 0)
	for name, amount := range b {
		if known, found := list[name]; !found || amount.Cmp(known) > 0 {
			list[name] = amount
		}
	}
	return list
}

// share is the largest part that requests take of any one resource that is offered.
func share(requests, offered corev1.ResourceList) (largest float64) {
	for name, amount := range requests {
		if whole := offered[name]; !whole.IsZero() {
			largest = max(largest, amount.AsApproximateFloat64()/whole.AsApproximateFloat64())
		}
	}
	return largest
}

func fits(requests, offered corev1.ResourceList) bool {
	for name, amount := range requests {
		if amount.Cmp(offered[name]) > 0 {
			return false
		}
	}
	return true
}

// amounts writes a list as a scenario does.
func amounts(list corev1.ResourceList) map[string]string {
	texts := map[string]string{}
	for name, amount := range list {
		texts[string(name)] = amount.String()
	}
	return texts
}
