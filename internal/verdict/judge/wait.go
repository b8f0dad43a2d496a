package judge

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/verdict/judge/world"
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
	Explain(Scene) Diagnosis
}

// Progress is how far a wait has come.
type Progress struct {
	// Done and Total count Noun, such as "pods Ready". Total is 0 while unknown.
	Done, Total int
	Noun        string
}

// Scene is what else may act on a cluster, and so whether what is stuck can still move.
type Scene struct {
	// Alone says that no controller runs there but Kubernetes' own and the plan's.
	Alone bool
	// Operators says that the plan has processes under test, or installed ones.
	Operators bool
	// Siblings says that other steps are running.
	Siblings bool
	// Profiles says that the scheduler has a configuration, which may add names to it.
	Profiles bool
	// StockKWOK says that upstream's binary drives the nodes, and Nudged that
	// pushing it has not helped.
	StockKWOK, Nudged bool
	// Tainted says that fake nodes are, and SharedNodes that the plan uses whichever there are.
	Tainted, SharedNodes bool
	// Overhead is what others' DaemonSets request on each node.
	Overhead corev1.ResourceList
}

// unlessControllers is the patience for a cause that only a controller other
// than Kubernetes' own could remove.
func (s Scene) unlessControllers(patience time.Duration) time.Duration {
	if !s.Alone {
		return mayClear
	}
	return s.unlessOperators(patience)
}

// unlessOperators is for a cause that, on fake nodes, nothing in a cluster
// deals with except what is being tested.
func (s Scene) unlessOperators(patience time.Duration) time.Duration {
	if s.Operators {
		return mayClear
	}
	return patience
}

// Fleet lists the nodes that the plan's pods may use.
func (s Scene) Fleet(w *world.World) []*world.Node {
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

func (e *each[T]) Explain(Scene) (d Diagnosis) {
	for _, item := range e.left {
		if name, fault := e.fault(item); fault != "" {
			d.add(1, cause{subject: fault}, name, mayClear)
		}
	}
	return d
}

// Nodes waits until each named node, which is nil if it does not exist, has been as wanted.
func Nodes(w *world.World, names []string, wanted string, patience time.Duration, is func(*world.Node) bool) Wait {
	return Each(names, "nodes "+wanted, patience, func(name string) (string, string) {
		if is(w.Nodes[name]) {
			return name, ""
		}
		return name, "not " + wanted
	})
}

// PodsDown waits until each pod has been seen to stop being Ready since a time.
func PodsDown(w *world.World, pods []*world.Pod, since, patience time.Duration) Wait {
	return Each(pods, "pods seen to go down", patience, func(pod *world.Pod) (string, string) {
		switch {
		case !pod.IsReady || pod.Down >= since:
			return pod.Name, ""
		case w.Nodes[pod.Node] == nil:
			return pod.Name, "still Ready on a deleted node, whose pods Kubernetes removes after 40 to 60 s"
		}
		return pod.Name, "still Ready"
	})
}

// NodesDriven waits until KWOK holds a lease for each named node, and pods can be bound to it.
func NodesDriven(w *world.World, names []string) Wait {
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
