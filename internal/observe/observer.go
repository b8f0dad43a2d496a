// Package observe turns watches into timestamped transitions of pods, nodes and
// workloads, and keeps counts of them that are right after every event.
//
// Times come from one monotonic clock when an event arrives, because the API's
// own timestamps are whole seconds. Everything is keyed by UID, because names
// are reused.
package observe

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/state"
)

// Never is the time of something that has not happened.
const Never time.Duration = -1

// Options configures an Observer.
type Options struct {
	Client *kube.Client
	Rules  *state.Classifier
	// Owner is the owner label's value on the objects and nodes to follow.
	Owner string
	// Start is time zero.
	Start time.Time
	// SkipOwners is for a look at pods and nodes alone: it watches no other kind.
	SkipOwners bool
	// Recorder, if set, gets every frame of the workloads.
	Recorder Recorder
	// Blind, if set, hears of each kind of owner that cannot be watched.
	Blind func(error)
}

// Recorder keeps the frames of workloads.
type Recorder interface {
	Record(at time.Duration, object map[string]any)
	Forget(uid string)
}

// Observer follows a cluster. The pods, nodes, objects and groups that it hands
// out change with every event: use them only inside Do or a probe.
type Observer struct {
	Options
	// ctx bounds the watches, some of which start long after New returns.
	ctx context.Context

	mu      sync.Mutex
	changed chan struct{}
	probes  map[*func()]struct{}

	pods         map[types.UID]*Pod
	objects      map[types.UID]*Object
	selections   []*Group
	ownerKinds   map[schema.GroupKind]bool
	ownedWatches map[schema.GroupVersionResource]func() error
	lastShed     time.Duration

	// All holds every object that the run applied.
	All *Group
	// Nodes holds scalesim's fake nodes by name, other owners' included.
	Nodes map[string]*Node
	// NodesReady counts the Ready ones among this owner's.
	NodesReady int
	// LastChange is when one of the run's pods, objects or nodes last changed.
	// LastRoom is when room last appeared: a pod ended or a node became usable.
	LastChange, LastRoom time.Duration
	// Gaps counts the times a watch had to list again and so may have missed events.
	Gaps int
	// Flapped and Vanished name nodes that failed or went without being told to.
	Flapped, Vanished []string
}

// New starts to follow pods and nodes, and returns when both watches are in
// sync, so that nothing caused afterwards is missed.
func New(ctx context.Context, options Options) (*Observer, error) {
	o := newObserver(ctx, options)
	if err := o.watchNodes(); err != nil {
		return nil, err
	}
	return o, o.watchPods()
}

func newObserver(ctx context.Context, options Options) *Observer {
	return &Observer{
		Options:      options,
		ctx:          ctx,
		probes:       map[*func()]struct{}{},
		pods:         map[types.UID]*Pod{},
		objects:      map[types.UID]*Object{},
		ownerKinds:   map[schema.GroupKind]bool{},
		ownedWatches: map[schema.GroupVersionResource]func() error{},
		All:          &Group{all: true},
		Nodes:        map[string]*Node{},
		LastRoom:     Never,
	}
}

// Now reads the clock that every time in this package is on.
func (o *Observer) Now() time.Duration { return time.Since(o.Start) }

// Do runs f with events held back, and returns a channel that is closed at the
// next change after it.
func (o *Observer) Do(f func()) <-chan struct{} {
	o.mu.Lock()
	defer o.mu.Unlock()
	f()
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.changed
}

// Probe calls f now and after every single change, until stop is called. It
// sees states too brief for a goroutine to wake up for, so f must be quick.
func (o *Observer) Probe(f func()) (stop func()) {
	o.Do(func() {
		o.probes[&f] = struct{}{}
		f()
	})
	return func() { o.Do(func() { delete(o.probes, &f) }) }
}

// notify is called with the lock held, after a change.
func (o *Observer) notify() {
	for probe := range o.probes {
		(*probe)()
	}
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
}
