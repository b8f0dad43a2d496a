package fleet

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/fakenode/kubelet"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
)

// Confine keeps an object's pods on fake nodes with a label, by giving every
// pod template in it the toleration and a node selector.
func Confine(object *unstructured.Unstructured, label, value string) {
	content := object.Object
	// A controller replaces the pods of a revision that is not like its own template.
	if object.GetKind() == "ControllerRevision" {
		content, _ = content["data"].(map[string]any)
	}
	manifest.PodTemplates(content, func(_, spec map[string]any) {
		selector, _ := spec["nodeSelector"].(map[string]any)
		if selector == nil {
			selector = map[string]any{}
		}
		selector[label] = value
		spec["nodeSelector"] = selector

		tolerations, _ := spec["tolerations"].([]any)
		if !slices.ContainsFunc(tolerations, toleratesFakeNodes) {
			spec["tolerations"] = append(tolerations, map[string]any{"key": Taint.Key, "operator": "Exists", "effect": string(Taint.Effect)})
		}
	})
}

// HasPodTemplate reports whether Confine has anything to act on.
func HasPodTemplate(object *unstructured.Unstructured) (has bool) {
	manifest.PodTemplates(object.Object, func(_, _ map[string]any) { has = true })
	return has
}

// IsConfined reports whether every pod template of an object selects fake nodes.
func IsConfined(object *unstructured.Unstructured) bool {
	confined := true
	manifest.PodTemplates(object.DeepCopy().Object, func(_, spec map[string]any) {
		selector, _ := spec["nodeSelector"].(map[string]any)
		confined = confined && (selector[names.Owner] != nil || selector[names.Node] == names.Fake)
	})
	return confined
}

func toleratesFakeNodes(toleration any) bool {
	fields, _ := toleration.(map[string]any)
	return fields["key"] == Taint.Key && fields["operator"] == "Exists" && fields["effect"] == string(Taint.Effect)
}

// NamedNodes lists the nodes that an object's pods are bound to by name, which
// no selector can overrule.
func NamedNodes(object *unstructured.Unstructured) []string {
	var names []string
	manifest.PodTemplates(object.Object, func(_, spec map[string]any) {
		if name, _ := spec["nodeName"].(string); name != "" {
			names = append(names, name)
		}
	})
	return names
}

// SimulateStorage points an object's volume claims at simulated storage, so
// that a real cluster provisions no real disk for a fake pod. A claim that asks
// for no class, or names its volume, is for a volume made by hand and is left.
func SimulateStorage(object *unstructured.Unstructured) {
	if kind := object.GetKind(); kind != "CustomResourceDefinition" && kind != "PersistentVolume" {
		eachClaim(object.Object, func(spec map[string]any) {
			if spec["storageClassName"] != "" && spec["volumeName"] == nil {
				spec["storageClassName"] = names.StorageClass
			}
		})
	}
}

// WithoutDefaultClass keeps the embedded cluster's default class off the claims
// that name a volume and no class. It would not match the volume's.
func WithoutDefaultClass(object *unstructured.Unstructured) {
	if object.GetKind() != "CustomResourceDefinition" {
		eachClaim(object.Object, func(spec map[string]any) {
			if name, _ := spec["volumeName"].(string); name != "" && spec["storageClassName"] == nil {
				spec["storageClassName"] = ""
			}
		})
	}
}

// eachClaim finds claim specs by their shape, wherever a kind keeps them.
func eachClaim(value any, visit func(spec map[string]any)) {
	switch value := value.(type) {
	case map[string]any:
		if _, ok, _ := unstructured.NestedFieldNoCopy(value, "resources", "requests", "storage"); ok {
			visit(value)
			return
		}
		for _, child := range value {
			eachClaim(child, visit)
		}
	case []any:
		for _, child := range value {
			eachClaim(child, visit)
		}
	}
}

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
