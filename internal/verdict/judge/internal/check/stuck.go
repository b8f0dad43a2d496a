package check

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Reference names an object of the cluster.
type Reference struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
	UID             types.UID
}

// stuckExamples is how many objects Stuck lists, and how many pods.
const stuckExamples = 15

// Stuck picks some of a group's objects and pods that a failure names, or that are
// short of their goal with no earlier step having expected that. all counts them.
func Stuck(group *world.Group, failure *outcome.Failure) (examples []Reference, all int) {
	named := map[string]bool{}
	for _, cause := range failure.Causes {
		for _, name := range cause.Examples {
			named[path.Base(name)] = true
		}
	}
	var objects, pods []Reference
	for _, object := range group.Objects() {
		fellShort := slices.ContainsFunc(failure.Short, func(s result.Shortfall) bool {
			return s.Workload == object.String() || s.Workload == path.Join(object.Kind, object.Namespace, object.Name)
		})
		named[object.Name] = named[object.Name] || fellShort
		unfinished := object.DeleteRequested || !object.Passive && !object.Accepted && object.State != object.Goal
		if !object.Gone && object.Kind != "Pod" && (named[object.Name] || unfinished) {
			objects = append(objects, Reference{object.Resource.GroupVersion().WithKind(object.Kind), object.Namespace, object.Name, object.UID})
		}
	}
	group.EachPod(func(pod *world.Pod, workload *world.Object) {
		unfinished := workload.DeleteRequested || !workload.Accepted && !pod.IsReady && pod.Phase != corev1.PodSucceeded
		if pod.Gone == world.Never && (named[pod.Name] || unfinished) {
			pods = append(pods, Reference{corev1.SchemeGroupVersion.WithKind("Pod"), pod.Namespace, pod.Name, pod.UID})
		}
	})
	rank := map[bool]int{true: 0, false: 1}
	for _, list := range [][]Reference{objects, pods} {
		slices.SortFunc(list, func(a, b Reference) int {
			return cmp.Or(rank[named[a.Name]]-rank[named[b.Name]], cmp.Compare(a.Name, b.Name), cmp.Compare(a.Namespace, b.Namespace))
		})
		examples, all = append(examples, list[:min(len(list), stuckExamples)]...), all+len(list)
	}
	return examples, all
}
