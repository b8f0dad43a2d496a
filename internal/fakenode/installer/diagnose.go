package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// How long a Deployment may stay in a state before it is given up on.
const (
	// startPatience allows for pulling an image.
	startPatience = 5 * time.Minute
	// silentPatience is for a state that a slow cluster could explain.
	silentPatience = 45 * time.Second
	// refusedPatience is for a scheduler or kubelet that has tried and failed.
	refusedPatience = 10 * time.Second
)

func podsOf(ctx context.Context, c *kube.Client, d *appsv1.Deployment) ([]corev1.Pod, error) {
	list, err := kube.List(ctx, c.Typed.CoreV1().Pods(d.Namespace).List, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return nil, fmt.Errorf("list the pods of Deployment %s/%s: %w", d.Namespace, d.Name, err)
	}
	return list.Items, nil
}

// diagnose says what a Deployment's pod is doing, and how long that is worth waiting out.
func diagnose(ctx context.Context, c *kube.Client, d *appsv1.Deployment) (why string, patience time.Duration) {
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return "its pod cannot be created: " + condition.Message, refusedPatience
		}
	}
	pods, err := podsOf(ctx, c, d)
	if err != nil {
		return err.Error(), startPatience
	}
	if len(pods) == 0 {
		return "it has no pod; is the controller manager running?", silentPatience
	}
	pod := slices.MaxFunc(pods, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if pod.Spec.NodeName != "" {
		node, err := c.Typed.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if err == nil && isFake(node) {
			return fmt.Sprintf("its pod %s is on the fake node %s, where nothing really runs", pod.Name, node.Name), refusedPatience
		}
	}
	why, patience = diagnosePod(&pod)
	// A volume or a network that cannot be set up shows only in events, which the user may not be allowed to read.
	if patience == startPatience && pod.Status.Phase == corev1.PodPending {
		events, err := c.Typed.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: "source=kubelet,type=Warning,involvedObject.uid=" + string(pod.UID)})
		if err == nil && len(events.Items) > 0 {
			last := slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
			why += fmt.Sprintf(", after %s: %s", last.Reason, last.Message)
			if last.Count > 3 {
				patience = silentPatience
			}
		}
	}
	return fmt.Sprintf("its pod %s %s", pod.Name, why), patience
}

func diagnosePod(pod *corev1.Pod) (why string, patience time.Duration) {
	if pod.Spec.NodeName == "" {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				cause, _, _ := strings.Cut(condition.Message, " preemption:")
				return "cannot be scheduled: " + strings.TrimSuffix(cause, ".") + "; make room on a real node, or use --controller local", refusedPatience
			}
		}
		return "has not been scheduled; is the scheduler running?", silentPatience
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return fmt.Sprintf("was ended by the kubelet of %s (%s): %s", pod.Spec.NodeName, pod.Status.Reason, pod.Status.Message), refusedPatience
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		switch waiting, exit := status.State.Waiting, lastExit(status); {
		case status.Ready || status.State.Running != nil:
		case exit != nil && status.RestartCount > 0 && exit.FinishedAt.Sub(exit.StartedAt.Time) < refusedPatience:
			return "keeps exiting at once, with " + describeExit(exit), 0
		case exit != nil:
			return "exited with " + describeExit(exit), silentPatience
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("is in %s: %s", waiting.Reason, waiting.Message), refusedPatience
		}
	}
	// A kubelet reports on the containers as soon as it has accepted the pod.
	if len(pod.Status.ContainerStatuses) == 0 && pod.Status.Phase == corev1.PodPending {
		return fmt.Sprintf("has not been started by the kubelet of %s", pod.Spec.NodeName), silentPatience
	}
	return fmt.Sprintf("is %s on %s", pod.Status.Phase, pod.Spec.NodeName), startPatience
}

func lastExit(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if status.State.Terminated != nil {
		return status.State.Terminated
	}
	return status.LastTerminationState.Terminated
}

// describeExit quotes the last line of the container's log, which the kubelet
// puts in the message. That of a process that was killed would explain nothing.
func describeExit(exit *corev1.ContainerStateTerminated) string {
	text, log := fmt.Sprintf("status %d (%s)", exit.ExitCode, exit.Reason), strings.TrimSpace(exit.Message)
	if log == "" || exit.ExitCode == 137 {
		return text
	}
	return fmt.Sprintf("%s: %.500s", text, log[strings.LastIndex(log, "\n")+1:])
}

// kwokStatus is that of KWOK's container, and empty until a kubelet reports.
func kwokStatus(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == pod.Spec.Containers[max(kwokContainer(&pod.Spec), 0)].Name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

func isFake(node *corev1.Node) bool {
	return node.Annotations[names.KWOKNode] == names.Fake || node.Labels[names.Node] != "" || node.Labels["type"] == "kwok" ||
		strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "kwok")
}

// abridge joins the first few of a sorted list.
func abridge(names []string) string { return abridgeTo(5, names) }

func abridgeTo(most int, names []string) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
