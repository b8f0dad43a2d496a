package fleet

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
)

// Need is a ConfigMap or a Secret without which a real node would not start a pod.
type Need struct {
	Kind, Namespace, Name string
	// By is the first object that refers to it, as "Kind name".
	By string
}

// Needs lists, once each, what the objects' pods refer to and the objects do not
// include. Pods that honour their references are left out, since they wait.
func Needs(objects []*unstructured.Unstructured) (needs []Need) {
	known := map[Need]bool{}
	for _, object := range objects {
		if object.GetAPIVersion() == "v1" {
			known[Need{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}] = true
		}
	}
	for _, object := range objects {
		manifest.PodTemplates(object.DeepCopy().Object, func(metadata, fields map[string]any) {
			mode, _, _ := unstructured.NestedString(metadata, "annotations", names.References)
			// Only these fields refer to anything. What is no pod spec after all needs nothing.
			referring := map[string]any{"volumes": fields["volumes"], "initContainers": fields["initContainers"], "containers": fields["containers"]}
			var spec corev1.PodSpec
			if mode == names.Honor || runtime.DefaultUnstructuredConverter.FromUnstructured(referring, &spec) != nil {
				return
			}
			for _, reference := range kubelet.References(&spec) {
				need := Need{Kind: reference.Kind, Namespace: object.GetNamespace(), Name: reference.Name}
				if !known[need] {
					known[need] = true
					need.By = object.GetKind() + " " + object.GetName()
					needs = append(needs, need)
				}
			}
		})
	}
	return needs
}
