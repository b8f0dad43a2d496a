package cluster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// CreateNodes creates pools, tells report how far it has come, and returns the nodes' names. track, if set, gets each answer.
func (c *Cluster) CreateNodes(ctx context.Context, pools []plan.Pool, report func(done, total int), track Tracker) ([]string, error) {
	for _, driver := range plan.Drivers(pools) {
		if err := c.shareDeviceClass(ctx, driver); err != nil {
			return nil, Blame(ctx, "DeviceClass "+driver, err)
		}
	}
	nodes := c.buildNodes(pools)
	created := make([]string, len(nodes))
	return created, Each(ctx, len(nodes), func(ctx context.Context, i int) error {
		if i%100 == 0 {
			report(i, len(nodes))
		}
		created[i] = nodes[i].Name
		return Blame(ctx, "node "+created[i], c.createNode(ctx, nodes[i], track))
	})
}

// Tracker is told of a node that has been created, and when that was asked for.
type Tracker func(node *corev1.Node, requested time.Duration) error

// WatchKind follows the run's objects of a kind, whole, for the rest of the run.
func (c *Cluster) WatchKind(ctx context.Context, kind schema.GroupVersionKind) (kube.Resource, error) {
	resource, err := c.Client.Resource(ctx, kind)
	if err != nil {
		return resource, err
	}
	return resource, c.observer.WatchOwned(resource)
}

// WatchLeases follows, until ctx ends, the leases that show which nodes KWOK drives.
func (c *Cluster) WatchLeases(ctx context.Context) error { return c.observer.WatchLeases(ctx) }

// poolNode is a node that is yet to be created.
type poolNode struct {
	*corev1.Node
	pool *plan.Pool
}

func (c *Cluster) buildNodes(pools []plan.Pool) []poolNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []poolNode
	for _, pool := range pools {
		// A pool that is added again, by a repeat, is numbered on from its last node.
		for range pool.Count {
			node := c.Fleet.Node(pool, c.poolSizes[pool.Name], c.Slots.NodeIP(c.nodesMade), c.Slots.NodeLabels(c.nodesMade))
			manifest.PadNode(node, pool.Pad)
			nodes = append(nodes, poolNode{node, &pool})
			c.poolSizes[pool.Name]++
			c.nodesMade++
		}
	}
	return nodes
}

func (c *Cluster) createNode(ctx context.Context, node poolNode, track Tracker) error {
	requested := c.observer.Now()
	created, err := kube.Create(ctx, c.Client.Typed.CoreV1().Nodes().Create, node.Node)
	if apierrors.IsAlreadyExists(err) {
		created, err = c.reuseNode(ctx, node.Node)
	}
	if err == nil && track != nil {
		err = track(created, requested)
	}
	if err != nil {
		return err
	}
	return c.publishDevices(ctx, *node.pool, created)
}

// reuseNode takes one that is from an earlier up, or from a request whose answer was lost.
func (c *Cluster) reuseNode(ctx context.Context, node *corev1.Node) (reused *corev1.Node, err error) {
	err = c.UpdateNode(ctx, node.Name, func(existing *corev1.Node) error {
		reused = existing
		if existing.Labels[names.Owner] != c.Fleet.Owner {
			return outcome.BadInput("a node named %s exists and is not this scalesim's: use another pool or cluster name", node.Name)
		}
		isFake := func(t corev1.Taint) bool { return t.MatchTaint(&fleet.Taint) }
		if tainted := slices.ContainsFunc(node.Spec.Taints, isFake); !tainted {
			existing.Spec.Taints = slices.DeleteFunc(existing.Spec.Taints, isFake)
		} else if !slices.ContainsFunc(existing.Spec.Taints, isFake) {
			existing.Spec.Taints = append(existing.Spec.Taints, fleet.Taint)
		}
		return nil
	})
	return reused, err
}

// UpdateNode writes a node only if edit changes it.
func (c *Cluster) UpdateNode(ctx context.Context, name string, edit func(*corev1.Node) error) error {
	nodes := c.Client.Typed.CoreV1().Nodes()
	return kube.RetryConflicts(ctx, func() error {
		existing, err := nodes.Get(ctx, name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		edited := existing.DeepCopy()
		if err := edit(edited); err != nil || equality.Semantic.DeepEqual(existing, edited) {
			return err
		}
		_, err = nodes.Update(ctx, edited, metav1.UpdateOptions{})
		return err
	})
}
