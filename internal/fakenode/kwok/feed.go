package kwok

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/kwok/pkg/utils/informer"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"

	"github.com/scalesim/scalesim/internal/kube"
)

// resyncPause is the least time between two resyncs after lost writes.
const resyncPause = 2 * time.Second

// feed hands objects of one kind, and that kind's stages, to an upstream
// controller. It queues names and looks each object up at the last moment, so
// the controller never gets an older version after a newer one.
type feed[T object] struct {
	// lookup returns an object, if stages are to be played for it now.
	lookup func(cache.ObjectName) (T, bool)
	// all visits every object that a stage might match.
	all func(visit func(cache.ObjectName))
	// blank makes an empty object.
	blank func() T

	stages atomic.Pointer[lifecycle.Lifecycle]
	queue  workqueue.TypedDelayingInterface[feedItem]
	events chan informer.Event[T]
	lost   chan struct{}
}

type feedItem struct {
	key cache.ObjectName
	// afresh drops a delayed stage even if the object has not changed.
	afresh bool
}

// newFeed takes nil for the real clock.
func newFeed[T object](clock clock.WithTicker, blank func() T, lookup func(cache.ObjectName) (T, bool), all func(func(cache.ObjectName))) *feed[T] {
	f := &feed[T]{
		lookup: lookup, all: all, blank: blank,
		queue:  workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[feedItem]{Clock: clock}),
		events: make(chan informer.Event[T], 64),
		lost:   make(chan struct{}, 1),
	}
	f.stages.Store(&lifecycle.Lifecycle{})
	return f
}

func (f *feed[T]) add(key cache.ObjectName) { f.queue.Add(feedItem{key: key}) }

func (f *feed[T]) addAfter(key cache.ObjectName, pause time.Duration) {
	f.queue.AddAfter(feedItem{key: key}, pause)
}

// setStages replaces the stages and applies them to the objects that exist.
func (f *feed[T]) setStages(stages lifecycle.Lifecycle) {
	f.stages.Store(&stages)
	f.all(func(key cache.ObjectName) { f.queue.Add(feedItem{key: key, afresh: true}) })
}

// Get and Version make a feed the controller's source of stages.

func (f *feed[T]) Get() lifecycle.Lifecycle { return *f.stages.Load() }

func (f *feed[T]) Version() string { return "" }

// resyncSoon has every object looked at again, because a stage was not played.
func (f *feed[T]) resyncSoon() {
	select {
	case f.lost <- struct{}{}:
	default:
	}
}

type lostWriteKey struct{}

// watchWrites returns a context whose lost writes cause a resync of f.
func (f *feed[T]) watchWrites(ctx context.Context) context.Context {
	return context.WithValue(ctx, lostWriteKey{}, f.resyncSoon)
}

func reportLostWrite(ctx context.Context) {
	if resync, ok := ctx.Value(lostWriteKey{}).(func()); ok {
		resync()
	}
}

// run feeds the controller until ctx ends.
func (f *feed[T]) run(ctx context.Context) {
	go func() {
		defer f.queue.ShutDown()
		for {
			select {
			case <-ctx.Done():
				return
			case <-f.lost:
				if kube.Sleep(ctx, resyncPause) == nil {
					f.all(f.add)
				}
			}
		}
	}()
	work(ctx, f.queue, func(item feedItem) {
		obj, playable := f.lookup(item.key)
		if !playable || item.afresh {
			// A deletion is the one event that makes upstream cancel a delayed stage.
			named := f.blank()
			named.SetNamespace(item.key.Namespace)
			named.SetName(item.key.Name)
			f.send(ctx, informer.Deleted, named)
		}
		if playable {
			f.send(ctx, informer.Modified, obj)
		}
	})
}

func (f *feed[T]) send(ctx context.Context, eventType informer.EventType, obj T) {
	select {
	case f.events <- informer.Event[T]{Type: eventType, Object: obj}:
	case <-ctx.Done():
	}
}
