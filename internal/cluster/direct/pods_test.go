package direct

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

func TestWatchesShareAPodAndNobodyElseDoes(t *testing.T) {
	plain := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)
	sharer := SharePods(plain)
	version := func(n int) []byte {
		return []byte(runtime.EncodeOrDie(scheme.Codecs.EncoderForVersion(plain, corev1.SchemeGroupVersion), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: fmt.Sprint(n), ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "test"}}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}},
		}))
	}
	decode := func(with runtime.Decoder, data []byte, into runtime.Object) *corev1.Pod {
		t.Helper()
		object, kind, err := with.Decode(data, nil, into)
		if err != nil || kind.Kind != "Pod" {
			t.Fatal(kind, err)
		}
		return object.(*corev1.Pod)
	}
	shared := func(a, b *corev1.Pod) bool { return &a.Spec.Containers[0] == &b.Spec.Containers[0] }

	buffer := version(1)
	first := decode(sharer, buffer, nil)
	first.ManagedFields = nil // as an informer trims it
	copy(buffer, version(2))  // as a watch reuses its buffer
	if next := decode(sharer, buffer, nil); next.ResourceVersion != "2" || shared(first, next) {
		t.Errorf("another version came out as %s", next.ResourceVersion)
	}
	second := decode(sharer, version(1), nil)
	if !shared(first, second) || !equality.Semantic.DeepEqual(second, decode(plain, version(1), nil)) {
		t.Errorf("a second watch got %v, shared: %t", second, shared(first, second))
	}
	if shared(first, decode(sharer, version(1), &corev1.Pod{})) {
		t.Error("the answer to a request is shared")
	}
	for n := range recentPods {
		decode(sharer, version(n+2), nil)
	}
	if shared(first, decode(sharer, version(1), nil)) {
		t.Error("old pods are never let go")
	}
	for range 2 {
		if object, _, err := sharer.Decode(version(1)[:40], nil, nil); err == nil {
			t.Errorf("half a pod came out as %v", object)
		}
	}
}
