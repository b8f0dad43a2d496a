package verb

import (
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// nodeSet is the nodes that a step has picked, and what the verbs on nodes do with them.
type nodeSet struct {
	step   *engine.Step
	change timeline.NodeChange
	nodes  []judge.Node
	// names is sorted.
	names []string
}

// newNodeSet tells the timeline of the change that the step is about to make, and starts its fault if it is one.
func newNodeSet(s *engine.Step, change timeline.NodeChange, nodes []judge.Node, domains []string) *nodeSet {
	set := &nodeSet{step: s, change: change, nodes: nodes}
	for _, node := range nodes {
		set.names = append(set.names, node.Name)
	}
	slices.Sort(set.names)
	events := []timeline.Event{timeline.NodesPicked{Nodes: set.names, Domains: domains}}
	if s.Spec.Traits.Has(plan.Fault) {
		events = append(events, timeline.FaultStarted{Victims: set.names, Restores: change == timeline.NodesHealed})
	}
	s.Append(append(events, timeline.NodesChanged{Change: change})...)
	return set
}

// each makes a request about every node.
func (n *nodeSet) each(ctx context.Context, request func(context.Context, judge.Node) error) error {
	return cluster.Each(ctx, len(n.nodes), func(ctx context.Context, i int) error {
		return cluster.Blame(ctx, "node "+n.nodes[i].Name, request(ctx, n.nodes[i]))
	})
}

// awaitChange waits until the cluster has shown the change of each node.
func (n *nodeSet) awaitChange(ctx context.Context) error {
	return n.step.Await(ctx, timeline.AwaitNodes{Nodes: n.names, Change: n.change})
}

// hitPods lists the run's pods that are on the nodes now, and counts them as hit.
// Pods can arrive until the cluster knows of a fault, so it is asked again then.
func (n *nodeSet) hitPods(sparesDaemons bool) (pods []judge.Pod) {
	n.step.Ask(func(v judge.View) {
		pods = slices.DeleteFunc(v.PodsOn(n.names, false), func(pod judge.Pod) bool { return sparesDaemons && pod.Daemon })
		n.step.Append(timeline.PodsHit{Pods: uidsOf(pods)})
	})
	return pods
}

// detect waits until the cluster shows the nodes, and the pods on them, to be down.
func (n *nodeSet) detect(ctx context.Context) error {
	if err := n.awaitChange(ctx); err != nil {
		return err
	}
	return n.step.Await(ctx, timeline.AwaitPodsDown{Pods: uidsOf(n.hitPods(false))})
}

func notFaulted(node judge.Node) bool { return !node.Faulted }
func anyNode(judge.Node) bool         { return true }
