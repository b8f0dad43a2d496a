package direct

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWatchesShareAPodAndNobodyElseDoes(t *testing.T) {
	sharer := SharePods(plain)
	version := func(n int) []byte {
		return encode(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web", ResourceVersion: fmt.Sprint(n), ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "test"}}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: fmt.Sprint("main", n)}}},
		})
	}
	shared := func(a, b *corev1.Pod) bool { return &a.Spec.Containers[0] == &b.Spec.Containers[0] }

	buffer := version(1)
	first := decode(t, sharer, buffer, nil)
	first.ManagedFields = nil // as an informer trims it
	copy(buffer, version(2))  // as a watch reuses its buffer
	if next := decode(t, sharer, buffer, nil); next.ResourceVersion != "2" || shared(first, next) {
		t.Errorf("another version came out as %s", next.ResourceVersion)
	}
	second, want := decode(t, sharer, version(1), nil), decode(t, plain, version(1), nil)
	want.TypeMeta = metav1.TypeMeta{} // as a typed client leaves it
	if !shared(first, second) || !equality.Semantic.DeepEqual(second, want) {
		t.Errorf("a second watch got %v, shared: %t", second, shared(first, second))
	}
	if shared(first, decode(t, sharer, version(1), &corev1.Pod{})) {
		t.Error("the answer to a request is shared")
	}
	if untracked := encode(&corev1.Pod{}); decode(t, sharer, untracked, nil) != decode(t, sharer, slices.Clone(untracked), nil) {
		t.Error("a pod with nothing to trim is copied")
	}
	for n := range recentPods {
		decode(t, sharer, version(n+2), nil)
	}
	if shared(first, decode(t, sharer, version(1), nil)) {
		t.Error("old pods are never let go")
	}
	for range 2 {
		if object, _, err := sharer.Decode(version(1)[:40], nil, nil); err == nil {
			t.Errorf("half a pod came out as %v", object)
		}
	}
}
