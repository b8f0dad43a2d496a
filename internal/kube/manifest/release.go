package manifest

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// IsKindOf reports whether a scheme's type is a kind of object that a minor release of Kubernetes 1 has.
func IsKindOf(minor int, goType reflect.Type) bool {
	value := reflect.New(goType).Interface()
	introduced, removed := 0, minor+1
	if lifecycle, ok := value.(interface{ APILifecycleIntroduced() (major, minor int) }); ok {
		_, introduced = lifecycle.APILifecycleIntroduced()
	}
	if lifecycle, ok := value.(interface{ APILifecycleRemoved() (major, minor int) }); ok {
		_, removed = lifecycle.APILifecycleRemoved()
	}
	_, isObject := value.(metav1.Object)
	return isObject && introduced <= minor && minor < removed
}
