package kwok

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/names"
)

// What a kubelet writes is compared in test/kubelet. These tests are of what happens over time.

func requestsCPU(quantity string) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse(quantity)}
	}
}

func TestRoomIsCountedAcrossEndsAndRestarts(t *testing.T) {
	f := installed(t)
	stop := f.runLocal(shared.Config, f.config())
	node := f.addNode()
	f.awaitPhase(f.addPod(node, annotations{names.ExitCode: "0"}, requestsCPU("40"), restartPolicy(corev1.RestartPolicyNever)), corev1.PodSucceeded)
	f.deletePod(f.awaitReady(f.addPod(node, nil, requestsCPU("40"))).Name)
	big := f.awaitReady(f.addPod(node, nil, requestsCPU("40"))).Name
	stop()

	// This one is listed before the pod that holds the room.
	late := f.addPod(node, nil, requestsCPU("40"), func(pod *corev1.Pod) { pod.Name = "a" })
	f.runLocal(shared.Config, f.config())
	equal(f, "reason", f.awaitPhase(late, corev1.PodFailed).Status.Reason, "OutOfcpu")

	small := f.awaitReady(f.addPod(node, nil, requestsCPU("1"))).Name
	f.patchPod(small, `{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "30"}}}]}}`, "resize")
	allocated := func(pod *corev1.Pod) int64 { return pod.Status.ContainerStatuses[0].AllocatedResources.Cpu().Value() }
	deferred := func(pod *corev1.Pod) bool {
		return findCondition(pod, corev1.PodResizePending).Reason == corev1.PodReasonDeferred
	}
	f.awaitPod(small, "deferred", deferred)
	f.catchUp(node)
	equal(f, "CPUs while deferred", allocated(f.pod(small)), 1)
	f.deletePod(big)
	f.awaitPod(small, "resized", func(pod *corev1.Pod) bool { return allocated(pod) == 30 && !deferred(pod) })
	equal(f, "reason", f.awaitPhase(f.addPod(node, nil, requestsCPU("40")), corev1.PodFailed).Status.Reason, "OutOfcpu")
}

func TestWritesOfAPodsLife(t *testing.T) {
	f := installed(t)
	var mu sync.Mutex
	writes := map[string]int{}
	c := f.config()
	c.ServiceAccount = ""
	f.runLocal(f.proxy(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if _, name, ofPod := strings.Cut(r.URL.Path, "/pods/"); r.Method != http.MethodGet && (ofPod || strings.HasSuffix(r.URL.Path, "/events")) {
			mu.Lock()
			writes[name]++
			mu.Unlock()
		}
		next.ServeHTTP(w, r)
	}), c)
	node := f.addNode()
	plain := f.awaitReady(f.addPod(node, nil, requestsCPU("1"))).Name
	timed := f.addPod(node, annotations{names.StartDelay: "10ms", names.RunTime: "10ms"}, restartPolicy(corev1.RestartPolicyNever))
	f.awaitPhase(timed, corev1.PodSucceeded)
	f.deletePod(plain)

	mu.Lock()
	defer mu.Unlock()
	if diff := cmp.Diff(map[string]int{plain + "/status": 1, plain: 1, timed + "/status": 3}, writes); diff != "" {
		t.Error(diff)
	}
}

func TestEachStartHasItsEvents(t *testing.T) {
	f := installed(t)
	c := f.config()
	c.Events = true
	f.runLocal(shared.Config, c)
	name := f.awaitReady(f.addPod(f.addNode(), nil)).Name
	f.patchPod(name, `{"spec": {"containers": [{"name": "app", "image": "example.com/app:2"}]}}`)
	f.eventually("the events of two starts", func() (bool, any) {
		events, err := f.Typed.CoreV1().Events(f.name).List(t.Context(), metav1.ListOptions{FieldSelector: "source=kubelet,involvedObject.fieldPath=spec.containers{app}"})
		f.check(err)
		var reasons []string
		for _, event := range events.Items {
			reasons = append(reasons, event.Reason)
		}
		return slices.Equal(reasons, []string{"Pulled", "Created", "Started", "Pulled", "Created", "Started"}), reasons
	})
}
