package direct

import (
	"bytes"
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

// recentPods is how far one watch may lag behind another and still share its pods.
const recentPods = 2048

// podPrefix begins a pod in Kubernetes' protobuf: the magic number, the version and the kind.
var podPrefix = []byte("k8s\x00\n\t\n\x02v1\x12\x03Pod\x12")

// SharePods wraps a protobuf serializer so that the watches of several informers get one decoded
// pod between them. So it must be left unchanged, even by an informer's transform, but for its managed fields.
func SharePods(protobuf runtime.Serializer) runtime.Serializer {
	phase := func(pod *corev1.Pod) string { return string(pod.Status.Phase) }
	return &podSharer{Serializer: protobuf, decoder: ShareWithSiblings(protobuf, phase), recent: lru.New(recentPods)}
}

type podSharer struct {
	runtime.Serializer
	decoder runtime.Decoder
	mu      sync.Mutex
	recent  *lru.Cache
}

type decodedPod struct {
	once sync.Once
	pod  *corev1.Pod
	kind *schema.GroupVersionKind
	err  error
}

func (s *podSharer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	// The answer to a request is decoded into an object of the caller's, who is free to change it.
	if into != nil || !bytes.HasPrefix(data, podPrefix) {
		return s.Serializer.Decode(data, defaults, into)
	}
	d := s.entry(string(data))
	d.once.Do(func() {
		var object runtime.Object
		if object, d.kind, d.err = s.decoder.Decode(data, nil, nil); d.err == nil {
			d.pod = object.(*corev1.Pod)
			// Each client empties this next, which then changes nothing under another's eyes.
			d.pod.TypeMeta = metav1.TypeMeta{}
		}
	})
	switch {
	case d.err != nil:
		return nil, d.kind, d.err
	case d.pod.ManagedFields != nil: // informers trim these
		return new(*d.pod), new(*d.kind), nil
	}
	return d.pod, new(*d.kind), nil
}

func (s *podSharer) entry(data string) *decodedPod {
	s.mu.Lock()
	defer s.mu.Unlock()
	entry, seen := s.recent.Get(data)
	if !seen {
		entry = &decodedPod{}
		s.recent.Add(data, entry)
	}
	return entry.(*decodedPod)
}

// recentFamilies is how many workloads may change at once and still share.
const recentFamilies = 1024

// ShareWithSiblings wraps a decoder of watches so that the pods of one workload hold one copy of what
// they have in common. That is most of a pod, and in a large cluster pods are most of what the collector marks.
// P is the type of pod that the decoder makes. All that it points to must be left unchanged, as in any cache.
func ShareWithSiblings[P any](decoder runtime.Decoder, phase func(*P) string) runtime.Decoder {
	return siblingSharer[P]{decoder, phase, lru.New(recentFamilies)}
}

type siblingSharer[P any] struct {
	decoder runtime.Decoder
	phase   func(*P) string
	latest  *lru.Cache
}

// family only has to be a good guess, since nothing is shared without being compared.
type family struct{ namespace, generateName, phase string }

func (s siblingSharer[P]) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := s.decoder.Decode(data, defaults, into)
	pod, isPod := any(object).(*P)
	if err != nil || into != nil || !isPod {
		return object, kind, err
	}
	meta := object.(metav1.Object)
	key := family{meta.GetNamespace(), meta.GetGenerateName(), s.phase(pod)}
	if sibling, known := s.latest.Get(key); known {
		share(reflect.ValueOf(pod).Elem(), reflect.ValueOf(sibling).Elem())
	}
	s.latest.Add(key, new(*pod)) // a copy, because the caller may yet set the struct's own fields
	return object, kind, nil
}

// share makes each part of fresh that equals the same part of old point to old's memory, and says whether all of it does.
func share(fresh, old reflect.Value) (equal bool) {
	if !fresh.CanSet() { // inside a time or a quantity
		return fresh.Comparable() && fresh.Equal(old)
	}
	switch fresh.Kind() {
	case reflect.Struct:
		equal = true
		for i := range fresh.NumField() {
			equal = share(fresh.Field(i), old.Field(i)) && equal
		}
		return equal
	case reflect.Pointer, reflect.Slice, reflect.Map:
		if fresh.IsNil() || old.IsNil() {
			return fresh.IsNil() && old.IsNil()
		}
		equal = shareContents(fresh, old)
	default:
		equal = fresh.Equal(old)
	}
	if equal {
		fresh.Set(old)
	}
	return equal
}

func shareContents(fresh, old reflect.Value) bool {
	switch {
	case fresh.Kind() == reflect.Pointer:
		return share(fresh.Elem(), old.Elem())
	case fresh.Kind() == reflect.Map || fresh.Type().Elem().Kind() == reflect.Uint8:
		return reflect.DeepEqual(fresh.Interface(), old.Interface())
	}
	equal := fresh.Len() == old.Len()
	for i := range min(fresh.Len(), old.Len()) {
		equal = share(fresh.Index(i), old.Index(i)) && equal
	}
	return equal
}
