package installer

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// diagnose says what a Deployment's pod is doing, and whether that is unlikely
// to pass by itself.
func diagnose(ctx context.Context, c *kube.Client, d *appsv1.Deployment) (why string, stuck bool) {
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			return "its pod cannot be created: " + condition.Message, true
		}
	}
	pods, err := c.Typed.CoreV1().Pods(d.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(d.Spec.Selector)})
	if err != nil {
		return fmt.Sprintf("its pods cannot be listed: %v", err), false
	}
	if len(pods.Items) == 0 {
		return "it has no pod; is the controller manager running?", true
	}
	pod := slices.MaxFunc(pods.Items, func(a, b corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	if pod.Spec.NodeName != "" {
		node, err := c.Typed.CoreV1().Nodes().Get(ctx, pod.Spec.NodeName, metav1.GetOptions{})
		if err == nil && isFake(node) {
			return fmt.Sprintf("its pod %s is on the fake node %s, where nothing really runs", pod.Name, node.Name), true
		}
	}
	why, stuck = diagnosePod(&pod)
	return fmt.Sprintf("its pod %s %s", pod.Name, why), stuck
}

func diagnosePod(pod *corev1.Pod) (why string, stuck bool) {
	if pod.Spec.NodeName == "" {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return "cannot be scheduled: " + strings.TrimSuffix(condition.Message, ".") + "; without a real node, use the local controller", true
			}
		}
		return "has not been scheduled; is the scheduler running?", true
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting, exited := status.State.Waiting, status.State.Terminated
		if exited == nil {
			exited = status.LastTerminationState.Terminated
		}
		switch {
		case !status.Ready && exited != nil && exited.ExitCode != 0:
			return strings.TrimSpace(fmt.Sprintf("exited with status %d (%s) %s", exited.ExitCode, exited.Reason, exited.Message)), true
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return fmt.Sprintf("is in %s: %s", waiting.Reason, waiting.Message), true
		}
	}
	// A kubelet reports on the containers as soon as it has accepted the pod.
	if len(pod.Status.ContainerStatuses) == 0 && pod.Status.Phase == corev1.PodPending {
		return fmt.Sprintf("has not been started by the kubelet of %s", pod.Spec.NodeName), true
	}
	return fmt.Sprintf("is %s on %s; see kubectl -n %s logs %[4]s", pod.Status.Phase, pod.Spec.NodeName, pod.Namespace, pod.Name), false
}

func isFake(node *corev1.Node) bool {
	return node.Annotations[names.KWOKNode] == names.Fake || node.Labels[names.Node] != "" || node.Labels["type"] == "kwok" ||
		strings.HasPrefix(node.Status.NodeInfo.ContainerRuntimeVersion, "kwok")
}

func nodeReady(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// abridge joins the first few of a sorted list.
func abridge(names []string) string { return abridgeTo(5, names) }

func abridgeTo(most int, names []string) string {
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
