package input

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// looselyNamedGroups allow names such as system:controller:job-controller.
var looselyNamedGroups = []string{"rbac.authorization.k8s.io", "certificates.k8s.io", "networking.k8s.io", "events.k8s.io"}

// checkMetadata finds names and labels that an API server would refuse.
func checkMetadata(object Object) Problems {
	var problems Problems
	name, kind := object.GetName(), object.GroupVersionKind()
	invalid := content.IsPathSegmentName(name)
	// An aggregated API's rules are unknown, so only built-in kinds are held to more.
	if IsBuiltin(kind) && !slices.Contains(looselyNamedGroups, kind.Group) && !slices.Contains([]string{"Event", "PodDisruptionBudget", "PersistentVolumeClaim"}, kind.Kind) {
		invalid = validation.IsDNS1123Subdomain(name)
	}
	if name != "" && len(invalid) > 0 {
		problems.Add(object.Position("metadata", "name"), `%.70q is not a valid name: use up to 253 lower-case letters, digits, "-" and "."`, name)
	}
	if namespace := object.GetNamespace(); namespace != "" && len(validation.IsDNS1123Label(namespace)) > 0 {
		problems.Add(object.Position("metadata", "namespace"), `%.70q is not a valid namespace: use up to 63 lower-case letters, digits and "-"`, namespace)
	}
	for key, value := range object.GetLabels() {
		if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 && len(problems) < maxFieldProblems {
			problems.Add(object.Position("metadata", "labels", key),
				`%.70q with %s is not a valid label: use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`, redact.Key(key), describeSafely(value))
		}
	}
	return problems
}
