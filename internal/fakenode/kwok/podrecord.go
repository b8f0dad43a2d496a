package kwok

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/names"
)

// podRecord is what is kept of a pod. It never changes once made, but for due.
type podRecord struct {
	// encoded is the pod as protobuf, a fraction of its decoded size.
	encoded []byte
	uid     types.UID
	node    string
	address netip.Addr
	// demand is what the spec asks of the node, and allocated what the pod has
	// been given. Both are nil once it has ended, and allocated until it is admitted.
	demand, allocated *kubelet.Demand
	terminating       bool
	// settled says that no bundled stage matches the pod.
	settled bool
	// plain says that a shortcut can start the pod, and stops that one can end or remove it.
	plain, stops bool
	// unmounted says that it has no more use for its claims.
	claims    []types.NamespacedName
	unmounted bool
	// deadline is zero for a pod that has none, or has not been admitted.
	deadline time.Time
	// due is when its next stage is, once heldBack has looked. Only the feed's goroutine uses it.
	due time.Time
	// These are false for a pod that is being deleted.
	unadmitted, mayStray, heldByVolume, honorsReferences, resizing, resizeDeferred bool
}

func newPodRecord(pod *corev1.Pod) (*podRecord, bool) {
	encoded, err := pod.Marshal()
	record := &podRecord{
		encoded: encoded, uid: pod.UID, node: pod.Spec.NodeName,
		terminating: pod.DeletionTimestamp != nil, settled: settled(pod), plain: plain(pod), stops: stopsPlainly(pod),
		claims: kubelet.Claims(pod), unmounted: finished(pod) || pod.DeletionTimestamp != nil && pod.Status.Phase == corev1.PodPending,
	}
	if !pod.Spec.HostNetwork {
		record.address, _ = netip.ParseAddr(pod.Status.PodIP) // No address yet is the zero value.
	}
	if finished(pod) {
		return record, err == nil
	}
	if limit, start := pod.Spec.ActiveDeadlineSeconds, pod.Status.StartTime; limit != nil && start != nil {
		record.deadline = start.Add(time.Duration(*limit) * time.Second)
	}
	record.demand = kubelet.DemandOf(pod)
	if !kubelet.IsNew(pod) {
		record.allocated = record.demand
	}
	if !record.terminating {
		pending := pod.Status.Phase == corev1.PodPending
		record.unadmitted = kubelet.IsNew(pod)
		record.mayStray = pending && kubelet.MayStray(&pod.ObjectMeta, &pod.Spec)
		record.heldByVolume = pending && heldByVolume(pod)
		record.honorsReferences = pending && pod.Annotations[names.References] == names.Honor
		record.resizeDeferred = findCondition(pod, corev1.PodResizePending).Reason == corev1.PodReasonDeferred
		// No status says what a pod has as a whole, so any new spec may be a new size.
		record.resizing = anyContainer(pod, resized) || !pending && pod.Spec.Resources != nil && (record.resizeDeferred || specChanged(pod))
	}
	if record.resizing {
		before := pod.DeepCopy()
		undoResize(before)
		record.allocated = kubelet.DemandOf(before)
	}
	return record, err == nil
}

func (r *podRecord) decode() (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	return pod, pod.Unmarshal(r.encoded)
}

func (r *podRecord) pastDeadline(now metav1.Time) bool {
	return !r.deadline.IsZero() && !now.Time.Before(r.deadline)
}

func finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// anyContainer reports whether test holds for some running container whose spec may have changed.
func anyContainer(pod *corev1.Pod, test func(*corev1.Container, *corev1.ContainerStatus) bool) bool {
	if pod.Generation == 1 {
		return false
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for _, specs := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
			for i := range specs {
				if specs[i].Name == status.Name && status.State.Running != nil && test(&specs[i], &status) {
					return true
				}
			}
		}
	}
	return false
}

func resized(c *corev1.Container, status *corev1.ContainerStatus) bool {
	return status.Resources != nil && !equality.Semantic.DeepEqual(c.Resources, *status.Resources)
}

// undoResize puts the size that the containers have back in their spec.
func undoResize(pod *corev1.Pod) {
	anyContainer(pod, func(c *corev1.Container, status *corev1.ContainerStatus) bool {
		if resized(c, status) {
			c.Resources = *status.Resources
		}
		return false
	})
}

func specChanged(pod *corev1.Pod) bool {
	observed := pod.Status.ObservedGeneration
	return (observed != 0 && observed < pod.Generation) || len(pod.Spec.EphemeralContainers) > len(pod.Status.EphemeralContainerStatuses) ||
		anyContainer(pod, func(c *corev1.Container, status *corev1.ContainerStatus) bool {
			return c.Image != status.Image || resized(c, status)
		})
}

// readByStages reports whether a bundled stage may read a label or an annotation.
func readByStages(key string) bool {
	return strings.HasPrefix(key, "scalesim/") && key != names.CPUUsage && key != names.MemoryUsage || strings.Contains(key, kubelet.StageAnnotations)
}

func annotated(pod *corev1.Pod) bool {
	for key := range pod.Annotations {
		if readByStages(key) {
			return true
		}
	}
	return false
}

// plain reports whether a pod is new and nothing about it asks for more than pod-ready.
func plain(pod *corev1.Pod) bool {
	return kubelet.IsNew(pod) && pod.DeletionTimestamp == nil && !annotated(pod) && pod.Status.PodIP == "" && pod.Status.HostIP == "" &&
		len(pod.Spec.ReadinessGates) == 0 && len(pod.Spec.EphemeralContainers) == 0 && !hasRestartRules(pod) &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type != corev1.PodScheduled })
}

func hasRestartRules(pod *corev1.Pod) bool {
	hasRules := func(c corev1.Container) bool { return len(c.RestartPolicyRules) > 0 }
	return slices.ContainsFunc(pod.Spec.Containers, hasRules) || slices.ContainsFunc(pod.Spec.InitContainers, hasRules)
}

// settled recognises, far more cheaply than their selectors, the common pods
// that no bundled stage matches: plain Ready ones and finished ones.
func settled(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	ready := findCondition(pod, corev1.PodReady).Status == corev1.ConditionTrue
	if finished(pod) {
		return !ready
	}
	return ready && !annotated(pod) && pod.Status.Phase == corev1.PodRunning && pod.Spec.ActiveDeadlineSeconds == nil &&
		!specChanged(pod) && findCondition(pod, corev1.PodResizePending).Status == "" &&
		!slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Job" }) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Running == nil })
}

// trimForBundledStages drops what no bundled stage reads. Upstream converts a
// pod to or from JSON seven times on the way to one patch.
func trimForBundledStages(pod *corev1.Pod) {
	unread := func(key, _ string) bool { return !readByStages(key) }
	maps.DeleteFunc(pod.Annotations, unread)
	maps.DeleteFunc(pod.Labels, unread)
	pod.GenerateName, pod.CreationTimestamp = "", metav1.Time{}
	pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind != "Job" })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Image: c.Image, Resources: c.Resources, ResizePolicy: c.ResizePolicy,
				RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
			}
		}
	}
	pod.Spec = corev1.PodSpec{
		InitContainers: pod.Spec.InitContainers, Containers: pod.Spec.Containers, EphemeralContainers: pod.Spec.EphemeralContainers,
		NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector, HostNetwork: pod.Spec.HostNetwork,
		RestartPolicy: pod.Spec.RestartPolicy, ReadinessGates: pod.Spec.ReadinessGates, ActiveDeadlineSeconds: pod.Spec.ActiveDeadlineSeconds,
	}
}
