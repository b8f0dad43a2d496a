package kwok

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// podRecord is what is kept of a pod. It never changes once made.
type podRecord struct {
	// encoded is the pod as protobuf, a fraction of its decoded size.
	encoded     []byte
	uid         types.UID
	node        string
	address     netip.Addr
	terminating bool
	// settled says that no bundled stage matches the pod.
	settled bool
	// plain says that the shortcut can start the pod.
	plain bool
}

func newPodRecord(pod *corev1.Pod) (*podRecord, bool) {
	encoded, err := pod.Marshal()
	record := &podRecord{
		encoded: encoded, uid: pod.UID, node: pod.Spec.NodeName,
		terminating: pod.DeletionTimestamp != nil, settled: settled(pod), plain: plain(pod),
	}
	if !pod.Spec.HostNetwork {
		record.address, _ = netip.ParseAddr(pod.Status.PodIP) // No address yet is the zero value.
	}
	return record, err == nil
}

func (r *podRecord) decode() (*corev1.Pod, error) {
	pod := &corev1.Pod{}
	return pod, pod.Unmarshal(r.encoded)
}

func ownKey(key string) bool { return strings.HasPrefix(key, "scalesim/") }

func annotated(pod *corev1.Pod) bool {
	for key := range pod.Annotations {
		if ownKey(key) {
			return true
		}
	}
	return false
}

// settled recognises, far more cheaply than their selectors, the common pods
// that no bundled stage matches: plain Ready ones and finished ones.
func settled(pod *corev1.Pod) bool {
	if pod.DeletionTimestamp != nil {
		return false
	}
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return !ready
	}
	return ready && !annotated(pod) && pod.Status.Phase == corev1.PodRunning &&
		!slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "Job" }) &&
		!slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Waiting != nil })
}

// trimForBundledStages drops what no bundled stage reads. Upstream converts a
// pod to or from JSON seven times on the way to one patch.
func trimForBundledStages(pod *corev1.Pod) {
	foreign := func(key, _ string) bool { return !ownKey(key) }
	maps.DeleteFunc(pod.Annotations, foreign)
	maps.DeleteFunc(pod.Labels, foreign)
	pod.GenerateName, pod.Generation, pod.CreationTimestamp = "", 0, metav1.Time{}
	pod.OwnerReferences = slices.DeleteFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind != "Job" })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, Image: c.Image, RestartPolicy: c.RestartPolicy}
		}
	}
	pod.Spec = corev1.PodSpec{
		InitContainers: pod.Spec.InitContainers, Containers: pod.Spec.Containers,
		NodeName: pod.Spec.NodeName, NodeSelector: pod.Spec.NodeSelector, HostNetwork: pod.Spec.HostNetwork,
		RestartPolicy: pod.Spec.RestartPolicy, ReadinessGates: pod.Spec.ReadinessGates,
	}
}
