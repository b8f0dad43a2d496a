package verb

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestACrashFollowsTheRestartPolicy(t *testing.T) {
	for policy, want := range map[corev1.RestartPolicy]string{
		corev1.RestartPolicyAlways:    "Running, 2 restarts, exited with 137",
		corev1.RestartPolicyOnFailure: "Running, 2 restarts, exited with 137",
		corev1.RestartPolicyNever:     "Failed, 2 restarts, exited with 137",
	} {
		pod := &corev1.Pod{
			Spec: corev1.PodSpec{RestartPolicy: policy, Containers: []corev1.Container{{Name: "app"}, {Name: "done"}}},
			Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
				{Name: "app", Ready: true, RestartCount: 2, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}},
				{Name: "done", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}},
			}},
		}
		for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReady, corev1.ContainersReady} {
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue})
		}
		markCrashed(pod, metav1.Now())

		app, done := pod.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[1]
		got := fmt.Sprintf("%s, %d restarts, exited with %d", pod.Status.Phase, app.RestartCount, app.State.Terminated.ExitCode)
		if got != want || app.Ready {
			t.Errorf("%s: got %s (ready: %t), want %s", policy, got, app.Ready, want)
		}
		if done.RestartCount != 0 || done.State.Terminated.ExitCode != 0 {
			t.Errorf("%s: a container that had ended became %+v", policy, done)
		}
		for _, condition := range pod.Status.Conditions {
			if (condition.Status == corev1.ConditionTrue) != (condition.Type == corev1.PodScheduled) {
				t.Errorf("%s: %s is %s", policy, condition.Type, condition.Status)
			}
		}
	}
}
