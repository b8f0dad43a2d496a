package manifest

import (
	"maps"
	"slices"
)

// opaqueKinds hold text or schemas that can look like pod templates.
var opaqueKinds = []string{"CustomResourceDefinition", "ConfigMap", "Secret", "Stage", "ControllerRevision"}

// PodTemplates calls visit for every pod spec in an object of any kind, in a
// fixed order. A pod spec is a Pod's own, or a nested "spec" that lists
// containers. The metadata beside it is created if it is absent. A bare
// "podSpec" has none, so what is written to its metadata is dropped.
func PodTemplates(object map[string]any, visit func(metadata, spec map[string]any)) {
	kind, _ := object["kind"].(string)
	if slices.Contains(opaqueKinds, kind) {
		return
	}
	// Other kinds' own spec.containers, such as Prometheus's, is not a pod spec.
	if kind == "Pod" && visitTemplate(object, visit) {
		return
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if key != "metadata" && key != "status" {
			findTemplates(object[key], visit)
		}
	}
}

func findTemplates(value any, visit func(metadata, spec map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			findTemplates(item, visit)
		}
	case map[string]any:
		if kind, _ := value["kind"].(string); slices.Contains(opaqueKinds, kind) || visitTemplate(value, visit) {
			return
		}
		if spec, _ := value["podSpec"].(map[string]any); spec["containers"] != nil {
			visit(map[string]any{}, spec)
			return
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			findTemplates(value[key], visit)
		}
	}
}

func visitTemplate(template map[string]any, visit func(metadata, spec map[string]any)) bool {
	spec, _ := template["spec"].(map[string]any)
	if _, isPodSpec := spec["containers"].([]any); !isPodSpec {
		return false
	}
	metadata, _ := template["metadata"].(map[string]any)
	if metadata == nil {
		metadata = map[string]any{}
		template["metadata"] = metadata
	}
	visit(metadata, spec)
	return true
}
