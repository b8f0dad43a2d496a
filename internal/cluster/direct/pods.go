package direct

import (
	"bytes"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/lru"
)

// recentPods is how far one watch may lag behind another and still share its pods.
const recentPods = 2048

// podPrefix begins a pod in Kubernetes' protobuf: the magic number, the version and the kind.
var podPrefix = []byte("k8s\x00\n\t\n\x02v1\x12\x03Pod\x12")

// SharePods wraps a protobuf serializer so that the watches of several informers get one decoded
// pod between them. Each has its own Pod struct, since informers trim its fields, but all
// that the struct points to is shared. So it must be left unchanged, as in any informer's cache.
func SharePods(protobuf runtime.Serializer) runtime.Serializer {
	return &podSharer{Serializer: protobuf, recent: lru.New(recentPods)}
}

type podSharer struct {
	runtime.Serializer
	mu     sync.Mutex
	recent *lru.Cache
}

type decodedPod struct {
	once   sync.Once
	object runtime.Object
	kind   *schema.GroupVersionKind
	err    error
}

func (s *podSharer) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	// The answer to a request is decoded into an object of the caller's, who is free to change it.
	if into != nil || !bytes.HasPrefix(data, podPrefix) {
		return s.Serializer.Decode(data, defaults, into)
	}
	d := s.entry(string(data))
	d.once.Do(func() { d.object, d.kind, d.err = s.Serializer.Decode(data, nil, nil) })
	if d.err != nil {
		return nil, d.kind, d.err
	}
	return new(*d.object.(*corev1.Pod)), new(*d.kind), nil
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
