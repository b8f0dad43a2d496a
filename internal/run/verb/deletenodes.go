package verb

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type deleteNodes struct{ nodeChoice }

func readDeleteNodes(d *scenario.Draft, keys *nodeFaultKeys) engine.Action {
	return &deleteNodes{readNodeChoice(d, keys)}
}

// Do implements engine.Action.
func (a *deleteNodes) Do(ctx context.Context, s *engine.Step) error {
	set, err := a.pick(s, timeline.NodesDeleted, anyNode)
	if err != nil {
		return err
	}
	set.hitPods(false)
	return disrupt(ctx, s, set.delete, set.detect)
}

// delete deletes the nodes. Their leases go with them.
func (n *nodeSet) delete(ctx context.Context) error {
	return n.each(ctx, func(ctx context.Context, node judge.Node) error {
		return cluster.DeleteOnce(ctx, node.UID, func(options metav1.DeleteOptions) error {
			return n.step.Cluster.Client.Typed.CoreV1().Nodes().Delete(ctx, node.Name, options)
		})
	})
}

// DeleteNodesBeyond is deleteNodes for `up`: it picks the nodes of pools that these pools lack, and is no fault.
type DeleteNodesBeyond []plan.Pool

// Do also deletes their pods, which Kubernetes would otherwise go on calling Ready for a minute.
func (pools DeleteNodesBeyond) Do(ctx context.Context, s *engine.Step) error {
	keep := map[string]bool{}
	for _, pool := range pools {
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
