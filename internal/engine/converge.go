package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

// removeStaleObjects deletes the generated Deployments that the plan no longer has.
func (r *Runner) removeStaleObjects(ctx context.Context) error {
	wanted, err := r.generatedNames()
	if err != nil {
		return err
	}
	resource, err := r.env.Client.Resource(ctx, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	if err != nil {
		return err
	}
	if err := r.observer.WatchOwned(resource); err != nil {
		return err
	}
	var list *unstructured.UnstructuredList
	err = kube.Retry(ctx, func() (err error) {
		selector := fmt.Sprintf("%s=%s,%s", labels.Owner, r.env.Fleet.Owner, labels.Generated)
		list, err = r.env.Client.For(resource, r.env.Namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
		return err
	})
	if err != nil {
		return fmt.Errorf("list the Deployments of an earlier up: %w", err)
	}
	s := r.newStep(nil, "surplus", scenario.Step{Name: "surplus"})
	s.group = &observe.Group{}
	for i := range list.Items {
		if !wanted[list.Items[i].GetName()] {
			r.observer.Track(s.group, resource, &list.Items[i], "", s.began)
		}
	}
	if len(s.group.Objects) == 0 {
		return nil
	}
	r.env.Progress.Phase("removing " + words.Plural(len(s.group.Objects), "surplus Deployment"))
	return s.deleteGroup(ctx, scenario.Pace{})
}

func (r *Runner) generatedNames() (map[string]bool, error) {
	names := map[string]bool{}
	for _, spec := range r.plan.Steps {
		action, ok := spec.Action.(*scenario.Apply)
		for index := 0; ok && index < action.Count; index++ {
			objects, err := copyAt(action, spec.Name, index)
			if err != nil {
				return nil, err
			}
			for _, object := range objects {
				names[object.GetName()] = names[object.GetName()] || object.GetKind() == "Deployment"
			}
		}
	}
	return names, nil
}

// removeSurplusNodes deletes the owner's nodes that are not wanted, and their
// pods, which Kubernetes would otherwise go on calling Ready for a minute.
func (s *step) removeSurplusNodes(ctx context.Context, wanted []*corev1.Node) error {
	keep := map[string]bool{}
	for _, node := range wanted {
		keep[node.Name] = true
	}
	var surplus []*observe.Node
	var names []string
	s.observer.Do(func() {
		for _, node := range s.observer.Nodes {
			if node.Mine && !keep[node.Name] {
				surplus, names = append(surplus, node), append(names, node.Name)
			}
		}
	})
	if len(surplus) == 0 {
		return nil
	}
	s.env.Progress.Phase("removing " + words.Plural(len(surplus), "surplus node"))
	if err := s.deleteNodes(ctx, surplus); err != nil {
		return err
	}
	if err := s.awaitNodesGone(ctx, names); err != nil {
		return err
	}
	slices.Sort(names)
	var stranded []*observe.Pod
	s.observer.Do(func() {
		s.observer.EachPod(func(pod *observe.Pod) {
			if _, onSurplus := slices.BinarySearch(names, pod.Node); onSurplus {
				stranded = append(stranded, pod)
			}
		})
	})
	err := each(ctx, len(stranded), func(ctx context.Context, i int) error {
		return s.deletePod(ctx, refTo(stranded[i]), new(int64(0)))
	})
	if err != nil {
		return err
	}
	return s.awaitPodsDown(ctx, stranded, time.Minute)
}
