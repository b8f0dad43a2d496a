package observe

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/labels"
)

// Node is what scalesim keeps of a fake node.
type Node struct {
	UID         types.UID
	Name        string
	Labels      map[string]string
	Allocatable corev1.ResourceList
	// Mine says that it has this run's owner label.
	Mine bool
	// Ready is the Ready condition. Usable also needs the node controller's
	// taints to be off, and Cordoned is spec.unschedulable.
	Ready, Usable, Cordoned bool
	// Faulted is set by whoever is about to take the node down or delete it, so
	// that this does not count as a flap.
	Faulted bool
}

func (n *Node) readyAndMine() int {
	if n != nil && n.Ready && n.Mine {
		return 1
	}
	return 0
}

// maxNamed bounds the lists of flapped and vanished nodes over a long run.
const maxNamed = 10000

func (o *Observer) watchNodes() error {
	names := map[types.UID]string{}
	update := func(source *corev1.Node, when arrival) {
		names[source.UID] = source.Name
		o.updateNode(source, when)
	}
	remove := func(uid types.UID, when arrival) {
		node := o.Nodes[names[uid]]
		delete(names, uid)
		if node == nil || node.UID != uid {
			return
		}
		delete(o.Nodes, node.Name)
		o.NodesReady -= node.readyAndMine()
		if node.Mine {
			o.LastChange = when.at
			if !node.Faulted && len(o.Vanished) < maxNamed {
				o.Vanished = append(o.Vanished, node.Name)
			}
		}
	}
	return follow(o.ctx, o, "nodes", o.Client.Typed.CoreV1().Nodes(), labels.Node+"="+labels.Fake, update, remove)
}

func (o *Observer) updateNode(source *corev1.Node, when arrival) {
	node := o.Nodes[source.Name]
	o.NodesReady -= node.readyAndMine()
	if node == nil || node.UID != source.UID {
		node = &Node{UID: source.UID, Name: source.Name}
		o.Nodes[node.Name] = node
	}
	before := *node
	node.Labels, node.Allocatable, node.Cordoned = source.Labels, source.Status.Allocatable, source.Spec.Unschedulable
	node.Mine = source.Labels[labels.Owner] == o.Owner
	node.Ready = slices.ContainsFunc(source.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
	node.Usable = node.Ready && !slices.ContainsFunc(source.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady || t.Key == corev1.TaintNodeUnreachable
	})
	if o.NodesReady += node.readyAndMine(); !node.Mine {
		return
	}
	if before.Ready && !node.Ready && !node.Faulted && len(o.Flapped) < maxNamed {
		o.Flapped = append(o.Flapped, node.Name)
	}
	if before.Ready != node.Ready || before.Usable != node.Usable || before.Cordoned != node.Cordoned {
		o.LastChange = when.at
		if node.Usable && !node.Cordoned {
			o.LastRoom = when.at
		}
	}
}

// WatchLeases keeps a set of the nodes that have a lease, until ctx ends. A
// lease is the proof that KWOK drives a node that was created Ready.
func (o *Observer) WatchLeases(ctx context.Context) (map[string]bool, error) {
	leased := map[string]bool{}
	leases := o.Client.Metadata.Resource(coordinationv1.SchemeGroupVersion.WithResource("leases")).Namespace(corev1.NamespaceNodeLease)
	update := func(lease *metav1.PartialObjectMetadata, when arrival) {
		if !leased[lease.Name] {
			leased[lease.Name], o.LastChange = true, when.at
		}
	}
	return leased, follow(ctx, o, "node leases", leases, "", update, func(types.UID, arrival) {})
}

// Quiet is how long nothing of the run's has changed.
func (o *Observer) Quiet() time.Duration { return o.Now() - o.LastChange }
