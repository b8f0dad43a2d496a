package kwok

import (
	"context"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/kwok/controllers"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
)

const nodeWorkers = 8

// nodes follows the selected nodes and plays their stages.
type nodes struct {
	ctl     *controller
	objects *mirror[*corev1.Node, *corev1.Node]
	feed    *feed[*corev1.Node]
}

func newNodes(ctl *controller, annotations labels.Selector) *nodes {
	n := &nodes{ctl: ctl}
	n.objects = newMirror(func(node *corev1.Node) (*corev1.Node, bool) {
		_, says := node.Annotations[names.KWOKNode]
		return node, annotations.Matches(labels.Set(node.Annotations)) || ctl.config.NoRealNodes && !says
	}, n.changed)
	n.feed = newFeed(nil, func() *corev1.Node { return &corev1.Node{} },
		func(key cache.ObjectName) (*corev1.Node, bool) {
			node := n.get(key.Name)
			return node, node != nil && ctl.leases.held(key.Name)
		},
		n.objects.eachKey)
	return n
}

func (n *nodes) start(ctx context.Context) error {
	ctl := n.ctl
	ctl.background.Go(func() { n.feed.run(ctx) })
	ctl.background.Go(func() {
		follow(ctx, n.objects, "nodes", ctl.client.Typed.CoreV1().Nodes(), metav1.ListOptions{LabelSelector: ctl.config.LabelSelector})
	})
	player, err := controllers.NewNodeController(controllers.NodeControllerConfig{
		TypedClient:              guardedClient{ctl.client.Typed, ctl},
		DynamicClient:            ctl.client.Dynamic,
		RESTMapper:               mapper{ctx: ctx, client: ctl.client},
		ImpersonatingTypedClient: &impersonator{config: ctl.client.Config},
		Lifecycle:                n.feed,
		PlayStageParallelism:     nodeWorkers,
		Recorder:                 ctl.recorder,
	})
	if err != nil {
		return err
	}
	return player.Start(n.feed.watchWrites(ctx), n.feed.events)
}

func (n *nodes) get(name string) *corev1.Node {
	return n.objects.get(cache.ObjectName{Name: name})
}

// managed reports whether stages may be played for a node and its pods.
func (n *nodes) managed(name string) bool { return n.getManaged(name) != nil }

// getManaged returns nil for a node that is not managed.
func (n *nodes) getManaged(name string) *corev1.Node {
	if !n.ctl.leases.held(name) {
		return nil
	}
	return n.get(name)
}

func (n *nodes) changed(key cache.ObjectName, before, after *corev1.Node) {
	n.feed.add(key)
	if before == nil || after == nil || before.UID != after.UID {
		n.ctl.leases.due.Add(key.Name)
		n.ctl.pods.nodeChanged(key.Name)
	} else if kubelet.IsTainted(before) != kubelet.IsTainted(after) {
		n.ctl.pods.nodeChanged(key.Name)
	}
}

// addresses returns a node's first address of each family, internal ones first.
func (n *nodes) addresses(name string) []string {
	node := n.get(name)
	if node == nil {
		return nil
	}
	var found []string
	seen := map[bool]bool{}
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); address.Type == kind && err == nil && !seen[ip.Is4()] {
				seen[ip.Is4()] = true
				found = append(found, address.Address)
			}
		}
	}
	return found
}
