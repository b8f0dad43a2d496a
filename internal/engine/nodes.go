package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/sim/fleet"
	"github.com/scalesim/scalesim/internal/words"
)

func (r *Runner) setUpNodes(ctx context.Context) error {
	s := r.newStep(nil, "nodes", scenario.Step{Name: "nodes"})
	nodes := r.buildNodes(r.plan.Nodes...)
	if r.env.Converge {
		if err := s.removeSurplusNodes(ctx, nodes); err != nil {
			return err
		}
	}
	if err := s.createNodes(ctx, nodes); err != nil {
		return err
	}
	r.observer.Do(func() { r.result.Nodes = len(r.fleetNodes()) })
	if len(nodes) > 0 {
		took := metric.Seconds.Format((r.observer.Now() - s.began).Seconds())
		r.env.Progress.Phase(fmt.Sprintf("%s Ready (%s)", words.Plural(len(nodes), "node"), took))
	}
	return nil
}

func (s *step) addNodes(ctx context.Context, action *scenario.AddNodes) error {
	nodes := s.buildNodes(action.Pool)
	s.out.Objects = len(nodes)
	if err := s.createNodes(ctx, nodes); err != nil {
		return err
	}
	return s.settleIfExpected(ctx)
}

func (r *Runner) buildNodes(pools ...scenario.Pool) []*corev1.Node {
	r.mu.Lock()
	defer r.mu.Unlock()
	var nodes []*corev1.Node
	for _, pool := range pools {
		// A pool that is added again, by a repeat, is numbered on from its last node.
		for range pool.Count {
			nodes = append(nodes, r.env.Fleet.Node(pool, r.poolSizes[pool.Name], r.env.Slots.NodeIP(r.nodesMade), r.env.Slots.NodeLabels(r.nodesMade)))
			r.poolSizes[pool.Name]++
			r.nodesMade++
		}
	}
	return nodes
}

// createNodes returns once KWOK holds a lease for each node and pods can be bound to it.
func (s *step) createNodes(ctx context.Context, nodes []*corev1.Node) error {
	if len(nodes) == 0 {
		return nil
	}
	watching, stop := context.WithCancel(ctx)
	defer stop()
	leased, err := s.observer.WatchLeases(watching)
	if err != nil {
		return err
	}
	err = each(ctx, len(nodes), func(ctx context.Context, i int) error {
		if i%100 == 0 {
			s.report(i, len(nodes), "nodes created")
		}
		return blame(ctx, "node "+nodes[i].Name, s.createNode(ctx, nodes[i]))
	})
	if err != nil {
		return err
	}
	names := make([]string, len(nodes))
	for i, node := range nodes {
		names[i] = node.Name
	}
	err = s.awaitNodes(ctx, names, "nodes Ready", 2*time.Minute, func(name string, node *observe.Node) string {
		switch {
		case node == nil:
			return "missing"
		case !leased[name]:
			return "without a lease: KWOK does not drive them"
		case !node.Usable:
			return "not Ready"
		}
		return ""
	})
	// Nodes are scalesim's own work, so their failing is no verdict on the user's.
	if failure, ok := errors.AsType[*outcome.Failure](err); ok {
		return fmt.Errorf("nodes: %s", failure.Error())
	}
	return err
}

// awaitNodes waits until fault, called under the observer's lock, has nothing
// to say of any of the nodes.
func (s *step) awaitNodes(ctx context.Context, names []string, noun string, patience time.Duration, fault func(string, *observe.Node) string) error {
	return awaitEach(ctx, s, names, noun, patience, func(name string) (string, string) {
		return name, fault(name, s.observer.Nodes[name])
	})
}

// awaitEach waits until each item has, at some moment, been without fault.
func awaitEach[T any](ctx context.Context, s *step, items []T, noun string, patience time.Duration, check func(T) (name, fault string)) error {
	left := slices.Clone(items)
	passes := func(item T) bool {
		_, fault := check(item)
		return fault == ""
	}
	return s.await(ctx, condition{
		patience: patience,
		reached: func() bool {
			for len(left) > 0 && passes(left[0]) {
				left = left[1:]
			}
			return len(left) == 0
		},
		progress: func() (int, int, string) {
			left = slices.DeleteFunc(left, passes)
			return len(items) - len(left), len(items), noun
		},
		explain: func(context.Context) (d diagnosis) {
			s.observer.Do(func() {
				for _, item := range left {
					if name, fault := check(item); fault != "" {
						d.add(1, fault, "", name, mayClear)
					}
				}
			})
			return d
		},
	})
}

func (r *Runner) createNode(ctx context.Context, node *corev1.Node) error {
	nodes := r.env.Client.Typed.CoreV1().Nodes()
	err := kube.Retry(ctx, func() error {
		_, err := nodes.Create(ctx, node, metav1.CreateOptions{})
		return err
	})
	if !apierrors.IsAlreadyExists(err) {
		return err
	}
	// It is from an earlier up, or from a request whose answer was lost.
	return r.updateNode(ctx, node.Name, func(existing *corev1.Node) error {
		if existing.Labels[labels.Owner] != r.env.Fleet.Owner {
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
}

// updateNode writes a node only if edit changes it.
func (r *Runner) updateNode(ctx context.Context, name string, edit func(*corev1.Node) error) error {
	nodes := r.env.Client.Typed.CoreV1().Nodes()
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

// deleteNodes deletes some of the owner's nodes. Their leases go with them.
func (r *Runner) deleteNodes(ctx context.Context, nodes []*observe.Node) error {
	r.setFaulted(nodes, true)
	return each(ctx, len(nodes), func(ctx context.Context, i int) error {
		return deleteOnce(ctx, func() error {
			return r.env.Client.Typed.CoreV1().Nodes().Delete(ctx, nodes[i].Name, *metav1.NewPreconditionDeleteOptions(string(nodes[i].UID)))
		})
	})
}

// deleteOnce sends a delete that has a UID precondition, for which a conflict
// means the same as Not Found: that very object is gone.
func deleteOnce(ctx context.Context, request func() error) error {
	if err := kube.Retry(ctx, request); !apierrors.IsConflict(err) {
		return kube.IgnoreNotFound(err)
	}
	return nil
}
