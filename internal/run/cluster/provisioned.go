package cluster

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// FollowProvisioned takes in, until ctx ends, the nodes that others create for KWOK
// on a cluster that is not the run's own. There, only the run's owner label proves
// that a node is its to drive, hit and delete. On its own cluster the API server does this.
func (c *Cluster) FollowProvisioned(ctx context.Context) {
	if !c.Confined {
		return
	}
	// Each change shows all the nodes again, those too whose new labels the watch has yet to report.
	taken := sets.New[types.UID]()
	var seen sets.Set[types.UID]
	store := cache.NewUndeltaStore(func(nodes []any) {
		before := seen
		seen = sets.New[types.UID]()
		for _, item := range nodes {
			node := item.(*metav1.PartialObjectMetadata)
			owner, forKWOK := node.Labels[names.Owner], node.Annotations[names.KWOKNode] == names.Fake
			seen.Insert(node.UID)
			switch {
			case forKWOK && owner == c.Fleet.Owner && !taken.Has(node.UID):
				taken.Insert(node.UID)
				if err := kube.IgnoreNotFound(c.takeIn(ctx, node.Name)); err != nil && ctx.Err() == nil {
					c.Warn("node %s is not counted: %v", node.Name, err)
				}
			case forKWOK && owner == "" && before != nil && !before.Has(node.UID):
				c.Warn("nodes were created for KWOK without the label %s=%s, so nothing shows that they are this run's: they are left alone and not counted",
					names.Owner, c.Fleet.Owner)
			}
		}
	}, cache.MetaNamespaceKeyFunc)
	nodes := c.Client.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes"))
	kube.Follow(ctx, nodes, metav1.ListOptions{LabelSelector: "!" + names.Node}, store, func(error) bool { return false })
}

func (c *Cluster) takeIn(ctx context.Context, name string) error {
	return c.UpdateNode(ctx, name, func(node *corev1.Node) error {
		if node.Labels[names.Owner] != c.Fleet.Owner || node.Labels[names.Node] != "" {
			return nil
		}
		maps.Copy(node.Labels, c.Slots.NodeLabels(0))
		node.Labels[names.Node], node.Labels[names.Provisioned] = names.Fake, "true"
		// Real pods must not come to rest on a node that this run makes Ready.
		if c.Fleet.Tainted && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&fleet.Taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, fleet.Taint)
		}
		return nil
	})
}
