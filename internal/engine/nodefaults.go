package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/scenario"
)

// nodeFault remembers whom a step hit, for the step that undoes it.
type nodeFault map[types.UID]bool

func (s *step) disturbNodes(ctx context.Context, action *scenario.NodeFault) error {
	nodes, err := s.pickNodes(action)
	if err != nil {
		return err
	}
	var d disruption
	hit, names := nodeFault{}, map[string]bool{}
	for _, node := range nodes {
		hit[node.UID], names[node.Name] = true, true
		d.victims = append(d.victims, node.Name)
	}
	slices.Sort(d.victims)
	s.mu.Lock()
	s.faults[s.spec.Name] = hit
	s.mu.Unlock()

	// Pods can arrive until the cluster knows of the fault, so this is asked again then.
	podsThere := func() (pods []*observe.Pod) {
		s.observer.Do(func() {
			s.observer.EachPodIn(s.observer.All, func(pod *observe.Pod, _ *observe.Object) {
				if names[pod.Node] && pod.Gone == observe.Never && !pod.Ended() {
					pods = append(pods, pod)
				}
			})
		})
		return pods
	}
	patience := defaultPatience + s.env.NodeGracePeriod
	until := func(noun string, done func(*observe.Node) bool) func(context.Context) error {
		return func(ctx context.Context) error {
			return s.awaitNodes(ctx, d.victims, "nodes "+noun, patience, func(_ string, node *observe.Node) string {
				if done(node) {
					return ""
				}
				return "not " + noun
			})
		}
	}
	podsDown := func(ctx context.Context) error { return s.awaitPodsDown(ctx, podsThere(), patience) }
	cordon := func(on bool) func(context.Context) error {
		return inOrder(
			func(ctx context.Context) error { return s.cordon(ctx, nodes, on) },
			until("updated", func(node *observe.Node) bool { return node == nil || node.Cordoned == on }))
	}

	switch s.spec.Verb {
	case "failNodes":
		if s.env.NodeGracePeriod > 2*time.Minute {
			s.warn("this cluster takes %s to notice a silent node; a run on a cluster of its own can shorten that", s.env.NodeGracePeriod)
		}
		d.pods = podsThere()
		d.inject = func(ctx context.Context) error { return s.failNodes(ctx, nodes) }
		d.detect = inOrder(until("seen to be down", func(node *observe.Node) bool { return node == nil || !node.Ready }), podsDown)
	case "healNodes":
		d.inject = func(ctx context.Context) error { return s.healNodes(ctx, nodes) }
		d.detect = until("Ready again", func(node *observe.Node) bool { return node == nil || node.Usable })
	case "deleteNodes":
		d.pods = podsThere()
		d.inject = func(ctx context.Context) error { return s.deleteNodes(ctx, nodes) }
		d.detect = inOrder(func(ctx context.Context) error { return s.awaitNodesGone(ctx, d.victims) }, podsDown)
	case "drain":
		d.pods = podsThere()
		evictable := func() []*observe.Pod {
			return slices.DeleteFunc(podsThere(), func(pod *observe.Pod) bool { return pod.OwnerKind() == "DaemonSet" })
		}
		d.inject = inOrder(cordon(true), func(ctx context.Context) error {
			// A pod that was being bound during the cordon arrives after the first round.
			for pods := evictable(); len(pods) > 0; pods = evictable() {
				if err := s.evict(ctx, pods); err != nil || s.spec.NoWait {
					return err
				}
				if err := s.awaitPodsGone(ctx, pods); err != nil {
					return err
				}
			}
			return nil
		})
	default: // cordon and uncordon move no pod by themselves
		s.out.Objects = len(nodes)
		if err := cordon(s.spec.Verb == "cordon")(ctx); err != nil {
			return err
		}
		return s.settleIfExpected(ctx)
	}
	return s.disrupt(ctx, d)
}

func inOrder(steps ...func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, do := range steps {
			if err := do(ctx); err != nil {
				return err
			}
		}
		return nil
	}
}

// pickNodes chooses among the run's own nodes, and only those the verb can change.
func (s *step) pickNodes(action *scenario.NodeFault) ([]*observe.Node, error) {
	s.mu.Lock()
	undone := s.faults[action.Undo]
	s.mu.Unlock()
	selector := k8slabels.SelectorFromSet(action.Labels)
	domains := map[string][]*observe.Node{}
	s.observer.Do(func() {
		for _, node := range s.observer.Nodes {
			domain, labelled := node.Labels[cmp.Or(action.Domain, labels.Node)]
			if action.Domain == "" {
				domain = node.Name
			}
			if node.Mine && labelled && s.canChange(node) && selector.Matches(k8slabels.Set(node.Labels)) &&
				(action.Pool == "" || node.Labels[labels.Pool] == action.Pool) && (action.Undo == "" || undone[node.UID]) {
				domains[domain] = append(domains[domain], node)
			}
		}
	})
	amount, noun := action.Amount, "node"
	if action.Domain != "" {
		if noun = action.Domain + " domain"; amount == (scenario.Amount{}) {
			amount.Count = 1
		}
	}
	picked, err := pick(s, slices.Sorted(maps.Keys(domains)), amount, noun)
	var nodes []*observe.Node
	for _, domain := range picked {
		nodes = append(nodes, domains[domain]...)
	}
	return nodes, err
}

func (s *step) canChange(node *observe.Node) bool {
	switch s.spec.Verb {
	case "healNodes":
		return node.Faulted
	case "uncordon":
		return node.Cordoned
	case "failNodes", "drain":
		return !node.Faulted
	}
	return true
}

// failNodes stops the heartbeats by taking the nodes' leases away from KWOK.
// The node controller then finds the nodes silent, as it would real ones.
func (r *Runner) failNodes(ctx context.Context, nodes []*observe.Node) error {
	r.setFaulted(nodes, true)
	const tenYears = 10 * 365 * 24 * 3600
	if err := r.patchLeases(ctx, nodes, fmt.Sprintf(`{"spec":{"holderIdentity":%q,"leaseDurationSeconds":%d}}`, labels.FaultHolder, tenYears)); err != nil {
		return err
	}
	return r.hideFromKWOK(ctx, nodes, true)
}

func (r *Runner) healNodes(ctx context.Context, nodes []*observe.Node) error {
	r.setFaulted(nodes, false)
	if err := r.patchLeases(ctx, nodes, `{"spec":{"holderIdentity":null}}`); err != nil {
		return err
	}
	return r.hideFromKWOK(ctx, nodes, false)
}

// hideFromKWOK takes nodes out of the controllers' selector, or puts them back.
// Upstream's binary ignores leases for pods if it happens to start its pod
// controller first, and would make the pods of a dead node Ready again.
func (r *Runner) hideFromKWOK(ctx context.Context, nodes []*observe.Node, hide bool) error {
	if !r.env.StockKWOK {
		return nil
	}
	return each(ctx, len(nodes), func(ctx context.Context, i int) error {
		return blame(ctx, "node "+nodes[i].Name, r.updateNode(ctx, nodes[i].Name, func(node *corev1.Node) error {
			if hide && node.Labels[labels.Controller] == "" {
				node.Labels[labels.Controller] = labels.FaultHolder
			} else if !hide && node.Labels[labels.Controller] == labels.FaultHolder {
				delete(node.Labels, labels.Controller)
			}
			return nil
		}))
	})
}

func (r *Runner) setFaulted(nodes []*observe.Node, faulted bool) {
	r.observer.Do(func() {
		for _, node := range nodes {
			node.Faulted = faulted
		}
	})
}

func (r *Runner) patchLeases(ctx context.Context, nodes []*observe.Node, body string) error {
	leases := r.env.Client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	return each(ctx, len(nodes), func(ctx context.Context, i int) error {
		return blame(ctx, "lease of node "+nodes[i].Name, kube.Retry(ctx, func() error {
			_, err := leases.Patch(ctx, nodes[i].Name, types.MergePatchType, []byte(body), metav1.PatchOptions{})
			return err
		}))
	})
}

func (r *Runner) cordon(ctx context.Context, nodes []*observe.Node, on bool) error {
	return each(ctx, len(nodes), func(ctx context.Context, i int) error {
		return blame(ctx, "node "+nodes[i].Name, r.updateNode(ctx, nodes[i].Name, func(node *corev1.Node) error {
			node.Spec.Unschedulable = on
			return nil
		}))
	})
}

func (s *step) awaitNodesGone(ctx context.Context, names []string) error {
	return s.awaitNodes(ctx, names, "nodes gone", time.Minute, func(_ string, node *observe.Node) string {
		if node != nil {
			return "still there"
		}
		return ""
	})
}
