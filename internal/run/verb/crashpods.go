package verb

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type crashPods struct{ podChoice }

func readCrashPods(d *scenario.Draft, keys *podFaultKeys) engine.Action {
	return &crashPods{readPodChoice(d, keys)}
}

// Do implements engine.Action.
func (a *crashPods) Do(ctx context.Context, s *engine.Step) error {
	return a.disrupt(ctx, s, func(ctx context.Context, pods []judge.Pod) error {
		s.Append(timeline.HitAtOnce{Pods: uidsOf(pods)})
		return cluster.Each(ctx, len(pods), func(ctx context.Context, i int) error { return crashPod(ctx, s, pods[i]) })
	})
}

// crashPod writes what a kubelet would of a crash. A stage restarts the pod.
func crashPod(ctx context.Context, s *engine.Step, ref judge.Pod) error {
	pods := s.Cluster.Client.Typed.CoreV1().Pods(ref.Namespace)
	crashesBefore := int32(-1)
	return cluster.Blame(ctx, "crash pod "+ref.Name, kube.IgnoreNotFound(kube.RetryConflicts(ctx, func() error {
		pod, err := pods.Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil || pod.UID != ref.UID || len(pod.Status.ContainerStatuses) == 0 {
			return err
		}
		// A write whose answer was lost must not crash the pod twice.
		var crashes int32
		for _, container := range pod.Status.ContainerStatuses {
			crashes += container.RestartCount
			if container.State.Running == nil {
				crashes++
			}
		}
		if crashesBefore >= 0 && crashes > crashesBefore {
			return nil
		}
		crashesBefore = crashes
		markCrashed(pod, metav1.NewTime(s.Timestamp()))
		_, err = pods.UpdateStatus(ctx, pod, metav1.UpdateOptions{})
		return err
	})))
}

func markCrashed(pod *corev1.Pod, now metav1.Time) {
	const killed = 137
	for i, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady || condition.Type == corev1.ContainersReady {
			pod.Status.Conditions[i] = corev1.PodCondition{
				Type: condition.Type, Status: corev1.ConditionFalse, Reason: "ContainersNotReady", LastTransitionTime: now,
			}
		}
	}
	for i := range pod.Status.ContainerStatuses {
		container := &pod.Status.ContainerStatuses[i]
		if running := container.State.Running; running != nil {
			container.Ready, container.Started = false, new(false)
			container.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
				ExitCode: killed, Reason: "Error", ContainerID: container.ContainerID, StartedAt: running.StartedAt, FinishedAt: now,
			}}
		}
	}
	if len(kubelet.Restarted(&pod.Spec, killed)) == 0 {
		pod.Status.Phase = corev1.PodFailed
	}
}
