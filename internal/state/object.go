package state

import (
	"math"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// field follows a dotted path. It returns nil for what is absent or null.
func field(object map[string]any, path string) any {
	for {
		name, rest, more := strings.Cut(path, ".")
		if !more {
			return object[name]
		}
		object, _ = object[name].(map[string]any)
		path = rest
	}
}

func groupKindOf(object map[string]any) schema.GroupKind {
	apiVersion, _ := object["apiVersion"].(string)
	kind, _ := object["kind"].(string)
	group, _, found := strings.Cut(apiVersion, "/")
	if !found {
		group = ""
	}
	return schema.GroupKind{Group: group, Kind: kind}
}

func hasStatus(object map[string]any) bool {
	status, isMap := object["status"].(map[string]any)
	return len(status) > 0 || !isMap && object["status"] != nil
}

// integer accepts whole numbers as any of the usual decoders yield them.
func integer(value any) (int64, bool) {
	switch n := value.(type) {
	case int64:
		return n, true
	case int:
		return int64(n), true
	case int32:
		return int64(n), true
	case float64:
		return int64(n), n == math.Trunc(n) && math.Abs(n) < math.MaxInt64
	}
	return 0, false
}

// isStale reports whether the status says that it describes an older spec.
func isStale(object map[string]any) bool {
	return isBehind(field(object, "status.observedGeneration"), object)
}

func isBehind(observedGeneration any, object map[string]any) bool {
	observed, ok := integer(observedGeneration)
	if text, isText := observedGeneration.(string); isText {
		// Some operators write the number as a string.
		n, err := strconv.ParseInt(text, 10, 64)
		observed, ok = n, err == nil
	}
	generation, _ := integer(field(object, "metadata.generation"))
	return ok && observed < generation
}

// findCondition returns nil if the object has no condition of that type.
func findCondition(object map[string]any, conditionType string) map[string]any {
	conditions, _ := field(object, "status.conditions").([]any)
	for _, item := range conditions {
		condition, _ := item.(map[string]any)
		if name, ok := condition["type"].(string); ok && name == conditionType {
			return condition
		}
	}
	return nil
}

// conditionStatus also reads `status: True`, which YAML turns into a boolean.
func conditionStatus(condition map[string]any) string {
	switch status := condition["status"].(type) {
	case string:
		return status
	case bool:
		if status {
			return "True"
		}
		return "False"
	}
	return ""
}

// explain joins the reason and message of a condition, or of anything shaped like one.
func explain(source map[string]any) string {
	reason, _ := source["reason"].(string)
	message, _ := source["message"].(string)
	if reason == "" || message == "" {
		return reason + message
	}
	return reason + ": " + message
}
