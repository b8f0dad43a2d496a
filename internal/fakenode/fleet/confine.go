package fleet

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
)

// Confine keeps an object's pods on fake nodes with a label, by giving every
// pod template in it the toleration and a node selector.
func Confine(object *unstructured.Unstructured, label, value string) {
	manifest.PodTemplates(object.Object, func(_, spec map[string]any) {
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
