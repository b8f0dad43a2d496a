package direct

import (
	"math/rand"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/apitesting/fuzzer"
	"k8s.io/apimachinery/pkg/api/resource"
	metafuzzer "k8s.io/apimachinery/pkg/apis/meta/fuzzer"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

var plain = protobuf.NewSerializer(scheme.Scheme, scheme.Scheme)

func encode(pod *corev1.Pod) []byte {
	return []byte(runtime.EncodeOrDie(scheme.Codecs.EncoderForVersion(plain, corev1.SchemeGroupVersion), pod))
}

func decode(t *testing.T, with runtime.Decoder, data []byte, into runtime.Object) *corev1.Pod {
	t.Helper()
	object, kind, err := with.Decode(data, nil, into)
	if err != nil || kind.Kind != "Pod" {
		t.Fatal(kind, err)
	}
	return object.(*corev1.Pod)
}

func onePhase(*corev1.Pod) string { return "" }

func TestSiblingsShareWhatIsEqual(t *testing.T) {
	replica := func(name, cpu string) []byte {
		return encode(&corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, GenerateName: "web-", Labels: map[string]string{"app": "web"}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{
				Args: []string{"serve"}, VolumeMounts: []corev1.VolumeMount{{Name: name}},
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse(cpu)}},
			}}},
		})
	}
	same := func(a, b any) bool { return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer() }
	sharer := ShareWithSiblings(plain, onePhase)
	a, b, c := decode(t, sharer, replica("a", "1"), nil), decode(t, sharer, replica("b", "1"), nil), decode(t, sharer, replica("c", "2"), nil)
	inA, inB, inC := a.Spec.Containers[0], b.Spec.Containers[0], c.Spec.Containers[0]
	if !same(a.Labels, c.Labels) || !same(inA.Args, inC.Args) || !same(inA.Resources.Requests, inB.Resources.Requests) {
		t.Error("equal parts are not shared")
	}
	if inB.VolumeMounts[0].Name != "b" || inC.Resources.Requests.Cpu().Value() != 2 {
		t.Errorf("parts that differ came out as %v and %v", inB, inC)
	}
	if same(a.Labels, decode(t, sharer, replica("d", "1"), &corev1.Pod{}).Labels) {
		t.Error("an object of the caller's is shared")
	}
}

func TestAListIsNotTakenForOneThatBeginsAlike(t *testing.T) {
	sharer := ShareWithSiblings(plain, onePhase)
	for _, want := range [][]string{{"a", "b"}, {"a"}, {"a", "b"}} {
		data := encode(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Finalizers: want}})
		if got := decode(t, sharer, data, nil).Finalizers; !reflect.DeepEqual(got, want) {
			t.Errorf("the finalizers %v came out as %v", want, got)
		}
	}
}

// Each pod is the one before it with one field drawn anew, at any depth.
func TestSharingChangesNoPod(t *testing.T) {
	random := rand.New(rand.NewSource(1))
	filler := fuzzer.FuzzerFor(metafuzzer.Funcs, random, scheme.Codecs).NilChance(0.2).NumElements(0, 2)
	var change func(reflect.Value)
	change = func(v reflect.Value) {
		switch deeper := random.Intn(12) > 0; {
		case deeper && v.Kind() == reflect.Pointer && !v.IsNil():
			change(v.Elem())
		case deeper && v.Kind() == reflect.Slice && v.Len() > 0:
			change(v.Index(random.Intn(v.Len())))
		case deeper && v.Kind() == reflect.Struct && v.NumField() > 0:
			change(v.Field(random.Intn(v.NumField())))
		case v.CanSet():
			filler.Fill(v.Addr().Interface())
		}
	}
	sharer, pod := ShareWithSiblings(plain, onePhase), &corev1.Pod{}
	var got, want []*corev1.Pod
	for range 1000 {
		change(reflect.ValueOf(pod).Elem())
		data := encode(pod)
		got, want = append(got, decode(t, sharer, data, nil)), append(want, decode(t, plain, data, nil))
	}
	for i := range got {
		if !reflect.DeepEqual(got[i], want[i]) {
			t.Fatalf("pod %d came out as %v, want %v", i, got[i], want[i])
		}
	}
}
