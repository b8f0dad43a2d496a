package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Wait is something that a step waits for. Reached and Hopeless are asked after
// every event, so they must be quick.
type Wait interface {
	Reached() bool
	// Hopeless says that it can no longer be reached, whatever happens.
	Hopeless() bool
	Progress() Progress
	// Patience is how long it may go without progress, or 0 for the default.
	Patience() time.Duration
	// Explain says what stands in the way.
	Explain(Environment) Diagnosis
}

// Progress is how far a wait has come.
type Progress struct {
	// Done and Total count Noun, such as "pods Ready". Total is 0 while unknown.
	Done, Total int
	Noun        string
}

func (p Progress) String() string {
	if p.Done > p.Total {
		return fmt.Sprintf("%s %s (%s wanted)", text.Number(p.Done), p.Noun, text.Number(p.Total))
	}
	return fmt.Sprintf("%s of %s %s", text.Number(p.Done), text.Number(p.Total), p.Noun)
}

// Finishes reports whether a wait would have been over by now, had it also had a share of the machine that others took, in percent.
func (p Progress) Finishes(others float64) bool {
	return p.Done > 0 && p.Done < p.Total && float64(p.Done) >= float64(p.Total)*(1-others/100)
}

// Environment is what else may act on a cluster at one moment, and so whether what is stuck can still move.
type Environment struct {
	timeline.Environment
	// Siblings says that other steps are running, and Nudged that pushing KWOK has not helped.
	Siblings, Nudged bool
}

// unlessControllers is the patience for a cause that only a controller other
// than Kubernetes' own could remove.
func (s Environment) unlessControllers(patience time.Duration) time.Duration {
	if !s.Alone {
		return mayClear
	}
	return s.unlessOperators(patience)
}

// unlessOperators is for a cause that, on fake nodes, nothing in a cluster
// deals with except what is being tested.
func (s Environment) unlessOperators(patience time.Duration) time.Duration {
	if s.Operators {
		return mayClear
	}
	return patience
}

// Fleet lists the nodes that the plan's pods may use.
func (s Environment) Fleet(w *world.World) []*world.Node {
	return slices.DeleteFunc(slices.Collect(maps.Values(w.Nodes)), func(node *world.Node) bool { return !node.Mine && !s.SharedNodes })
}

// each waits until every item has, at some moment, been without fault.
type each[T any] struct {
	left     []T
	total    int
	noun     string
	patience time.Duration
	fault    func(T) (name, fault string)
}

// Each returns a wait for every item to have been, at some moment, without fault.
func Each[T any](items []T, noun string, patience time.Duration, fault func(T) (name, fault string)) Wait {
	return &each[T]{slices.Clone(items), len(items), noun, patience, fault}
}

func (e *each[T]) passes(item T) bool {
	_, fault := e.fault(item)
	return fault == ""
}

func (e *each[T]) Reached() bool {
	for len(e.left) > 0 && e.passes(e.left[0]) {
		e.left = e.left[1:]
	}
	return len(e.left) == 0
}

func (e *each[T]) Hopeless() bool          { return false }
func (e *each[T]) Patience() time.Duration { return e.patience }

func (e *each[T]) Progress() Progress {
	e.left = slices.DeleteFunc(e.left, e.passes)
	return Progress{e.total - len(e.left), e.total, e.noun}
}

func (e *each[T]) Explain(Environment) (d Diagnosis) {
	for _, item := range e.left {
		if name, fault := e.fault(item); fault != "" {
			d.add(1, cause{subject: fault}, name, mayClear)
		}
	}
	return d
}

// NodesChanged waits until the cluster has shown a change of each named node. One that is gone has nothing to show, unless it is new.
func NodesChanged(w *world.World, nodes []string, change timeline.NodeChange, patience time.Duration) Wait {
	wanted, is := "gone", func(*world.Node) bool { return false }
	switch change {
	case timeline.NodesAdded:
		return nodesDriven(w, nodes)
	case timeline.NodesFailed:
		wanted, is = "seen to be down", func(node *world.Node) bool { return !node.Ready }
	case timeline.NodesHealed:
		wanted, is = "Ready again", func(node *world.Node) bool { return node.Usable }
	case timeline.NodesPatched:
		wanted, is = "tainted according to their conditions", func(node *world.Node) bool { return !node.TaintsDue }
	case timeline.NodesCordoned, timeline.NodesUncordoned:
		wanted, is = "updated", func(node *world.Node) bool { return node.Cordoned == (change == timeline.NodesCordoned) }
	}
	return Each(nodes, "nodes "+wanted, patience, func(name string) (string, string) {
		if node := w.Nodes[name]; node == nil || is(node) {
			return name, ""
		}
		return name, "not " + wanted
	})
}

// PodsDown waits until each pod has been seen to stop being Ready since a time.
func PodsDown(w *world.World, pods []*world.Pod, since, patience time.Duration) Wait {
	return Each(pods, "pods seen to go down", patience, func(pod *world.Pod) (string, string) {
		switch {
		case !pod.ReportsReady || pod.ReportedDown >= since:
			return pod.Name, ""
		case w.Nodes[pod.Node] == nil:
			return pod.Name, "still Ready on a deleted node, whose pods Kubernetes removes after 40 to 60 s"
		}
		return pod.Name, "still Ready"
	})
}

// nodesDriven waits until KWOK holds a lease for each named node, and pods can be bound to it.
func nodesDriven(w *world.World, names []string) Wait {
	return Each(names, "nodes Ready", 2*time.Minute, func(name string) (string, string) {
		switch node := w.Nodes[name]; {
		case node == nil:
			return name, "missing"
		case !w.Leased[name]:
			return name, "without a lease: KWOK does not drive them"
		case !node.Usable:
			return name, "not Ready"
		}
		return name, ""
	})
}

// PodsGone waits until each pod is gone, or has ended.
func PodsGone(pods []*world.Pod) Wait {
	return Each(pods, "evicted pods gone", 0, func(pod *world.Pod) (string, string) {
		if pod.Live() {
			return pod.Name, strings.TrimSpace("still terminating " + strings.Join(pod.Finalizers, ", "))
		}
		return pod.Name, ""
	})
}

// TaintEvictions waits until Kubernetes has acted on each pod that does not tolerate its node's NoExecute taint, or somebody has taken that off.
func TaintEvictions(w *world.World, pods []*world.Pod) Wait {
	return Each(pods, "pods evicted by a taint", 0, func(pod *world.Pod) (string, string) {
		if node := w.Nodes[pod.Node]; pod.Live() && !pod.Deleting && node != nil && node.Evicts {
			return pod.Name, "not evicted: the controller manager's taint-eviction-controller has not acted"
		}
		return pod.Name, ""
	})
}
