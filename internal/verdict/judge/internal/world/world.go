// Package world is what is known of a run's pods, nodes and workloads: a fold
// of timestamped events, whose counts are right after every one of them.
//
// It has no client, clock, lock or goroutine, so a test can play any order of
// events. Everything is keyed by UID, because names are reused.
package world

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Never is the time of something that has not happened.
const Never time.Duration = -1

// Options configures a World.
type Options struct {
	// Owner is the owner label's value on the run's nodes.
	Owner string
	// SharedNodes says that the run's pods may use the fake nodes of other owners.
	SharedNodes bool
}

// World is the state that events have led to.
type World struct {
	Options
	// Now is the latest time that the world has been told of.
	Now time.Duration
	jumps
	// All holds every object that the run applied.
	All *Group
	// TrackedNodes holds the nodes that steps have created or patched, as objects.
	TrackedNodes *Group
	// Nodes holds scalesim's fake nodes by name, other owners' included.
	Nodes map[string]*Node
	// NodesReady counts the Ready ones among this owner's.
	NodesReady int
	// NodeCounts has an entry for each change in the number of nodes.
	NodeCounts []NodeCount
	// Leased names the nodes that have had a lease, the proof that KWOK drives them.
	Leased map[string]bool
	// LastChange is when one of the run's pods, objects or nodes last changed.
	// LastRoom is when a pod last ended or a node became usable, and LastNode when a node did that or, being usable, changed.
	LastChange, LastRoom, LastNode time.Duration
	// LastNodeChange is when a node that the run may use last came, went or changed, and LastNodeGone the last to go.
	LastNodeChange time.Duration
	LastNodeGone   *Node
	// QueueMoves counts the workloads whose first wait has ended.
	QueueMoves int
	// Flapped and Vanished name nodes that failed or went without being told to.
	Flapped, Vanished []string
	// Commands counts the running steps whose requests scalesim does not see.
	Commands int

	pods        map[types.UID]*Pod
	objects     map[types.UID]*Object
	formerNodes map[string]*Node
	nodesDown   int
	nodesMine   int
	selections  []*Object
	queries     map[timeline.ID]*Group
	autoscalers map[scaled]*Object
	// quotas says that the run has applied a ResourceQuota.
	quotas bool
	// waiting holds the pods that count as held once they have waited long enough.
	waiting map[*Pod]struct{}
	// Retired sums the pods of objects that have left the run.
	Retired             Counts
	lastPrune, lastWait time.Duration

	allocations allocations
	devices     devices
	disruptions []*Disruption

	listeners map[Listener]struct{}
	touched   []*Object
	// late says that the latest event was found after a gap in a watch.
	late bool
}

// New returns a world in which nothing has been seen.
func New(options Options) *World {
	return &World{
		Options: options, All: &Group{}, TrackedNodes: &Group{OfNodes: true}, Nodes: map[string]*Node{}, Leased: map[string]bool{}, LastRoom: Never, LastNode: Never,
		pods: map[types.UID]*Pod{}, objects: map[types.UID]*Object{}, formerNodes: map[string]*Node{},
		queries: map[timeline.ID]*Group{}, waiting: map[*Pod]struct{}{}, listeners: map[Listener]struct{}{},
		allocations: newAllocations(), devices: newDevices(), autoscalers: map[scaled]*Object{}, jumps: jumps{rollouts: map[*Object]struct{}{}},
	}
}

// Listener hears, after each single event, which tracked objects it changed. It
// sees states too brief for anything that polls, so it must be quick.
type Listener interface{ Changed(objects []*Object) }

// Listen adds a listener.
func (w *World) Listen(l Listener) { w.listeners[l] = struct{}{} }

// Unlisten removes one.
func (w *World) Unlisten(l Listener) { delete(w.listeners, l) }

func (w *World) notify() {
	for len(w.touched) > 0 {
		touched := w.touched
		w.touched = nil
		for _, object := range touched {
			w.follow(object)
			w.noteMilestones(object)
			w.noteRollout(object)
		}
		for listener := range w.listeners {
			listener.Changed(touched)
		}
		for _, object := range touched {
			// Nobody waits for what a step with wait: false has deleted.
			if object.DeleteRequested && object.Vanished() && object.Unawaited() != nil {
				w.forget(object)
			}
		}
	}
}

// Advance lets time pass with no event.
func (w *World) Advance(now time.Duration) {
	w.Now = max(w.Now, now)
	w.holdOverduePods()
	w.notify()
}

// Ever counts all the pods that the run has had, those of deleted objects too.
func (w *World) Ever() Counts { return w.All.Pods.Plus(w.Retired) }
