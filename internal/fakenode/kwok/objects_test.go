package kwok

import (
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
)

func (f fleet) deletePod(name string) {
	f.Helper()
	f.check(f.Typed.CoreV1().Pods(f.name).Delete(f.Context(), name, metav1.DeleteOptions{}))
	f.eventually(name+" gone", func() (bool, any) {
		pod, err := f.Typed.CoreV1().Pods(f.name).Get(f.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err), pod
	})
}

// addJob creates a Job that fails with its first pod or its second restart.
func (f fleet) addJob(node string, with annotations, policy corev1.RestartPolicy) string {
	f.Helper()
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("job-%d", serial.Add(1))}}
	job.Spec.Template = corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: with}, Spec: podSpec(node)}
	job.Spec.Template.Spec.RestartPolicy = policy
	job.Spec.PodReplacementPolicy, job.Spec.BackoffLimit = new(batchv1.Failed), new(int32(0))
	if policy == corev1.RestartPolicyOnFailure {
		job.Spec.BackoffLimit = new(int32(2))
	}
	_, err := f.Typed.BatchV1().Jobs(f.name).Create(f.Context(), job, metav1.CreateOptions{})
	f.check(err)
	return job.Name
}

func (f fleet) podOf(job string) (name string) {
	f.Helper()
	f.eventually("a pod of "+job, func() (bool, any) {
		pods, err := f.Typed.CoreV1().Pods(f.name).List(f.Context(), metav1.ListOptions{LabelSelector: batchv1.JobNameLabel + "=" + job})
		f.check(err)
		for _, pod := range pods.Items {
			name = pod.Name
		}
		return name != "", nil
	})
	return name
}

func (f fleet) awaitJob(name string, kind batchv1.JobConditionType) (found batchv1.JobCondition) {
	f.Helper()
	f.eventually(name+" "+string(kind), func() (bool, any) {
		job, err := f.Typed.BatchV1().Jobs(f.name).Get(f.Context(), name, metav1.GetOptions{})
		f.check(err)
		for _, c := range job.Status.Conditions {
			if c.Type == kind && c.Status == corev1.ConditionTrue {
				found = c
			}
		}
		return found.Type == kind, job.Status
	})
	return found
}

func (f fleet) patchNode(name, patch string, subresources ...string) {
	f.Helper()
	_, err := f.Typed.CoreV1().Nodes().Patch(f.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresources...)
	f.check(err)
}

func (f fleet) nodeReady(name string) bool {
	f.Helper()
	node, err := f.Typed.CoreV1().Nodes().Get(f.Context(), name, metav1.GetOptions{})
	f.check(err)
	for _, c := range node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

func (f fleet) lease(node string) *coordinationv1.Lease {
	f.Helper()
	lease, err := f.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(f.Context(), node, metav1.GetOptions{})
	f.check(err)
	return lease
}

// patchLease returns the lease's new resource version.
func (f fleet) patchLease(node, patch string) string {
	f.Helper()
	lease, err := f.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(f.Context(), node, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	f.check(err)
	return lease.ResourceVersion
}

// takeDown takes a node's lease as a fault does, marks the node as the node
// controller would after the grace period, and returns the lease's version.
func (f fleet) takeDown(node, healthyNode string) string {
	f.Helper()
	version := f.patchLease(node, fmt.Sprintf(`{"spec": {"holderIdentity": %q, "leaseDurationSeconds": 1000000000}}`, names.FaultHolder))
	f.catchUp(healthyNode)
	f.patchNode(node, `{"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}`, "status")
	return version
}
