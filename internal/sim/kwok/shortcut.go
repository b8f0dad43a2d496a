package kwok

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/kwok/pkg/log"
)

// Nearly every pod of a scale test is plain and meets the bundled pod-ready
// stage. While the cluster has that stage and no custom one, its result is
// written directly. This spares the controller a template and several JSON
// conversions, and the API server a patch. A test holds the two results equal.

// readyStage names the stage that the shortcut stands in for.
const readyStage = "pod-ready"

// plain reports whether a pod is new and nothing about it asks for more than pod-ready.
func plain(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil && !annotated(pod) &&
		len(pod.Spec.ReadinessGates) == 0 && pod.Status.StartTime == nil && pod.Status.PodIP == "" && pod.Status.HostIP == "" &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodScheduled })
}

// startPlainPods works through the shortcut's queue until that is shut down.
func (p *pods) startPlainPods(ctx context.Context) {
	for {
		key, closed := p.plain.Get()
		if closed {
			return
		}
		if err := p.startPlainPod(ctx, key); err != nil && !errors.Is(err, errObsolete) {
			log.FromContext(ctx).Error("Cannot start a pod", "pod", key.String(), "err", err)
		}
		p.plain.Done(key)
	}
}

func (p *pods) startPlainPod(ctx context.Context, key cache.ObjectName) error {
	record := p.records.get(key)
	if record == nil || !record.plain || !p.shortcut.Load() || !p.ctl.nodes.managed(record.node) {
		return errObsolete
	}
	pod, err := record.decode()
	if err != nil {
		return err
	}
	podIPs, err := p.podIPs(record.node, pod.Spec.HostNetwork, string(pod.UID), pod.Name, pod.Namespace)
	if err != nil {
		return err
	}
	setRunning(pod, p.ctl.nodes.addresses(record.node), podIPs, metav1.Now())
	// The typed client would decode the answer, which nobody reads.
	return final(p.ctl.client.Typed.CoreV1().RESTClient().Put().
		Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("status").Body(pod).Do(ctx).Error())
}

// setRunning does to a plain pod what the bundled pod-ready stage does.
func setRunning(pod *corev1.Pod, hostIPs, podIPs []string, now metav1.Time) {
	status := &pod.Status
	status.Phase, status.StartTime = corev1.PodRunning, &now
	for _, kind := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodInitialized, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, ip := range hostIPs {
		status.HostIP, status.HostIPs = hostIPs[0], append(status.HostIPs, corev1.HostIP{IP: ip})
	}
	for _, ip := range podIPs {
		status.PodIP, status.PodIPs = podIPs[0], append(status.PodIPs, corev1.PodIP{IP: ip})
	}
	containerStatus := func(c corev1.Container, running bool) corev1.ContainerStatus {
		s := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: true, Started: &running}
		if running {
			s.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
		} else {
			s.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
		}
		return s
	}
	status.InitContainerStatuses, status.ContainerStatuses = nil, nil
	for _, c := range pod.Spec.InitContainers {
		sidecar := c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		status.InitContainerStatuses = append(status.InitContainerStatuses, containerStatus(c, sidecar))
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(c, true))
	}
}
