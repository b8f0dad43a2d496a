package verb

import (
	"context"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// nodeSet is the nodes that a step has picked, and what the verbs on nodes do with them.
type nodeSet struct {
	step  *engine.Step
	nodes []*world.Node
	// names is sorted.
	names []string
	// hit holds the run's pods that were found on them.
	hit map[*world.Pod]bool
}

func newNodeSet(s *engine.Step, nodes []*world.Node) *nodeSet {
	set := &nodeSet{step: s, nodes: nodes, hit: map[*world.Pod]bool{}}
	for _, node := range nodes {
		set.names = append(set.names, node.Name)
	}
	slices.Sort(set.names)
	return set
}

func (n *nodeSet) has(name string) bool {
	_, found := slices.BinarySearch(n.names, name)
	return found
}

// each makes a request about every node.
func (n *nodeSet) each(ctx context.Context, request func(context.Context, *world.Node) error) error {
	return engine.Each(ctx, len(n.nodes), func(ctx context.Context, i int) error {
		return engine.Blame(ctx, "node "+n.nodes[i].Name, request(ctx, n.nodes[i]))
	})
}

// await waits until each node has been as wanted, or gone.
func (n *nodeSet) await(ctx context.Context, wanted string, is func(*world.Node) bool) error {
	return n.step.Await(ctx, func(w *world.World) judge.Wait {
		return judge.Nodes(w, n.names, wanted, n.patience(), func(node *world.Node) bool { return node == nil || is(node) })
	})
}

func (n *nodeSet) patience() time.Duration {
	return judge.DefaultPatience + n.step.Cluster.NodeGracePeriod
}

// strike lists the run's pods that are on the nodes now, and counts them as hit.
// Pods can arrive until the cluster knows of a fault, so it is asked again then.
func (n *nodeSet) strike(spares func(*world.Pod) bool) (pods []*world.Pod) {
	n.step.View(func(w *world.World) {
		w.All.EachPod(func(pod *world.Pod, workload *world.Object) {
			if pod.Live() && n.has(pod.Node) && (spares == nil || !spares(pod)) {
				pods = append(pods, pod)
				if !pod.Deleting && !workload.Dismissed {
					n.hit[pod] = true
				}
			}
		})
		n.step.Hit(w, pods)
	})
	return pods
}

func (n *nodeSet) disruption(inject, detect func(context.Context) error) *engine.Disruption {
	return &engine.Disruption{Victims: n.names, Inject: inject, Detect: detect, PodsHit: func() int { return len(n.hit) }}
}

func (n *nodeSet) awaitPodsDown(ctx context.Context) error {
	return awaitPodsDown(ctx, n.step, n.strike(nil), n.patience())
}

func (n *nodeSet) isGone(node *world.Node) (gone bool) {
	n.step.View(func(w *world.World) { gone = w.Nodes[node.Name] != node })
	return gone
}

func (n *nodeSet) setFaulted(faulted bool) {
	n.step.View(func(w *world.World) { w.SetFaulted(n.nodes, faulted) })
}

func notFaulted(node *world.Node) bool { return !node.Faulted }
func anyNode(*world.Node) bool         { return true }
