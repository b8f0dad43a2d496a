package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// AddNodes creates pools, and returns once KWOK holds a lease for each node and pods can be bound to it.
func (s *Step) AddNodes(ctx context.Context, pools ...scenario.Pool) error {
	drivers := scenario.Drivers(pools)
	for _, driver := range drivers {
		if err := s.Cluster.shareDeviceClass(ctx, driver); err != nil {
			return Blame(ctx, "DeviceClass "+driver, err)
		}
	}
	nodes := s.Cluster.buildNodes(pools)
	s.Result.Objects = len(nodes)
	if len(nodes) == 0 {
		return nil
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	if err := s.runner.observer.WatchLeases(watching); err != nil {
		return err
	}
	names := make([]string, len(nodes))
	err := Each(ctx, len(nodes), func(ctx context.Context, i int) error {
		if i%100 == 0 {
			s.report(judge.Progress{Done: i, Total: len(nodes), Noun: "nodes created"})
		}
		names[i] = nodes[i].Name
		return Blame(ctx, "node "+names[i], s.Cluster.createNode(ctx, nodes[i]))
	})
	if err != nil {
		return err
	}
	if len(drivers) > 0 {
		// The scheduler may have refused pods between a node's coming and its devices'.
		s.View(func(w *world.World) { w.LastRoom, w.LastNode = w.Now, w.Now })
	}
	return s.awaitDriven(ctx, names)
}

func (s *Step) awaitDriven(ctx context.Context, names []string) error {
	err := s.Await(ctx, func(w *world.World) judge.Wait { return judge.NodesDriven(w, names) })
	// Nodes are scalesim's own work, so their failing is no verdict on the user's.
	if failure, ok := errors.AsType[*outcome.Failure](err); ok {
		return fmt.Errorf("nodes: %s", failure.Error())
	}
	return err
}

// poolNode is a node that is yet to be created.
type poolNode struct {
	*corev1.Node
	pool *scenario.Pool
}

func (c *Cluster) buildNodes(pools []scenario.Pool) []poolNode {
	c.mu.Lock()
	defer c.mu.Unlock()
	var nodes []poolNode
	for _, pool := range pools {
		// A pool that is added again, by a repeat, is numbered on from its last node.
		for range pool.Count {
			node := c.Fleet.Node(pool, c.poolSizes[pool.Name], c.Slots.NodeIP(c.nodesMade), c.Slots.NodeLabels(c.nodesMade))
			nodes = append(nodes, poolNode{node, &pool})
			c.poolSizes[pool.Name]++
			c.nodesMade++
		}
	}
	return nodes
}

func (c *Cluster) createNode(ctx context.Context, node poolNode) error {
	var created *corev1.Node
	err := kube.Retry(ctx, func() (err error) {
		created, err = c.Client.Typed.CoreV1().Nodes().Create(ctx, node.Node, metav1.CreateOptions{})
		return err
	})
	if apierrors.IsAlreadyExists(err) {
		created, err = c.reuseNode(ctx, node.Node)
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
