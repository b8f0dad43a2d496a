package kwok

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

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

	whole := f.awaitReady(f.addPod(node, nil, func(pod *corev1.Pod) {
		pod.Spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("1")}}
	})).Name
	f.patchPod(whole, `{"spec": {"resources": {"requests": {"cpu": "40"}}}}`, "resize")
	f.awaitPod(whole, "deferred", deferred)

	f.awaitReady(f.addPod(node, nil, requestsCPU("40"), func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "system-node-critical" }))
	equal(f, "reason of the pod that made room", f.pod(small).Status.Reason, "Preempting")
}

func TestAVolumeAttachesToOneNode(t *testing.T) {
	f := installed(t)
	stop := f.runLocal(shared.Config, f.config())
	here, there := f.addNode(), f.addNode()
	f.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
		storageClassName: nfs, accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, nfs: {server: nfs.invalid, path: /}}}`, f.name))
	for name, spec := range map[string]string{
		"disk": "scalesim, accessModes: [ReadWriteOnce]", "share": "scalesim, accessModes: [ReadWriteMany]", "nfs": "nfs, accessModes: [ReadWriteOnce]",
	} {
		f.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s}, spec: {storageClassName: %s, resources: {requests: {storage: 1Gi}}}}`, name, spec))
	}
	uses := func(claim string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}}
		}
	}
	for _, claim := range []string{"share", "nfs"} {
		f.awaitReady(f.addPod(here, nil, uses(claim)))
		f.awaitReady(f.addPod(there, nil, uses(claim)))
	}

	first, second := f.awaitReady(f.addPod(here, nil, uses("disk"))).Name, f.awaitReady(f.addPod(here, nil, uses("disk"))).Name
	// This one is listed before the pods that have the volume.
	late := f.addPod(there, annotations{names.StartDelay: "500ms"}, uses("disk"), func(pod *corev1.Pod) { pod.Name = "a" })
	held := func(pod *corev1.Pod) bool {
		return strings.HasSuffix(waiting(pod).Message, "ReadWriteOnce, and in use on node "+here)
	}
	f.awaitPod(late, "held", held)
	impatient := f.addPod(there, nil, uses("disk"), func(pod *corev1.Pod) { pod.Spec.ActiveDeadlineSeconds = new(int64(1)) })
	equal(f, "reason", f.awaitPhase(impatient, corev1.PodFailed).Status.Reason, "DeadlineExceeded")
	stop()
	f.runLocal(shared.Config, f.config())
	f.deletePod(first)
	f.catchUp(there)
	equal(f, "held while a pod is left", held(f.pod(late)), true)
	begin := time.Now()
	f.deletePod(second)
	f.awaitReady(late)
	equal(f, "its start delay came afterwards", time.Since(begin) >= 500*time.Millisecond, true)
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
	if diff := cmp.Diff(map[string]int{plain + "/status": 2, plain: 1, timed + "/status": 3}, writes); diff != "" {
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
