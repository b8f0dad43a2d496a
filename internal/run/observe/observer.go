// Package observe puts what watches see, and what the run appends, into one timeline, and can
// tell when that is current. It judges nothing, and nothing that reads it can delay a stamp.
//
// Times come from one monotonic clock when an event arrives, because the API's
// own timestamps are whole seconds.
package observe

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Options configures an Observer.
type Options struct {
	Client *kube.Client
	// Owner is the owner label's value on the objects to follow.
	Owner string
	// Start is time zero.
	Start time.Time
	// Clock, if set, may jump.
	Clock *clock.Clock
	// Rules reads the states of objects. Recorder, if set, gets every frame of the workloads.
	Rules    *state.Classifier
	Recorder Recorder
	// SkipOwners is for a look at pods and nodes alone: it watches no other kind.
	SkipOwners bool
}

// Observer follows a cluster, and queues what it sees.
type Observer struct {
	options Options
	// ctx bounds the watches, some of which start long after New returns.
	ctx     context.Context
	arrived chan struct{}
	reader  reader

	mu    sync.Mutex
	queue []queued
	// changed is the real time at which a watch last saw a change.
	changed time.Time
	feeds   map[*feed]struct{}
	// owned and owners start each kind's watch once, and wait until it is in sync.
	owned  map[schema.GroupVersionResource]func() error
	owners map[schema.GroupKind]func() error
}

// queued is an entry that has its stamp, and whose events are yet to be read.
type queued struct {
	timeline.Entry
	read func() []timeline.Event
}

// New starts to follow pods and nodes, and returns when both watches are in
// sync, so that nothing caused afterwards is missed.
func New(ctx context.Context, options Options) (*Observer, error) {
	options.Clock = cmp.Or(options.Clock, clock.New())
	o := &Observer{
		options: options, ctx: ctx, arrived: make(chan struct{}, 1), feeds: map[*feed]struct{}{},
		owned: map[schema.GroupVersionResource]func() error{}, owners: map[schema.GroupKind]func() error{},
		reader: reader{rules: options.Rules, recorder: options.Recorder, owned: map[types.UID]*readObject{}, conditions: map[timeline.ID]*condition{}},
	}
	core := options.Client.Typed.CoreV1()
	err := follow(ctx, o, core.Nodes(), &feed{
		resource: corev1.SchemeGroupVersion.WithResource("nodes"), selector: names.Node + "=" + names.Fake + ",!" + names.Canary,
		seen: reading(timeline.NodeOf),
		gone: func(uid types.UID, name string) timeline.Event { return timeline.NodeGone{UID: uid, Name: name} },
	})
	if err != nil {
		return nil, err
	}
	return o, follow(ctx, o, core.Pods(metav1.NamespaceAll), &feed{
		resource: corev1.SchemeGroupVersion.WithResource("pods"), climbs: true,
		seen: reading(timeline.PodOf),
		gone: func(uid types.UID, _ string) timeline.Event { return timeline.PodGone{UID: uid} },
	})
}

// Now reads the clock that stamps events.
func (o *Observer) Now() time.Duration { return o.options.Clock.Since(o.options.Start) }

// LastChange is the real time at which a watch last saw a change, other than of a node or its lease.
func (o *Observer) LastChange() time.Time {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.changed
}

// Jump has the clock skip some time, unless a watch has seen a change since the cluster was found asleep.
func (o *Observer) Jump(asleep time.Time, by time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.changed.Before(asleep) {
		o.options.Clock.Skip(by)
		o.emit(timeline.Entry{}, func() []timeline.Event { return []timeline.Event{timeline.Jumped{By: by}} })
	}
}

// Arrived signals that there is something to take.
func (o *Observer) Arrived() <-chan struct{} { return o.arrived }

// Take hands over, oldest first, the entries that have arrived. Calls must not overlap.
func (o *Observer) Take() []timeline.Entry {
	o.mu.Lock()
	queue := o.queue
	o.queue = nil
	o.mu.Unlock()
	entries := make([]timeline.Entry, 0, len(queue))
	for _, next := range queue {
		o.reader.at = next.At
		if next.Events = next.read(); len(next.Events) > 0 || next.Late {
			entries = append(entries, next.Entry)
		}
	}
	return entries
}

// Append adds events about a step, or about the run for 0. It never waits.
func (o *Observer) Append(step timeline.ID, events ...timeline.Event) {
	o.appendRead(step, func() []timeline.Event { return events })
}

func (o *Observer) appendRead(step timeline.ID, read func() []timeline.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.emit(timeline.Entry{Step: step}, read)
}

// emit is called with the lock held, which keeps the queue in the order of its stamps.
func (o *Observer) emit(entry timeline.Entry, read func() []timeline.Event) {
	entry.At = o.Now()
	o.queue = append(o.queue, queued{entry, read})
	select {
	case o.arrived <- struct{}{}:
	default:
	}
}

// WatchOwned follows the owner's objects of one resource. Call it before the
// first of them is applied; later calls return at once.
func (o *Observer) WatchOwned(resource kube.Resource) error {
	o.mu.Lock()
	start := o.owned[resource.GroupVersionResource]
	if start == nil {
		start = sync.OnceValue(func() error {
			if resource.Group == deviceKind.Group {
				o.awaitDevices()
			}
			return o.WatchMatching(o.ctx, resource, names.Owner+"="+o.options.Owner, 0, nil)
		})
		o.owned[resource.GroupVersionResource] = start
	}
	o.mu.Unlock()
	return start()
}

// WatchMatching follows for a step's query, until ctx ends, whichever objects of a
// resource match, whoever made them. inNamespace may be nil for all.
func (o *Observer) WatchMatching(ctx context.Context, resource kube.Resource, selector string, query timeline.ID, inNamespace func(string) bool) error {
	return follow(ctx, o, o.options.Client.For(resource, metav1.NamespaceAll), &feed{
		resource: resource.GroupVersionResource, selector: selector, climbs: true, step: query,
		seen: func(object metav1.Object) []timeline.Event {
			if inNamespace != nil && resource.Namespaced && !inNamespace(object.GetNamespace()) {
				return nil
			}
			return o.reader.object(query, resource, object.(*unstructured.Unstructured), func(seen timeline.Object) timeline.Event { return timeline.ObjectSeen{Object: seen} })
		},
		gone: func(uid types.UID, _ string) timeline.Event { return o.reader.gone(query, uid) },
	})
}

// WatchLeases follows the nodes' leases until ctx ends.
func (o *Observer) WatchLeases(ctx context.Context) error {
	leases := coordinationv1.SchemeGroupVersion.WithResource("leases")
	return follow(ctx, o, o.options.Client.Metadata.Resource(leases).Namespace(corev1.NamespaceNodeLease), &feed{
		resource: leases, namespace: corev1.NamespaceNodeLease,
		seen: reading(func(lease metav1.Object) timeline.LeaseSeen { return timeline.LeaseSeen{Node: lease.GetName()} }),
	})
}

// climb starts to watch an owner's kind, unless a watch has the owner already,
// so that the chain above a pod becomes known. It is called with the lock held.
func (o *Observer) climb(apiVersion, kindName string, uid types.UID) {
	kind := schema.FromAPIVersionAndKind(apiVersion, kindName)
	if o.options.SkipOwners || kind.Kind == "Node" || o.owners[kind.GroupKind()] != nil {
		return
	}
	for f := range o.feeds {
		if _, known := f.known[uid]; known && f.ctx == o.ctx {
			return
		}
	}
	start := sync.OnceValue(func() error { return o.watchOwners(kind) })
	o.owners[kind.GroupKind()] = start
	go func() {
		// Its pods go uncounted. That does not end the run, since they may be somebody else's.
		if err := start(); err != nil && o.ctx.Err() == nil && !kube.IsNotServed(err) {
			o.Append(0, timeline.Warned{Text: fmt.Sprintf("pods of a %s are not counted towards what owns it: %v", kind.Kind, err)})
		}
	}()
}

func (o *Observer) watchOwners(kind schema.GroupVersionKind) error {
	resource, err := o.options.Client.Resource(o.ctx, kind)
	if err != nil {
		return err
	}
	return follow(o.ctx, o, o.options.Client.Metadata.Resource(resource.GroupVersionResource), &feed{
		resource: resource.GroupVersionResource, climbs: true,
		seen: reading(func(object metav1.Object) timeline.OwnerSeen {
			return timeline.OwnerSeen{Metadata: timeline.MetadataOf(kind.Kind, object)}
		}),
		gone: func(uid types.UID, _ string) timeline.Event { return timeline.ObjectGone{UID: uid} },
	})
}

// refusedPodName is the generated name in a refusal, which would keep equal ones apart.
var refusedPodName = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating: |create Pod .* error: )?(pods "[^"]*" is forbidden: )?`)

// ReadRefusals queues why controllers could not create pods. It lists them on
// demand, since a watch would decode every event in the cluster.
func (o *Observer) ReadRefusals(ctx context.Context) error {
	events, err := o.options.Client.Typed.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	if err != nil {
		return err
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	var refusals []timeline.Event
	o.mu.Lock()
	for _, event := range events.Items {
		// A controller whose every pod is refused has no pod to lead to it.
		controller := event.InvolvedObject
		o.climb(controller.APIVersion, controller.Kind, controller.UID)
		refusals = append(refusals, timeline.Refused{UID: controller.UID, Message: redact.Message(refusedPodName.ReplaceAllString(event.Message, ""))})
	}
	o.mu.Unlock()
	err = o.awaitOwners(ctx)
	o.Append(0, refusals...)
	return err
}
