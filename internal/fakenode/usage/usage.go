// Package usage works out what fake pods use, for the resource metrics API, and
// what an autoscaler makes of it. It needs no cluster.
package usage

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// APIService registers the resource metrics API.
const APIService = "v1beta1.metrics.k8s.io"

// Annotations names, for each resource, the annotation that says how much a pod uses.
var Annotations = map[corev1.ResourceName]string{corev1.ResourceCPU: names.CPUUsage, corev1.ResourceMemory: names.MemoryUsage}

// Sample is what the running pods use at one moment.
type Sample struct {
	// Pods is sorted by namespace and name. Their timestamps are not set.
	Pods []metrics.PodMetrics
	// Nodes sums them by node.
	Nodes map[string]corev1.ResourceList
}

// Measure shares out the loads. lineage gives the UIDs of a pod and of all that is above it.
//
// A resource of which nothing was said is left out, not zero: an autoscaler then
// finds no metric, where a zero would have it scale down.
func Measure(pods []*corev1.Pod, loads Loads, lineage func(*corev1.Pod) []types.UID) Sample {
	pods = slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodRunning })
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	sample := Sample{Pods: make([]metrics.PodMetrics, len(pods)), Nodes: map[string]corev1.ResourceList{}}
	for i, pod := range pods {
		sample.Pods[i].ObjectMeta = metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels}
		for _, container := range running(&pod.Spec) {
			sample.Pods[i].Containers = append(sample.Pods[i].Containers, metrics.ContainerMetrics{Name: container.Name, Usage: corev1.ResourceList{}})
		}
		sample.Nodes[pod.Spec.NodeName] = Idle()
	}
	for name := range Annotations {
		for i, amount := range amounts(name, pods, loads, lineage) {
			for c, part := range split(amount, weights(name, &pods[i].Spec)) {
				sample.Pods[i].Containers[c].Usage[name] = quantity(name, part)
			}
			node := sample.Nodes[pods[i].Spec.NodeName]
			node[name] = quantity(name, units(name, node[name])+amount)
		}
	}
	return sample
}

// Idle is what a node without pods uses.
func Idle() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: quantity(corev1.ResourceCPU, 0), corev1.ResourceMemory: quantity(corev1.ResourceMemory, 0)}
}

// amounts says, by index, how much of one resource each pod uses that is known to use any.
func amounts(name corev1.ResourceName, pods []*corev1.Pod, loads Loads, lineage func(*corev1.Pod) []types.UID) map[int]int64 {
	used, sharers, loadOf := map[int]int64{}, map[*Load][]int{}, loads.finder(name, lineage)
	for i, pod := range pods {
		if load := loadOf(pod); load != nil {
			used[i] = 0
			if isReady(pod) {
				sharers[load] = append(sharers[load], i)
			}
		} else if text, given := pod.Annotations[Annotations[name]]; given {
			if own, err := input.Quantity(text); err == nil && Possible(name, own) {
				used[i] = units(name, own)
			}
		}
	}
	for load, indexes := range sharers {
		for i, part := range split(units(name, load.Total), make([]int64, len(indexes))) {
			used[indexes[i]] = part
		}
	}
	return used
}

func isReady(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// running lists the containers of a pod that has started, sidecars included.
func running(spec *corev1.PodSpec) []corev1.Container {
	return append(slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool {
		return c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways
	}), spec.Containers...)
}

func weights(name corev1.ResourceName, spec *corev1.PodSpec) (requests []int64) {
	for _, container := range running(spec) {
		requests = append(requests, units(name, container.Resources.Requests[name]))
	}
	return requests
}

// split divides a total in proportion to weights, or evenly if all are zero. The
// parts add up exactly, since an autoscaler rounds up and a single unit can add a pod.
func split(total int64, weights []int64) []int64 {
	var sum, passed float64
	for _, weight := range weights {
		sum += float64(weight)
	}
	parts, given := make([]int64, len(weights)), int64(0)
	for i, weight := range weights {
		passed += float64(weight)
		due := int64(float64(total) * float64(i+1) / float64(len(weights)))
		if sum > 0 {
			due = int64(float64(total) * passed / sum)
		}
		if i == len(weights)-1 || due > total {
			due = total
		}
		parts[i], given = due-given, due
	}
	return parts
}

// Most is the largest amount of each resource. Beyond it, an autoscaler's sums of thousandths overflow.
var Most = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10M"), corev1.ResourceMemory: resource.MustParse("64Ti")}

// Possible reports whether an amount can be used.
func Possible(name corev1.ResourceName, amount resource.Quantity) bool {
	return amount.Sign() >= 0 && amount.Cmp(Most[name]) <= 0
}

// units are thousandths of a CPU, and bytes.
func units(name corev1.ResourceName, amount resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

func quantity(name corev1.ResourceName, units int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(units, resource.DecimalSI)
	}
	return *resource.NewQuantity(units, resource.BinarySI)
}
