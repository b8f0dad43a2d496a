package kwok

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
)

// The statuses that are written directly. Where a bundled stage writes the same
// one, a test holds the two equal.

const containerCreating = "ContainerCreating"

func setAddresses(pod *corev1.Pod, hostIPs, podIPs []string) {
	status := &pod.Status
	status.HostIPs, status.PodIPs = nil, nil
	for _, ip := range hostIPs {
		status.HostIP, status.HostIPs = hostIPs[0], append(status.HostIPs, corev1.HostIP{IP: ip})
	}
	for _, ip := range podIPs {
		status.PodIP, status.PodIPs = podIPs[0], append(status.PodIPs, corev1.PodIP{IP: ip})
	}
}

// setRunning does to a plain pod what the bundled pod-ready stage does.
func setRunning(pod *corev1.Pod, now metav1.Time) {
	status := &pod.Status
	status.Phase = corev1.PodRunning
	setConditions(pod, corev1.PodCondition{Status: corev1.ConditionTrue}, now)
	started := func(c *corev1.Container, running bool) corev1.ContainerStatus {
		s := corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: c.Image, Ready: true, Started: &running,
			ContainerID: fmt.Sprintf("kwok://%x", sha256.Sum256([]byte(string(pod.UID)+"/"+c.Name+"/0"))),
			Resources:   &c.Resources, AllocatedResources: c.Resources.Requests,
		}
		if running {
			s.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
		} else {
			s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", ContainerID: s.ContainerID, StartedAt: now, FinishedAt: now}
		}
		return s
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		status.InitContainerStatuses = append(status.InitContainerStatuses, started(c, kubelet.IsSidecar(c)))
	}
	for i := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, started(&pod.Spec.Containers[i], true))
	}
	slices.SortFunc(status.ContainerStatuses, byName)
}

func byName(a, b corev1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) }

// setWaiting says why a Pending pod's containers do not start.
func setWaiting(pod *corev1.Pod, waiting *corev1.ContainerStateWaiting, now metav1.Time) {
	var names []string
	pod.Status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		names = append(names, c.Name)
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Started: new(false), State: corev1.ContainerState{Waiting: waiting},
		})
	}
	slices.SortFunc(pod.Status.ContainerStatuses, byName)
	setConditions(pod, corev1.PodCondition{
		Status: corev1.ConditionFalse, Reason: "ContainersNotReady", Message: fmt.Sprintf("containers with unready status: %s", names),
	}, now)
}

// setConditions writes the conditions of a pod that has been admitted and has not ended.
func setConditions(pod *corev1.Pod, ready corev1.PodCondition, now metav1.Time) {
	status := &pod.Status
	status.StartTime, status.ObservedGeneration = cmp.Or(status.StartTime, &now), pod.Generation
	yes := corev1.PodCondition{Status: corev1.ConditionTrue}
	sandbox := yes
	if status.PodIP == "" {
		sandbox.Status = corev1.ConditionFalse
	}
	setCondition(pod, corev1.ContainersReady, ready, now)
	setCondition(pod, corev1.PodInitialized, yes, now)
	setCondition(pod, corev1.PodReadyToStartContainers, sandbox, now)
	setCondition(pod, corev1.PodScheduled, yes, now)
	setCondition(pod, corev1.PodReady, ready, now)
}

// setCondition puts a condition last, in place of any of its type.
func setCondition(pod *corev1.Pod, kind corev1.PodConditionType, c corev1.PodCondition, now metav1.Time) {
	c.Type, c.ObservedGeneration, c.LastTransitionTime = kind, pod.Generation, now
	if old := findCondition(pod, kind); old.Status == c.Status && !old.LastTransitionTime.IsZero() {
		c.LastTransitionTime = old.LastTransitionTime
	}
	removeCondition(pod, kind)
	pod.Status.Conditions = append(pod.Status.Conditions, c)
}

// findCondition returns the zero value for a condition that the pod lacks.
func findCondition(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}

func removeCondition(pod *corev1.Pod, kind corev1.PodConditionType) {
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind })
}

func setRefused(pod *corev1.Pod, refusal *kubelet.Refusal, now metav1.Time) {
	status := &pod.Status
	status.Phase, status.Reason, status.Message = corev1.PodFailed, refusal.Reason, "Pod was rejected: "+refusal.Message
	status.StartTime, status.ObservedGeneration = &now, pod.Generation
	removeCondition(pod, corev1.PodScheduled)
}

// setResizeDeferred says that a pod's new size has to wait for room, or with nil that it no longer does.
func setResizeDeferred(pod *corev1.Pod, refusal *kubelet.Refusal, now metav1.Time) {
	if refusal == nil {
		removeCondition(pod, corev1.PodResizePending)
		return
	}
	setCondition(pod, corev1.PodResizePending, corev1.PodCondition{Status: corev1.ConditionTrue, Reason: corev1.PodReasonDeferred, Message: refusal.Message}, now)
}
