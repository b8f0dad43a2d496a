package server

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/coordination"
	"k8s.io/kubernetes/pkg/apis/core"
)

// untrackedFields drops the managed fields of new pods that a controller owns,
// and of node leases. The API server keeps no record for an object that has
// none, until somebody applies to it; server-side apply then works as it does
// on any object from before field tracking.
type untrackedFields struct{}

func (untrackedFields) Handles(operation admission.Operation) bool {
	return operation == admission.Create
}

func (untrackedFields) Admit(_ context.Context, request admission.Attributes, _ admission.ObjectInterfaces) error {
	switch object := request.GetObject().(type) {
	case *core.Pod:
		if metav1.GetControllerOfNoCopy(object) == nil {
			return nil
		}
	case *coordination.Lease:
		if request.GetNamespace() != core.NamespaceNodeLease {
			return nil
		}
	default:
		return nil
	}
	object, err := meta.Accessor(request.GetObject())
	if err != nil {
		return err
	}
	for _, entry := range object.GetManagedFields() {
		if entry.Operation == metav1.ManagedFieldsOperationApply {
			return nil
		}
	}
	object.SetManagedFields(nil)
	return nil
}
