package audit

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// indexMark stands for ${{ index }} while the sample is checked, since a name cannot hold that.
const indexMark = "scalesim0index"

var indexTemplate = regexp.MustCompile(`\$\{\{\s*index\s*\}\}`)

// sample is the user's objects, sorted into those that are copied and those that all copies share.
type sample struct {
	shared, copied []input.Object
	// marked says that the user has written ${{ index }} wherever copies must differ.
	marked bool
}

func newSample(objects []input.Object) (s sample, err error) {
	if len(objects) == 0 {
		return s, errors.New("--sample leads to no object")
	}
	for _, object := range objects {
		object.Object = rewrite(object.Object, nil, func(_ []string, text string) string { return indexTemplate.ReplaceAllString(text, indexMark) }).(map[string]any)
	}
	if objects, err = input.ForApply(objects); err != nil {
		return s, err
	}
	isMarked := func(object input.Object) bool {
		return strings.Contains(object.GetName()+object.GetNamespace(), indexMark)
	}
	s.marked = slices.ContainsFunc(objects, isMarked)
	for _, object := range objects {
		if s.marked && !isMarked(object) || !s.marked && isShared(object, objects) {
			s.shared = append(s.shared, object)
		} else {
			s.copied = append(s.copied, object)
		}
	}
	if last := len(s.shared) - 1; len(s.copied) == 0 {
		s.shared, s.copied = s.shared[:last], s.shared[last:]
	}
	return s, nil
}

// isShared is true of an object that another one names, as a Certificate does its Issuer.
func isShared(object input.Object, all []input.Object) (shared bool) {
	name := object.GetName()
	for _, other := range all {
		if other.Unstructured == object.Unstructured || name == "" {
			continue
		}
		rewrite(other.Object, nil, func(path []string, text string) string {
			// An object's own name turns up all over it, so then only a reference counts.
			isReference := slices.ContainsFunc(path, func(key string) bool { return strings.HasSuffix(key, "Ref") })
			shared = shared || text == name && (name != other.GetName() || isReference)
			return text
		})
	}
	return shared || object.GetKind() == "CustomResourceDefinition"
}

// copyAs returns the copied objects as a scenario has them. suffix tells a copy from all others, and is empty for the sample itself.
func (s sample) copyAs(suffix, namespace string) (objects []any) {
	for _, object := range s.copied {
		objects = append(objects, inNamespace(namespace, rewrite(object.Object, nil, func(path []string, text string) string {
			switch text = literal(text); {
			case s.marked && suffix == "":
				return strings.ReplaceAll(text, indexMark, "0")
			case s.marked:
				return strings.ReplaceAll(text, indexMark, suffix)
			case suffix != "" && s.differs(object, path, text):
				return text + "-" + suffix
			}
			return text
		})))
	}
	return objects
}

func (s sample) sharedIn(namespace string) (objects []any) {
	for _, object := range s.shared {
		objects = append(objects, inNamespace(namespace, rewrite(object.Object, nil, func(_ []string, text string) string { return literal(text) })))
	}
	return objects
}

// differs picks the text that copies cannot have in common: their name, and what their children are named or selected by.
func (s sample) differs(object input.Object, path []string, text string) bool {
	key, name := path[len(path)-1], object.GetName()
	switch {
	case path[0] == "metadata": // its labels may be what the operator selects it by
		return len(path) == 2 && key == "name"
	case slices.ContainsFunc(s.shared, func(shared input.Object) bool { return shared.GetName() == text }):
		return false
	case len(path) > 1 && slices.Contains([]string{"labels", "matchLabels", "selector"}, path[len(path)-2]):
		return text == name
	case slices.Contains(path, inList): // containers, ports and volumes are named only within the object
		return false
	}
	return key == "secretName" || key == "name" && (text == name || strings.HasPrefix(text, name+"-"))
}

// inList stands for an item's index in a path.
const inList = "[]"

// rewrite returns a deep copy with each text replaced.
func rewrite(value any, path []string, replace func(path []string, text string) string) any {
	switch value := value.(type) {
	case string:
		return replace(path, value)
	case []any:
		items := make([]any, len(value))
		for i, item := range value {
			items[i] = rewrite(item, append(path, inList), replace)
		}
		return items
	case map[string]any:
		fields := make(map[string]any, len(value))
		for key, field := range value {
			fields[key] = rewrite(field, append(path, key), replace)
		}
		return fields
	}
	return value
}

// literal keeps a user's text from being read as a scenario's template.
func literal(text string) string { return strings.ReplaceAll(text, "${{", "$${{") }

func inNamespace(namespace string, content any) any {
	object := unstructured.Unstructured{Object: content.(map[string]any)}
	if object.GetNamespace() == "" && !slices.Contains(input.ClusterScoped, object.GetKind()) {
		object.SetNamespace(namespace)
	}
	return object.Object
}

// extendedResources names those that the sample asks for, such as nvidia.com/gpu, which its nodes must then offer.
func (s sample) extendedResources() (names []string) {
	var visit func(key string, value any)
	visit = func(key string, value any) {
		switch value := value.(type) {
		case []any:
			for _, item := range value {
				visit(key, item)
			}
		case map[string]any:
			for name, field := range value {
				if (key == "requests" || key == "limits") && strings.Contains(name, "/") {
					names = append(names, name)
				}
				visit(name, field)
			}
		}
	}
	for _, object := range slices.Concat(s.shared, s.copied) {
		visit("", object.Object)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
