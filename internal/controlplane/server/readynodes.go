package server

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
)

// readyNodes takes upstream's not-ready taint off a node that is created Ready, which
// the node controller would do next with a write of its own. Any other node keeps it.
type readyNodes struct{}

func (readyNodes) Handles(operation admission.Operation) bool { return operation == admission.Create }

func (readyNodes) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	node, isNode := request.GetObject().(*core.Node)
	if isNode && slices.ContainsFunc(node.Status.Conditions, func(c core.NodeCondition) bool { return c.Type == core.NodeReady && c.Status == core.ConditionTrue }) {
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t core.Taint) bool {
			return t.Key == corev1.TaintNodeNotReady && t.Effect == core.TaintEffectNoSchedule
		})
	}
	return nil
}
