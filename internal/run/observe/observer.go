// Package observe turns watches into timestamped events, and can tell when they
// are current. It judges nothing, and nothing that reads it can delay a stamp.
//
// Times come from one monotonic clock when an event arrives, because the API's
// own timestamps are whole seconds.
package observe

import (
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

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// Options configures an Observer.
type Options struct {
	Client *kube.Client
	// Owner is the owner label's value on the objects to follow.
	Owner string
	// Start is time zero.
	Start time.Time
	// SkipOwners is for a look at pods and nodes alone: it watches no other kind.
	SkipOwners bool
	// Blind, if set, hears of each kind of owner that cannot be watched.
	Blind func(error)
}

// Observer follows a cluster, and queues what it sees.
type Observer struct {
	options Options
	// ctx bounds the watches, some of which start long after New returns.
	ctx     context.Context
	arrived chan struct{}

	mu    sync.Mutex
	queue []world.Batch
	feeds map[*feed]struct{}
	// owned and owners start each kind's watch once, and wait until it is in sync.
	owned  map[schema.GroupVersionResource]func() error
	owners map[schema.GroupKind]func() error
}

// New starts to follow pods and nodes, and returns when both watches are in
// sync, so that nothing caused afterwards is missed.
func New(ctx context.Context, options Options) (*Observer, error) {
	o := &Observer{
		options: options, ctx: ctx, arrived: make(chan struct{}, 1), feeds: map[*feed]struct{}{},
		owned: map[schema.GroupVersionResource]func() error{}, owners: map[schema.GroupKind]func() error{},
	}
	core := options.Client.Typed.CoreV1()
	err := follow(ctx, o, core.Nodes(), &feed{
		resource: corev1.SchemeGroupVersion.WithResource("nodes"), selector: names.Node + "=" + names.Fake,
		seen: func(node metav1.Object) world.Event { return world.NodeSeen{Node: node.(*corev1.Node)} },
		gone: func(uid types.UID, name string) world.Event { return world.NodeGone{UID: uid, Name: name} },
	})
	if err != nil {
		return nil, err
	}
	return o, follow(ctx, o, core.Pods(metav1.NamespaceAll), &feed{
		resource: corev1.SchemeGroupVersion.WithResource("pods"), climbs: true,
		seen: func(pod metav1.Object) world.Event { return world.PodSeen{Pod: pod.(*corev1.Pod)} },
		gone: func(uid types.UID, _ string) world.Event { return world.PodGone(uid) },
	})
}

// Now reads the clock that stamps events.
func (o *Observer) Now() time.Duration { return time.Since(o.options.Start) }

// Arrived signals that there is something to take.
func (o *Observer) Arrived() <-chan struct{} { return o.arrived }

// Take hands over, oldest first, the events that have arrived up to now.
func (o *Observer) Take() (batches []world.Batch, now time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	batches, o.queue = o.queue, nil
	return batches, o.Now()
}

// emit is called with the lock held, which keeps the queue in the order of its stamps.
func (o *Observer) emit(batch world.Batch) {
	batch.At = o.Now()
	o.queue = append(o.queue, batch)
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

// WatchMatching follows for a query, until ctx ends, whichever objects of a
// resource match, whoever made them. inNamespace may be nil for all.
func (o *Observer) WatchMatching(ctx context.Context, resource kube.Resource, selector string, query world.Query, inNamespace func(string) bool) error {
	return follow(ctx, o, o.options.Client.For(resource, metav1.NamespaceAll), &feed{
		resource: resource.GroupVersionResource, selector: selector, climbs: true,
		seen: func(object metav1.Object) world.Event {
			if inNamespace != nil && resource.Namespaced && !inNamespace(object.GetNamespace()) {
				return nil
			}
			return world.ObjectSeen{Resource: world.Resource(resource), Content: object.(*unstructured.Unstructured), Query: query}
		},
		gone: func(uid types.UID, _ string) world.Event { return world.ObjectGone{UID: uid, Query: query} },
	})
}

// WatchLeases follows the nodes' leases until ctx ends.
func (o *Observer) WatchLeases(ctx context.Context) error {
	leases := coordinationv1.SchemeGroupVersion.WithResource("leases")
	return follow(ctx, o, o.options.Client.Metadata.Resource(leases).Namespace(corev1.NamespaceNodeLease), &feed{
		resource: leases, namespace: corev1.NamespaceNodeLease,
		seen: func(lease metav1.Object) world.Event { return world.LeaseSeen(lease.GetName()) },
		gone: func(types.UID, string) world.Event { return nil },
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
		if err := start(); err != nil && o.ctx.Err() == nil && !kube.IsNotServed(err) && o.options.Blind != nil {
			o.options.Blind(fmt.Errorf("pods of a %s are not counted towards what owns it: %w", kind.Kind, err))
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
		seen: func(object metav1.Object) world.Event { return world.OwnerSeen{Kind: kind.Kind, Object: object} },
		gone: func(uid types.UID, _ string) world.Event { return world.ObjectGone{UID: uid} },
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
	var batch world.Batch
	o.mu.Lock()
	for _, event := range events.Items {
		// A controller whose every pod is refused has no pod to lead to it.
		controller := event.InvolvedObject
		o.climb(controller.APIVersion, controller.Kind, controller.UID)
		batch.Events = append(batch.Events, world.Refused{UID: controller.UID, Message: redact.Message(refusedPodName.ReplaceAllString(event.Message, ""))})
	}
	o.mu.Unlock()
	err = o.awaitOwners(ctx)
	o.mu.Lock()
	defer o.mu.Unlock()
	o.emit(batch)
	return err
}
