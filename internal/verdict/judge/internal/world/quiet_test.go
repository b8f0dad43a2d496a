package world

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// refusedPod is a pod without an owner, as the scheduler leaves it in a cluster of so many nodes.
func refusedPod(nodes int, why string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "pod", Name: "pod"}}
	pod.Spec.SchedulerName, pod.Status.Phase = corev1.DefaultSchedulerName, corev1.PodPending
	pod.APIVersion, pod.Kind, pod.ResourceVersion = "v1", "Pod", fmt.Sprint(nodes)
	pod.Status.Conditions = []corev1.PodCondition{{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
		Message: fmt.Sprintf("0/%d nodes are available: %s. preemption: 0/%[1]d nodes are available: %[1]d Preemption is not helpful for scheduling.", nodes, why),
	}}
	return pod
}

// seeApplied plays a pod of the run's through both of its watches.
func (w *World) seeApplied(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(pod)
	if err != nil {
		t.Fatal(err)
	}
	resource, content := timeline.Resource{Kind: "Pod"}, &unstructured.Unstructured{Object: fields}
	if w.objects[pod.UID] == nil {
		w.Track(Answer{Request: Request{w.Now, &Requester{}}, Object: read(resource, content)})
	}
	w.see(timeline.PodOf(pod), timeline.ObjectSeen{Object: read(resource, content)})
}

func TestOtherOwnersNodesDoNotBreakTheQuiet(t *testing.T) {
	for why, held := range map[string]int{"2 Insufficient cpu": 0, "pod has unbound immediate PersistentVolumeClaims": 6} {
		w, heldAfter := newWorld(), -1
		for second := range 10 {
			w.seeApplied(t, refusedPod(2+second, why))
			w.Advance(w.Now)
			if heldAfter < 0 && w.All.Pods.Blocked == 1 {
				heldAfter = second
			}
		}
		if w.Quiet() != 9*time.Second || heldAfter != held {
			t.Errorf("%s: quiet for %s and held after %d s, want 9s and %d s", why, w.Quiet(), heldAfter, held)
		}
	}
}

func TestAClaimThatMovesOnStartsThePodsWaitAgain(t *testing.T) {
	w := newWorld()
	w.seeApplied(t, refusedPod(2, `persistentvolumeclaim "data" not found`))
	w.Advance(w.Now + claimQuiet - time.Second)
	w.seeApplied(t, refusedPod(3, "pod has unbound immediate PersistentVolumeClaims"))
	w.Advance(w.Now + claimQuiet)
	if w.All.Pods.Blocked != 0 {
		t.Error("the pod counts as pending, though its claim has only just been made")
	}
}

func TestAControllersNewReasonBreaksTheQuiet(t *testing.T) {
	w := newWorld()
	w.create("root", &Requester{})
	for i := range 3 {
		object := thing("root", "")
		object.SetResourceVersion(fmt.Sprint(2 + i))
		object.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False", "message": fmt.Sprint(i, " of 5 shards")}}}
		w.see(timeline.ObjectSeen{Object: read(timeline.Resource{Kind: "Thing"}, object)})
		if w.Quiet() != 0 {
			t.Errorf("quiet for %s after %q", w.Quiet(), w.objects["root"].Reason)
		}
	}
}
