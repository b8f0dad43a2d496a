package lifecycle

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestGeneratedDeploymentsOutlastAQueue(t *testing.T) {
	seconds, _, err := unstructured.NestedInt64(deployment("web-0", 100).Object, "spec", "progressDeadlineSeconds")
	if err != nil || seconds != 86400 {
		t.Errorf("progressDeadlineSeconds = %d, %v; want a day", seconds, err)
	}
}
