package usage

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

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
