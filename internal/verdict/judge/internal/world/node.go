package world

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Node is what scalesim keeps of a fake node.
type Node struct {
	timeline.NodeSeen
	// Mine says that it has this run's owner label.
	Mine bool
	// Provisioned says that somebody else created it, and Starting that it has not been usable yet.
	Provisioned, Starting bool
	// Faulted says that a step has taken it down or is deleting it, so that this is no flap.
	Faulted bool
	// FailedBy and CordonedBy name the steps that an undoing step may have as its target.
	FailedBy, CordonedBy []string
	// Drained says that a step has evicted its pods, or is doing so, and that it is still cordoned.
	Drained bool
	// Hit has the workload of each of the run's pods that was on it when it was failed.
	Hit []*Object

	// Changed is when it last came, went or changed in more than a heartbeat.
	Changed time.Duration

	appeared time.Duration
}

// countNode adds a node's share to the world's counts, or takes it away.
func (w *World) countNode(node *Node, sign int) {
	if node != nil && node.Mine && node.Ready {
		w.NodesReady += sign
	}
	if node != nil && node.Mine {
		w.nodesMine += sign
	}
	if node != nil && node.Faulted {
		w.nodesDown += sign
	}
}

// HasNewNode reports whether a node came so lately that the scheduler may not have tried its refused pods again.
func (w *World) HasNewNode() bool { return w.LastNode != Never && w.Now-w.LastNode < SchedulerBackoff }

// Outage reports whether nodes are down, where pods can neither run nor stop.
func (w *World) Outage() bool { return w.nodesDown > 0 }

// SetFaulted is for a step that is about to take nodes down, or to bring them back.
func (w *World) SetFaulted(nodes []*Node, faulted bool) {
	if faulted && !w.Outage() {
		for _, object := range w.All.Workloads() {
			object.BeforeOutage = object.Standing()
		}
	}
	for _, node := range nodes {
		if w.Nodes[node.Name] == node {
			w.countNode(node, -1)
			node.Faulted = faulted
			w.countNode(node, 1)
		}
	}
	for _, pod := range w.pods {
		if lost := w.isLost(pod.Node); pod.Gone == Never && lost != pod.Lost {
			before, when := pod.Counts(), Arrival{At: w.Now}
			pod.report(pod.ReportsReady, lost, w.Now)
			pod.Picked = pod.Picked && lost
			pod.stamp(before, when)
			w.countPod(pod, before, when)
		}
	}
	w.notify()
}

func (w *World) isLost(name string) bool {
	node := cmp.Or(w.Nodes[name], w.formerNodes[name])
	return node != nil && node.Faulted
}

// NodeLabels are those of a node that a pod is or was on, even if it has been deleted since.
func (w *World) NodeLabels(name string) map[string]string {
	if node := cmp.Or(w.Nodes[name], w.formerNodes[name]); node != nil {
		return node.Labels
	}
	return nil
}

// maxNamed bounds the lists of flapped and vanished nodes over a long run.
const maxNamed = 10000

func (w *World) updateNode(source timeline.NodeSeen, when Arrival) {
	node := w.Nodes[source.Name]
	w.countNode(node, -1)
	if node == nil || node.UID != source.UID {
		node = &Node{Starting: true, appeared: when.At}
		w.Nodes[source.Name] = node
	}
	before := *node
	node.NodeSeen, node.Mine = source, source.Labels[names.Owner] == w.Owner
	node.Provisioned = source.Labels[names.Provisioned] != ""
	node.Starting = node.Starting && node.Provisioned && !node.Usable
	w.countNode(node, 1)
	w.noteNodeCount(when.At)
	if before.UID == "" || before.Marks != node.Marks || before.Cordoned != node.Cordoned || !maps.Equal(before.Labels, node.Labels) ||
		!maps.EqualFunc(before.Allocatable, node.Allocatable, resource.Quantity.Equal) {
		w.noteNodeChange(node, when.At)
		// With other labels, taints or resources it may take a pod that the scheduler has refused.
		if node.Mine && node.Usable && !node.Cordoned {
			w.LastNode = when.At
		}
	}
	if !node.Mine {
		return
	}
	if before.Ready && !node.Ready && !node.Faulted && !node.MadeUnready && len(w.Flapped) < maxNamed {
		w.Flapped = append(w.Flapped, node.Name)
	}
	if before.Ready != node.Ready || before.Usable != node.Usable || before.Cordoned != node.Cordoned {
		w.LastChange = when.At
		if node.Usable && !node.Cordoned {
			w.LastRoom, w.LastNode = when.At, when.At
		}
	}
}

func (w *World) noteNodeChange(node *Node, at time.Duration) {
	if node.Changed = at; node.Mine || w.SharedNodes {
		w.LastNodeChange = at
	}
}

func (w *World) removeNode(gone timeline.NodeGone, when Arrival) {
	node := w.Nodes[gone.Name]
	if node == nil || node.UID != gone.UID {
		return
	}
	delete(w.Nodes, node.Name)
	delete(w.Leased, node.Name)
	w.formerNodes[node.Name] = node
	w.countNode(node, -1)
	w.noteNodeCount(when.At)
	if w.noteNodeChange(node, when.At); node.Mine || w.SharedNodes {
		w.LastNodeGone = node
	}
	if node.Mine {
		w.LastChange = when.At
		if !node.Faulted && !node.Provisioned && len(w.Vanished) < maxNamed {
			w.Vanished = append(w.Vanished, node.Name)
		}
	}
}
