package verb

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Converge is how `up` removes what an earlier up made and this one lacks. No scenario has it.
type Converge struct {
	// Deployments names the generated Deployments to keep, and Pools the nodes.
	Deployments map[string]bool
	Pools       []plan.Pool
}

// Do implements engine.Action.
func (a *Converge) Do(ctx context.Context, s *engine.Step) error {
	if err := a.removeDeployments(ctx, s); err != nil {
		return err
	}
	return a.removeNodes(ctx, s)
}

func (a *Converge) removeDeployments(ctx context.Context, s *engine.Step) error {
	c := s.Cluster
	resource, err := c.Client.Resource(ctx, appsv1.SchemeGroupVersion.WithKind("Deployment"))
	if err != nil {
		return err
	}
	list, err := kube.List(ctx, c.Client.For(resource, c.Namespace).List, metav1.ListOptions{LabelSelector: fmt.Sprintf("%s=%s,%s", names.Owner, c.Fleet.Owner, names.Generated)})
	if err != nil {
		return fmt.Errorf("list the Deployments of an earlier up: %w", err)
	}
	surplus := slices.DeleteFunc(list.Items, func(item unstructured.Unstructured) bool { return a.Deployments[item.GetName()] })
	if len(surplus) == 0 {
		return nil
	}
	if err := c.Prepare(ctx, []input.Object{{Unstructured: &surplus[0]}}, 0); err != nil {
		return err
	}
	s.Append(timeline.Creating{})
	for i := range surplus {
		tracking(s)(resource, &surplus[i], timeline.Created{Requested: s.Now()})
	}
	s.Progress.Phase("removing " + text.Plural(len(surplus), "surplus Deployment"))
	return (&Delete{Target: s.Spec.Name}).Do(ctx, s)
}

// removeNodes also deletes their pods, which Kubernetes would otherwise go on calling Ready for a minute.
func (a *Converge) removeNodes(ctx context.Context, s *engine.Step) error {
	keep := map[string]bool{}
	for _, pool := range a.Pools {
		for i := range pool.Count {
			keep[s.Cluster.Fleet.Name(pool, i)] = true
		}
	}
	// A node of the input belongs to no pool.
	surplus := slices.DeleteFunc(ask(s, judge.View.Nodes), func(node judge.Node) bool { return node.Labels[names.Pool] == "" || keep[node.Name] })
	if len(surplus) == 0 {
		return nil
	}
	s.Progress.Phase("removing " + text.Plural(len(surplus), "surplus node"))
	set := newNodeSet(s, timeline.NodesDeleted, surplus, nil)
	if err := set.delete(ctx); err != nil {
		return err
	}
	if err := set.awaitChange(ctx); err != nil {
		return err
	}
	stranded := ask(s, func(v judge.View) []judge.Pod { return v.PodsOn(set.names, true) })
	err := cluster.Each(ctx, len(stranded), func(ctx context.Context, i int) error { return s.Cluster.DeletePod(ctx, stranded[i], new(int64(0))) })
	if err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitPodsDown{Pods: uidsOf(stranded)})
}
