package direct

import (
	"bytes"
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
