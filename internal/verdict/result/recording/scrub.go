package recording

import "strings"

func isSecret(object map[string]any) bool {
	// A reference to a Secret has a kind too, but none of these.
	return object["kind"] == "Secret" && (object["metadata"] != nil || object["data"] != nil || object["stringData"] != nil)
}

// scrubObject copies an object without its bulky and its sensitive parts. Custom
// kinds keep pod templates at any depth, so fields are dropped by name, not path.
func scrubObject(object map[string]any) map[string]any { return scrubber{}.object(object) }

// Redact copies an object without its sensitive parts, but with its containers.
func Redact(object map[string]any) map[string]any {
	return scrubber{keepContainers: true}.object(object)
}

type scrubber struct{ keepContainers bool }

func (s scrubber) object(object map[string]any) map[string]any {
	kept := make(map[string]any, len(object))
	for key, value := range object {
		kept[key] = s.scrub(key, value, key == "status")
	}
	return kept
}

// scrub copies a value that was found under the key parent.
func (s scrubber) scrub(parent string, value any, inStatus bool) any {
	switch value := value.(type) {
	case map[string]any:
		if isSecret(value) {
			return map[string]any{"kind": "Secret"}
		}
		kept := make(map[string]any, len(value))
		for key, child := range value {
			if !s.isDropped(parent, key, child, inStatus) {
				kept[key] = s.scrub(key, child, inStatus)
			}
		}
		return kept
	case []any:
		kept := make([]any, len(value))
		for i, item := range value {
			kept[i] = s.scrub(parent, item, inStatus)
		}
		return kept
	}
	return value
}

func (s scrubber) isDropped(parent, key string, value any, inStatus bool) bool {
	if parent == "annotations" {
		// These hold a copy of the whole manifest.
		return strings.Contains(key, "last-applied") || key == "kapp.k14s.io/original"
	}
	_, isList := value.([]any)
	_, isMap := value.(map[string]any)
	switch key {
	case "managedFields":
		return parent == "metadata"
	case "containers", "initContainers", "ephemeralContainers":
		// In a status they are an operator's own report, unless part of a pod spec.
		return !s.keepContainers && isList && (!inStatus || parent == "spec")
	case "env", "envs":
		// Operators take variables outside containers too. A label called env stays.
		return isList || isMap
	case "runtimeEnvYAML":
		return true // A RayJob's variables.
	}
	return false
}
