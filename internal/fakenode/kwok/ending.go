package kwok

import (
	"context"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
)

// deleteStage names the stage that the shortcut for deleted pods stands in for.
const deleteStage = "pod-delete"

// killed is the exit code after SIGKILL.
const killed = 137

// stopsPlainly reports whether a deleted pod has yet to end or go, and nothing about it needs a stage for that.
func stopsPlainly(pod *corev1.Pod) bool {
	// With no grace period, the last deletion has been sent.
	sent := ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
	if pod.DeletionTimestamp == nil || finished(pod) {
		return pod.DeletionTimestamp != nil && !sent
	}
	for key := range pod.Annotations {
		if strings.HasPrefix(key, deleteStage+kubelet.StageAnnotations) {
			return false
		}
	}
	status := &pod.Status
	statuses := slices.Concat(status.InitContainerStatuses, status.ContainerStatuses)
	return (!sent || len(pod.Finalizers) > 0) && status.Phase == corev1.PodRunning && pod.Spec.ActiveDeadlineSeconds == nil &&
		len(pod.Spec.EphemeralContainers) == 0 && !hasRestartRules(pod) && len(statuses) == len(pod.Spec.InitContainers)+len(pod.Spec.Containers) &&
		!slices.ContainsFunc(statuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil })
}

// stopCode is 0 for a service. Work that is cut short must not look done to its Job.
func stopCode(pod *corev1.Pod) int32 {
	if pod.Spec.RestartPolicy == corev1.RestartPolicyAlways {
		return 0
	}
	return killed
}

// stop ends a deleted pod, and removes it once the event of that has come back.
func (p *pods) stop(ctx context.Context, pod *corev1.Pod) error {
	if !finished(pod) {
		setStopped(pod, stopCode(pod), p.ctl.now())
		return p.write(ctx, pod)
	}
	// The UID spares a successor of the same name.
	options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
	return final(p.ctl.client.Typed.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options))
}

// preempt ends pods of a node to make room for a critical one.
func (p *pods) preempt(ctx context.Context, node string, victims []types.UID) (err error) {
	var records []*podRecord
	p.mu.Lock()
	if here := p.onNode[node]; here != nil {
		for key := range here.keys {
			if record := p.records.get(key); record != nil && record.demand != nil && slices.Contains(victims, record.uid) {
				records = append(records, record)
			}
		}
	}
	p.mu.Unlock()
	for _, record := range records {
		pod, failure := record.decode()
		if failure == nil {
			setPreempted(pod, p.ctl.now())
			failure = p.writeAndWarn(ctx, pod, pod.Status.Reason, pod.Status.Message)
		}
		err = errors.Join(err, failure)
	}
	return err
}
