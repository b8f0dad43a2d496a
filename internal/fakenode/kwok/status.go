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

const (
	containerCreating = "ContainerCreating"
	podInitializing   = "PodInitializing"
)

// creatingReason is what a kubelet says of a container that it has yet to try.
func creatingReason(pod *corev1.Pod) string {
	if len(pod.Spec.InitContainers) > 0 {
		return podInitializing
	}
	return containerCreating
}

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
	setConditions(pod, holds, holds, now)
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		status.InitContainerStatuses = append(status.InitContainerStatuses, startedStatus(pod, c, kubelet.IsSidecar(c), now))
	}
	for i := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, startedStatus(pod, &pod.Spec.Containers[i], true, now))
	}
	slices.SortFunc(status.ContainerStatuses, byName)
}

// startedStatus is that of a container that runs, or else has completed.
func startedStatus(pod *corev1.Pod, c *corev1.Container, running bool, now metav1.Time) corev1.ContainerStatus {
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

func byName(a, b corev1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) }

// setWaiting says why a Pending pod's containers do not start, after some of its init containers have.
func setWaiting(pod *corev1.Pod, waiting *corev1.ContainerStateWaiting, started int, now metav1.Time) {
	status, before := &pod.Status, pod.Status.InitContainerStatuses
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	var unready, incomplete []string
	waitingStatus := func(c *corev1.Container) corev1.ContainerStatus {
		return corev1.ContainerStatus{Name: c.Name, Image: c.Image, Started: new(false), State: corev1.ContainerState{Waiting: waiting}}
	}
	for i := range pod.Spec.InitContainers {
		c := &pod.Spec.InitContainers[i]
		switch {
		case i < len(before) && before[i].State.Waiting == nil:
			status.InitContainerStatuses = append(status.InitContainerStatuses, before[i])
		case i < started:
			status.InitContainerStatuses = append(status.InitContainerStatuses, startedStatus(pod, c, kubelet.IsSidecar(c), now))
		default:
			status.InitContainerStatuses, incomplete = append(status.InitContainerStatuses, waitingStatus(c)), append(incomplete, c.Name)
			if kubelet.IsSidecar(c) {
				unready = append(unready, c.Name)
			}
			// The fault of one container is not that of those behind it.
			if waiting.Reason != kubelet.StrayReason && waiting.Reason != podInitializing {
				waiting = &corev1.ContainerStateWaiting{Reason: podInitializing}
			}
		}
	}
	for i := range pod.Spec.Containers {
		c := &pod.Spec.Containers[i]
		status.ContainerStatuses, unready = append(status.ContainerStatuses, waitingStatus(c)), append(unready, c.Name)
	}
	slices.SortFunc(status.ContainerStatuses, byName)
	initialized := holds
	if incomplete != nil {
		initialized = fails("ContainersNotInitialized", fmt.Sprintf("containers with incomplete status: %s", incomplete))
	}
	setConditions(pod, initialized, fails("ContainersNotReady", fmt.Sprintf("containers with unready status: %s", unready)), now)
}

// setStopped has a pod's running containers exit with a code, and ends it, as the bundled pod-delete stage does.
func setStopped(pod *corev1.Pod, code int32, now metav1.Time) {
	status, reason := &pod.Status, "Error"
	if code == 0 {
		reason = "Completed"
	}
	for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses} {
		for i, c := range statuses {
			if c.State.Running != nil {
				statuses[i].Ready, statuses[i].Started = false, new(false)
				statuses[i].State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
					ExitCode: code, Reason: reason, ContainerID: c.ContainerID, StartedAt: c.State.Running.StartedAt, FinishedAt: now,
				}}
			}
		}
	}
	failed := func(c corev1.ContainerStatus) bool {
		return c.State.Terminated == nil || c.State.Terminated.ExitCode != 0
	}
	if status.Reason != "" || slices.ContainsFunc(status.ContainerStatuses, failed) {
		status.Phase = corev1.PodFailed
		setConditions(pod, holds, fails("PodFailed", ""), now)
		return
	}
	status.Phase = corev1.PodSucceeded
	setConditions(pod, corev1.PodCondition{Status: corev1.ConditionTrue, Reason: "PodCompleted"}, fails("PodCompleted", ""), now)
}

func setPreempted(pod *corev1.Pod, now metav1.Time) {
	pod.Status.Reason, pod.Status.Message = "Preempting", "Preempted in order to admit critical pod"
	setCondition(pod, corev1.DisruptionTarget, corev1.PodCondition{
		Status: corev1.ConditionTrue, Reason: corev1.PodReasonTerminationByKubelet, Message: "Pod was preempted by Kubelet to accommodate a critical pod.",
	}, now)
	setStopped(pod, killed, now)
}

var holds = corev1.PodCondition{Status: corev1.ConditionTrue}

func fails(reason, message string) corev1.PodCondition {
	return corev1.PodCondition{Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

// setConditions writes the conditions of a pod that has been admitted.
func setConditions(pod *corev1.Pod, initialized, ready corev1.PodCondition, now metav1.Time) {
	status := &pod.Status
	status.StartTime, status.ObservedGeneration = cmp.Or(status.StartTime, &now), pod.Generation
	sandbox := holds
	if finished(pod) {
		sandbox = fails("PodSandboxNotReady", "pod sandbox is not ready")
	} else if status.PodIP == "" {
		sandbox = fails("PodSandboxNotReady", "no pod sandbox exists")
	}
	setCondition(pod, corev1.ContainersReady, ready, now)
	setCondition(pod, corev1.PodInitialized, initialized, now)
	setCondition(pod, corev1.PodReadyToStartContainers, sandbox, now)
	setCondition(pod, corev1.PodScheduled, holds, now)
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
