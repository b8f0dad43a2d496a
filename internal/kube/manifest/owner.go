// Package manifest reads parts of Kubernetes objects of any kind. It has no client.
package manifest

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Owner is the reference that counts: the controller, or else the first. It may be nil.
func Owner(owned metav1.Object) *metav1.OwnerReference {
	if references := owned.GetOwnerReferences(); len(references) > 0 {
		return cmp.Or(metav1.GetControllerOfNoCopy(owned), &references[0])
	}
	return nil
}
