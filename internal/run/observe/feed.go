package observe

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// feed is one watch. It is the reflector's store, so no whole object is cached
// and nothing stands between an event and its timestamp.
type feed struct {
	resource            schema.GroupVersionResource
	namespace, selector string
	// step is the one whose query it is, if any.
	step timeline.ID
	// seen and gone, which may be nil, make the events when they are taken.
	seen func(metav1.Object) []timeline.Event
	gone func(uid types.UID, name string) timeline.Event
	// climbs says that the objects' owners are to be watched too.
	climbs bool

	ctx      context.Context
	observer *Observer
	synced   chan struct{}
	// known, which holds names, and position, the latest version seen, are under the observer's lock.
	known    map[types.UID]string
	position version
}

// version orders the changes of one resource. It is 0 where a server's versions are not numbers.
type version uint64

func versionOf(resourceVersion string) version {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return version(n)
}

// follow runs a feed until ctx ends, and returns once it is in sync.
func follow[L runtime.Object](ctx context.Context, o *Observer, from kube.Source[L], f *feed) error {
	f.ctx, f.observer, f.synced = ctx, o, make(chan struct{})
	failed := make(chan error, 1)
	go func() {
		kube.Follow(ctx, from, metav1.ListOptions{LabelSelector: f.selector}, f, func(err error) (giveUp bool) {
			if f.known == nil {
				failed <- err
			}
			return f.known == nil
		})
		o.mu.Lock()
		defer o.mu.Unlock()
		delete(o.feeds, f)
	}()
	select {
	case <-f.synced:
		return nil
	case err := <-failed:
		if ctx.Err() == nil {
			return fmt.Errorf("watch %s: %w", f.resource.Resource, err)
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (f *feed) Add(item any) error    { return f.event(item.(metav1.Object), false) }
func (f *feed) Update(item any) error { return f.event(item.(metav1.Object), false) }
func (f *feed) Delete(item any) error { return f.event(item.(metav1.Object), true) }
func (f *feed) Resync() error         { return nil }

func (f *feed) event(object metav1.Object, deleted bool) error {
	f.observer.mu.Lock()
	defer f.observer.mu.Unlock()
	f.note(object)
	var gone map[types.UID]string
	if deleted {
		delete(f.known, object.GetUID())
		gone = map[types.UID]string{object.GetUID(): object.GetName()}
	}
	// A deletion carries the last state, which may be the only news of it.
	f.emit(timeline.Entry{}, []any{object}, gone)
	return nil
}

func (f *feed) note(object metav1.Object) {
	f.known[object.GetUID()], f.position = object.GetName(), max(f.position, versionOf(object.GetResourceVersion()))
	if owner := manifest.Owner(object); owner != nil && f.climbs && !standsForProcess(object) {
		f.observer.climb(owner.APIVersion, owner.Kind, owner.UID)
	}
	if !f.observer.options.SkipOwners && usesDevices(object) {
		f.observer.startDevices()
	}
}

func (f *feed) emit(entry timeline.Entry, seen []any, gone map[types.UID]string) {
	entry.Step = f.step
	// Heartbeats never stop.
	if f.resource.Resource != "nodes" && f.resource.Resource != "leases" {
		f.observer.changed = time.Now()
	}
	f.observer.emit(entry, func() (events []timeline.Event) {
		for _, object := range seen {
			if object := object.(metav1.Object); !standsForProcess(object) {
				events = append(events, f.seen(object)...)
			}
		}
		for uid, name := range gone {
			if f.gone != nil {
				events = append(events, f.gone(uid, name))
			}
		}
		return events
	})
}

func standsForProcess(object metav1.Object) bool { return object.GetLabels()[names.Process] != "" }

// reading makes a feed's seen of a function that reads one type.
func reading[T metav1.Object, E any](read func(T) E) func(metav1.Object) []timeline.Event {
	return func(object metav1.Object) []timeline.Event { return []timeline.Event{read(object.(T))} }
}

// Replace takes a whole list. After the first, it follows a gap in the watch,
// and whatever it lacks was deleted during that gap.
func (f *feed) Replace(items []any, resourceVersion string) error {
	f.observer.mu.Lock()
	defer f.observer.mu.Unlock()
	before := f.known
	f.known, f.position = make(map[types.UID]string, len(items)), versionOf(resourceVersion)
	for _, item := range items {
		f.note(item.(metav1.Object))
	}
	maps.DeleteFunc(before, func(uid types.UID, _ string) bool {
		_, still := f.known[uid]
		return still
	})
	f.emit(timeline.Entry{Initial: before == nil, Late: before != nil}, items, before)
	if before == nil {
		f.observer.feeds[f] = struct{}{}
		close(f.synced)
	}
	return nil
}
