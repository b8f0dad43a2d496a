package observe

import (
	"context"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/scalesim/scalesim/internal/kube"
)

// arrival says when and how an event came.
type arrival struct {
	at time.Duration
	// initial events describe what was there before the watch began.
	initial bool
	// late events were found by listing again, some time after they happened.
	late bool
}

// feed is one watch. It is the reflector's store, so no whole object is cached
// and no queue stands between an event and its timestamp.
type feed[T runtime.Object] struct {
	*Observer
	update func(T, arrival)
	remove func(types.UID, arrival)

	known  map[types.UID]struct{}
	synced chan struct{}
}

// source is the part of a client-go client that a feed uses.
type source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// plainList keeps the reflector from streaming its first list, which some
// servers lack, and whose failures it would retry without ever reporting them.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// follow runs a watch until ctx ends and returns once it is in sync. The
// handlers are called with the lock held.
func follow[T, L runtime.Object](ctx context.Context, o *Observer, what string, from source[L], selector string,
	update func(T, arrival), remove func(types.UID, arrival),
) error {
	f := &feed[T]{Observer: o, update: update, remove: remove, synced: make(chan struct{})}
	reflector := cache.NewReflectorWithOptions(plainList{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The latest state: an older one would bring deleted objects back.
			options.LabelSelector, options.ResourceVersion = selector, ""
			var list L
			err := kube.Retry(ctx, func() (err error) {
				list, err = from.List(ctx, options)
				return err
			})
			return list, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (w watch.Interface, err error) {
			options.LabelSelector = selector
			return w, kube.Retry(ctx, func() (err error) {
				w, err = from.Watch(ctx, options)
				return err
			})
		},
	}}, nil, f, cache.ReflectorOptions{Name: what, TypeDescription: what})

	failed := make(chan error, 1)
	go func() {
		quiet := klog.NewContext(ctx, logr.Discard())
		for pause := 20 * time.Millisecond; ctx.Err() == nil; _ = kube.Sleep(ctx, pause) {
			err := reflector.ListAndWatchWithContext(quiet)
			if f.known == nil {
				failed <- err
				return
			}
			if pause = min(2*pause, 2*time.Second); err == nil {
				pause = 20 * time.Millisecond
			}
		}
	}()
	select {
	case <-f.synced:
		return nil
	case err := <-failed:
		if ctx.Err() == nil {
			return fmt.Errorf("watch %s: %w", what, err)
		}
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (f *feed[T]) Add(item any) error { return f.Update(item) }

func (f *feed[T]) Update(item any) error { return f.event(item, false) }

func (f *feed[T]) Delete(item any) error { return f.event(item, true) }

func (f *feed[T]) Resync() error { return nil }

func (f *feed[T]) event(item any, deleted bool) error {
	when := arrival{at: f.Now()}
	f.mu.Lock()
	defer f.mu.Unlock()
	// A deletion carries the last state, which may be the only news of it.
	uid, err := f.put(item, when)
	if err == nil && deleted {
		delete(f.known, uid)
		f.remove(uid, when)
	}
	f.notify()
	return err
}

func (f *feed[T]) put(item any, when arrival) (types.UID, error) {
	object, ok := item.(T)
	accessor, err := meta.Accessor(item)
	if !ok || err != nil {
		return "", fmt.Errorf("unexpected %T in a watch", item)
	}
	f.known[accessor.GetUID()] = struct{}{}
	f.update(object, when)
	return accessor.GetUID(), nil
}

// Replace takes a whole list. After the first, it follows a gap in the watch,
// and whatever it lacks was deleted during that gap.
func (f *feed[T]) Replace(items []any, _ string) error {
	when := arrival{at: f.Now(), initial: f.known == nil, late: f.known != nil}
	f.mu.Lock()
	defer f.mu.Unlock()
	before := f.known
	f.known = make(map[types.UID]struct{}, len(items))
	if when.initial {
		defer close(f.synced)
	} else {
		f.Gaps++
	}
	for _, item := range items {
		if _, err := f.put(item, when); err != nil {
			return err
		}
	}
	for uid := range before {
		if _, ok := f.known[uid]; !ok {
			f.remove(uid, when)
		}
	}
	f.notify()
	return nil
}
