package server

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
)

// provisionedNodes makes the run's own those nodes that others create on its
// cluster. As admission it acts before the scheduler can have seen them.
type provisionedNodes struct {
	owner string
	delay time.Duration
}

func (provisionedNodes) Handles(operation admission.Operation) bool {
	return operation == admission.Create
}

func (p provisionedNodes) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := request.GetObject().(*core.Node)
	if !isNode || cmp.Or(node.Annotations[names.KWOKNode], names.Fake) != names.Fake || cmp.Or(node.Labels[names.Owner], p.owner) != p.owner {
		return nil
	}
	// Labels would not tell who made it: the cluster autoscaler copies an existing node whole.
	if !slices.ContainsFunc(node.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager != kube.FieldManager }) && node.Labels[names.Node] != "" {
		return nil
	}
	for key, value := range map[string]string{names.Owner: p.owner, names.Node: names.Fake, names.Provisioned: "true"} {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.KWOKNode, names.Fake)
	// Whatever its template said, it is Ready only once KWOK drives it.
	node.Status.Conditions = nil
	if p.delay == 0 {
		return nil
	}
	now := metav1.Now()
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, names.ReadyAt, now.Add(p.delay).Format(time.RFC3339Nano))
	// Without the condition, the node controller would take the taint off again.
	node.Status.Conditions = []core.NodeCondition{{
		Type: core.NodeReady, Status: core.ConditionFalse, Reason: "KubeletNotReady", Message: "the node is starting", LastHeartbeatTime: now, LastTransitionTime: now,
	}}
	notReady := core.Taint{Key: corev1.TaintNodeNotReady, Effect: core.TaintEffectNoSchedule}
	node.Spec.Taints = append(slices.DeleteFunc(node.Spec.Taints, func(t core.Taint) bool { return notReady.MatchTaint(t) }), notReady)
	return nil
}
