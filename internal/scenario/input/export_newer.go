package input

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// aboutPlacement matches the paths of fields that decide how many pods there are, or where they go.
var aboutPlacement = regexp.MustCompile(`(?i)schedul|affinity|topolog|tolerat|taint|resource|priorit|preempt|replica|workload|gang|podGroup|nodeSelector|nodeName`)

// leaveOutNewer removes a field that this release's type lacks from an export, which a newer API server
// may have written. It reports false for one that is more likely a slip, or whose loss could change a verdict.
func (c *fieldChecker) leaveOutNewer(fields map[string]any, key string, known []string) (leftOut bool, hint string) {
	absent := slices.DeleteFunc(slices.Clone(known), func(name string) bool { return fields[name] != nil })
	path := append(slices.Clip(c.path), redact.Key(key))
	switch {
	case Suggest(key, absent) != "" || len(path) == 1 && slices.Contains(known, "spec"): // the second has lost its indentation
		return false, ""
	case path[0] == "status" || isZero(fields[key]):
	case aboutPlacement.MatchString(strings.Join(path, ".")):
		return false, "; if it is from a newer Kubernetes, it may bear on where pods go: remove it to run without it"
	default:
		named := slices.DeleteFunc(path, func(part string) bool { return strings.Trim(part, "0123456789") == "" })
		c.leftOut = append(c.leftOut, fmt.Sprintf("%s %.100s", c.kind, strings.Join(named, ".")))
	}
	delete(fields, key)
	return true, ""
}

// isZero reports whether a value says as little as its absence. An empty mapping may pick one of several alternatives.
func isZero(value any) bool {
	items, isList := value.([]any)
	return value == nil || isList && len(items) == 0 || value == "" || value == false || value == int64(0)
}
