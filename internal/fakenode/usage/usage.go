// Package usage works out what fake pods use, for the resource metrics API, and
// what an autoscaler makes of it. It needs no cluster.
package usage

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/metrics/pkg/apis/metrics"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// APIService registers the resource metrics API.
const APIService = "v1beta1.metrics.k8s.io"

// Annotations names, for each resource, the annotation that says how much a pod uses.
var Annotations = map[corev1.ResourceName]string{corev1.ResourceCPU: names.CPUUsage, corev1.ResourceMemory: names.MemoryUsage}

// KWOKAnnotations are KWOK's own, which give way to Annotations. As there, the amount is for each regular container.
var KWOKAnnotations = map[corev1.ResourceName]string{corev1.ResourceCPU: "kwok.x-k8s.io/usage-cpu", corev1.ResourceMemory: "kwok.x-k8s.io/usage-memory"}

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
		for i, parts := range amounts(name, pods, loads, lineage) {
			var amount int64
			for c, part := range parts {
				sample.Pods[i].Containers[c].Usage[name] = quantity(name, part)
				amount += part
			}
			node := sample.Nodes[pods[i].Spec.NodeName]
			node[name] = quantity(name, kubelet.Amount(name, node[name])+amount)
		}
	}
	return sample
}

// Idle is what a node without pods uses.
func Idle() corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceCPU: quantity(corev1.ResourceCPU, 0), corev1.ResourceMemory: quantity(corev1.ResourceMemory, 0)}
}

// amounts says, by index, how much of one resource each running container uses, in the pods that are known to use any.
func amounts(name corev1.ResourceName, pods []*corev1.Pod, loads Loads, lineage func(*corev1.Pod) []types.UID) map[int][]int64 {
	used, sharers, loadOf := map[int][]int64{}, map[*Load][]int{}, loads.finder(name, lineage)
	for i, pod := range pods {
		if load := loadOf(pod); load != nil {
			used[i] = make([]int64, len(running(&pod.Spec)))
			if pod.DeletionTimestamp == nil && kubelet.PodReady(pod) {
				sharers[load] = append(sharers[load], i)
			}
		} else if total, given := annotated(pod, name, Annotations); given {
			used[i] = split(total, weights(name, &pod.Spec))
		} else if each, given := annotated(pod, name, KWOKAnnotations); given {
			sidecars := make([]int64, len(running(&pod.Spec))-len(pod.Spec.Containers))
			used[i] = append(sidecars, slices.Repeat([]int64{each}, len(pod.Spec.Containers))...)
		}
	}
	for load, indexes := range sharers {
		for i, part := range split(kubelet.Amount(name, load.Total), make([]int64, len(indexes))) {
			used[indexes[i]] = split(part, weights(name, &pods[indexes[i]].Spec))
		}
	}
	return used
}

func annotated(pod *corev1.Pod, name corev1.ResourceName, keys map[corev1.ResourceName]string) (amount int64, given bool) {
	text, given := pod.Annotations[keys[name]]
	if !given {
		return 0, false
	}
	own, err := input.Quantity(text)
	if err != nil || !Possible(name, own) {
		return 0, false
	}
	return kubelet.Amount(name, own), true
}

// running lists the containers of a pod that has started, sidecars included.
func running(spec *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return !kubelet.IsSidecar(&c) })
	return append(sidecars, spec.Containers...)
}

func weights(name corev1.ResourceName, spec *corev1.PodSpec) (requests []int64) {
	for _, container := range running(spec) {
		requests = append(requests, kubelet.Amount(name, container.Resources.Requests[name]))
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

func quantity(name corev1.ResourceName, units int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(units, resource.DecimalSI)
	}
	return *resource.NewQuantity(units, resource.BinarySI)
}

// Load is a total of one resource that some Ready pods share.
type Load struct {
	Resource corev1.ResourceName `json:"resource"`
	Total    resource.Quantity   `json:"total"`
	// Objects are the target's. The pods are those below them, unless there is a Selector.
	Objects  []types.UID       `json:"objects"`
	Selector map[string]string `json:"selector,omitempty"`
	// Namespaces, if any, bound the Selector.
	Namespaces []string `json:"namespaces,omitempty"`
}

// Loads are oldest first. A pod has the latest that covers it.
type Loads []Load

// ConfigMap is the name under which a run keeps its loads. They are kept apart
// from the workloads because a change to those would roll their pods.
const ConfigMap = "scalesim-load"

const loadsKey = "loads"

// Read decodes a ConfigMap's loads. One that has been spoilt has none.
func Read(from *corev1.ConfigMap) (loads Loads) {
	if json.Unmarshal([]byte(from.Data[loadsKey]), &loads) != nil {
		return nil
	}
	return loads
}

// Data is what Read reads.
func (l Loads) Data() map[string]string {
	encoded, _ := json.Marshal(l) // Plain data cannot fail to encode.
	return map[string]string{loadsKey: string(encoded)}
}

// With adds a load, and drops what it replaces and the objects that no longer exist.
func (l Loads) With(load Load, exists func(types.UID) bool) (loads Loads) {
	replaced := map[types.UID]bool{}
	for _, uid := range load.Objects {
		replaced[uid] = true
	}
	for _, earlier := range l {
		earlier.Objects = slices.DeleteFunc(slices.Clone(earlier.Objects), func(uid types.UID) bool {
			return !exists(uid) || replaced[uid] && earlier.Resource == load.Resource
		})
		if len(earlier.Objects) > 0 {
			loads = append(loads, earlier)
		}
	}
	return append(loads, load)
}

// finder returns what finds a pod's load of one resource, or nil.
func (l Loads) finder(name corev1.ResourceName, lineage func(*corev1.Pod) []types.UID) func(*corev1.Pod) *Load {
	byObject, selecting := map[types.UID]int{}, []int{}
	for i, load := range l {
		switch {
		case load.Resource != name:
		case len(load.Selector) > 0:
			selecting = append(selecting, i)
		default:
			for _, uid := range load.Objects {
				byObject[uid] = i
			}
		}
	}
	return func(pod *corev1.Pod) *Load {
		latest := -1
		for _, i := range selecting {
			inScope := len(l[i].Namespaces) == 0 || slices.Contains(l[i].Namespaces, pod.Namespace)
			if inScope && labels.ValidatedSetSelector(l[i].Selector).Matches(labels.Set(pod.Labels)) {
				latest = i
			}
		}
		if len(byObject) > 0 {
			for _, uid := range lineage(pod) {
				if i, loaded := byObject[uid]; loaded {
					latest = max(latest, i)
				}
			}
		}
		if latest < 0 {
			return nil
		}
		return &l[latest]
	}
}
