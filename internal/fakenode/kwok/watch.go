package kwok

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/kwok/pkg/log"

	"github.com/scalesim/scalesim/internal/kube"
)

// await calls request until it succeeds or ctx ends.
func await(ctx context.Context, what string, request func() error) error {
	report := waitReporter(ctx, what)
	return kube.RetryWhile(ctx, 0, func(err error) bool {
		report(err)
		return true
	}, request)
}

// waitReporter returns a function to call at each failure to get something. It
// is silent at first, because an install is usually a moment away, and later
// warns ever more rarely.
func waitReporter(ctx context.Context, what string) func(error) {
	const patience = 10 * time.Second
	var first, last time.Time
	var nextWarning time.Duration
	return func(err error) {
		if time.Since(last) > time.Minute {
			first, nextWarning = time.Now(), patience
		}
		last = time.Now()
		if last.Sub(first) > nextWarning && ctx.Err() == nil {
			log.FromContext(ctx).Warn("Still waiting for "+what, "err", err)
			nextWarning *= 2
		}
	}
}

type object interface {
	runtime.Object
	metav1.Object
}

// mirror keeps a value V for every object of type T in the cluster.
type mirror[T object, V any] struct {
	// keep makes the value to store, or declines the object.
	keep func(T) (V, bool)
	// changed is called after each change, one at a time, with the zero value
	// for an object that was or is absent.
	changed func(key cache.ObjectName, before, after V)
	// synced is closed once changed has seen the first list.
	synced chan struct{}
	once   sync.Once

	mu     sync.RWMutex
	values map[cache.ObjectName]V
}

func newMirror[T object, V any](keep func(T) (V, bool), changed func(cache.ObjectName, V, V)) *mirror[T, V] {
	return &mirror[T, V]{keep: keep, changed: changed, synced: make(chan struct{}), values: map[cache.ObjectName]V{}}
}

// keepWhole is the keep function of a mirror that stores every object.
func keepWhole[T object](obj T) (T, bool) { return obj, true }

// follow keeps m in step with the objects that from lists, until ctx ends.
func follow[L runtime.Object](ctx context.Context, m cache.ReflectorStore, what string, from kube.Source[L], selection metav1.ListOptions) {
	report := waitReporter(ctx, what)
	kube.Follow(ctx, from, selection, m, func(err error) bool {
		report(err)
		return false
	})
}

func (m *mirror[T, V]) get(key cache.ObjectName) V {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.values[key]
}

// each visits every value. The visitor must not use the mirror.
func (m *mirror[T, V]) each(visit func(cache.ObjectName, V)) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for key, value := range m.values {
		visit(key, value)
	}
}

func (m *mirror[T, V]) eachKey(visit func(cache.ObjectName)) {
	m.each(func(key cache.ObjectName, _ V) { visit(key) })
}

// ready waits for the first list, and reports false if ctx ends before it.
func (m *mirror[T, V]) ready(ctx context.Context) bool {
	select {
	case <-m.synced:
		return true
	case <-ctx.Done():
		return false
	}
}

func (m *mirror[T, V]) remove(key cache.ObjectName) {
	m.mu.Lock()
	before, ok := m.values[key]
	delete(m.values, key)
	m.mu.Unlock()
	if ok {
		var absent V
		m.changed(key, before, absent)
	}
}

// Add, Update, Delete, Replace and Resync make a mirror a cache.ReflectorStore.

func (m *mirror[T, V]) Add(obj any) error { return m.Update(obj) }

func (m *mirror[T, V]) Update(obj any) error {
	typed := obj.(T)
	typed.SetManagedFields(nil)
	key := cache.MetaObjectToName(typed)
	after, ok := m.keep(typed)
	if !ok {
		m.remove(key)
		return nil
	}
	m.mu.Lock()
	before := m.values[key]
	m.values[key] = after
	m.mu.Unlock()
	m.changed(key, before, after)
	return nil
}

func (m *mirror[T, V]) Delete(obj any) error {
	m.remove(cache.MetaObjectToName(obj.(T)))
	return nil
}

func (m *mirror[T, V]) Replace(list []any, _ string) error {
	gone := map[cache.ObjectName]bool{}
	m.each(func(key cache.ObjectName, _ V) { gone[key] = true })
	for _, obj := range list {
		delete(gone, cache.MetaObjectToName(obj.(T)))
		if err := m.Update(obj); err != nil {
			return err
		}
	}
	for key := range gone {
		m.remove(key)
	}
	m.once.Do(func() { close(m.synced) })
	return nil
}

func (m *mirror[T, V]) Resync() error { return nil }

// work handles a queue's items until it is shut down or ctx ends.
func work[T comparable](ctx context.Context, queue workqueue.TypedInterface[T], handle func(T)) {
	for ctx.Err() == nil {
		item, closed := queue.Get()
		if closed {
			return
		}
		handle(item)
		queue.Done(item)
	}
}
