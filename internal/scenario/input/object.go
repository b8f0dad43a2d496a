// Package input reads users' YAML and JSON files as people really save them,
// and keeps the position of what it read for error messages.
package input

import (
	"fmt"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/text"
)

// Limits on what is read. They are far above real use; past them an input is
// refused before it costs much time or memory.
const (
	// MaxFileSize is in bytes.
	MaxFileSize = text.MaxFileSize
	// MaxFolderSize is in bytes, for all the manifests of a folder or kustomization.
	MaxFolderSize = 256 << 20
	// MaxValues is roughly how many values one file may hold.
	MaxValues = 3_000_000
	// MaxDepth is how deeply mappings and lists may nest.
	MaxDepth = 200
	// MaxAliasBytes is roughly how much YAML aliases may add to one file.
	MaxAliasBytes = 16 << 20
	// MaxObjects is how many objects one input may hold.
	MaxObjects = 100_000
)

// Object is a Kubernetes object and where it came from.
type Object struct {
	*unstructured.Unstructured
	// Source is "file:line".
	Source string

	node *Node
}

// Position returns where the field at path was written or, failing that, its
// nearest parent. List items are addressed by their index.
func (o Object) Position(path ...string) Position {
	if o.node != nil {
		return o.node.At(path...)
	}
	if i := strings.LastIndex(o.Source, ":"); i >= 0 {
		if line, err := strconv.Atoi(o.Source[i+1:]); err == nil {
			return Position{File: o.Source[:i], Line: line, Column: 1}
		}
	}
	return Position{File: o.Source}
}

// Parse returns the objects in YAML or JSON data, status included. It unpacks
// Lists and arrays, and skips empty documents. Errors are Problems.
func Parse(name string, data []byte) ([]Object, error) {
	documents, err := Documents(name, data)
	return objectsUnless(ProblemsIn(Position{File: name}, err), documents)
}

// objectsUnless is Objects, but fails if reading the documents had problems, which it reports with its own.
func objectsUnless(problems Problems, documents []*Node) ([]Object, error) {
	objects, err := Objects(documents)
	problems.Include(Position{}, err)
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	return objects, nil
}

// Objects turns documents into objects that share no memory with them.
func Objects(documents []*Node) ([]Object, error) {
	var objects []Object
	var problems Problems
	for _, node := range Unpack(documents) {
		if len(objects) == MaxObjects {
			problems.Add(node.Position, "more than %d objects in one input", MaxObjects)
			break
		}
		if found := checkIdentity(node); len(found) > 0 {
			problems = append(problems, found...)
			continue
		}
		fields, _ := node.Plain().(map[string]any)
		objects = append(objects, Object{
			Unstructured: &unstructured.Unstructured{Object: fields},
			Source:       fmt.Sprintf("%s:%d", node.File, node.Line),
			node:         node,
		})
	}
	if len(problems) > 0 {
		return nil, problems.Err()
	}
	return objects, nil
}

// Unpack replaces arrays and Kubernetes Lists with their items.
func Unpack(documents []*Node) []*Node {
	var nodes []*Node
	for _, document := range documents {
		switch {
		case document.Kind == Null:
		case document.Kind == List:
			nodes = append(nodes, Unpack(document.Items)...)
		case isObjectList(document):
			nodes = append(nodes, Unpack(listItems(document))...)
		default:
			nodes = append(nodes, document)
		}
	}
	return nodes
}

// isObjectList tells a PodList from a custom resource such as an AllowList,
// which has a name.
func isObjectList(node *Node) bool {
	kind := node.TextAt("kind")
	if kind != "List" && (!strings.HasSuffix(kind, "List") || node.TextAt("metadata", "name")+node.TextAt("metadata", "generateName") != "") {
		return false
	}
	items := node.Get("items")
	return items != nil && (items.Kind == List || items.Kind == Null)
}

// listItems gives a typed list's items the kind that the API server leaves out.
func listItems(list *Node) []*Node {
	kind := strings.TrimSuffix(list.TextAt("kind"), "List")
	var items []*Node
	for _, item := range list.Get("items").Items {
		if kind != "" && item.Kind == Mapping {
			item = item.withDefault("kind", kind).withDefault("apiVersion", list.TextAt("apiVersion"))
		}
		items = append(items, item)
	}
	return items
}

func checkIdentity(node *Node) Problems {
	var problems Problems
	if node.Kind != Mapping {
		problems.Add(node.Position, "expected a Kubernetes object, not %s", node.DescribeSafely())
		return problems
	}
	if node.Get("apiVersion") == nil && node.Get("kind") == nil && node.Get("metadata") == nil {
		problems.Add(node.Position, "not a Kubernetes object: it has no apiVersion, kind or metadata")
		return problems
	}
	requireText := func(path ...string) {
		name := strings.Join(path, ".")
		switch value := node.Get(path...); {
		case value == nil || value.Kind == Null || value.Value == "":
			problems.Add(node.At(path...), "the object has no %s%s", name, misspelling(node.Get(path[:len(path)-1]...), path[len(path)-1]))
		case value.TextAt() == "":
			problems.Add(value.Position, "%s %s", name, value.mustBeText())
		}
	}
	requireText("apiVersion")
	requireText("kind")
	if name := node.Get("metadata", "name"); node.TextAt("metadata", "generateName") == "" || (name != nil && name.Kind != Null && name.Value != "") {
		requireText("metadata", "name")
	}
	if namespace := node.Get("metadata", "namespace"); namespace != nil && namespace.Kind != Null && namespace.Value != "" {
		requireText("metadata", "namespace")
	}
	if text := node.TextAt("apiVersion"); text != "" {
		if version, err := schema.ParseGroupVersion(text); err != nil || version.Version == "" || strings.ContainsAny(text, " \t\n") {
			problems.Add(node.At("apiVersion"), "apiVersion %q must be a version or group/version, such as apps/v1", text)
		}
	}
	return problems
}

// misspelling points out a key of the mapping that was probably meant to be want.
func misspelling(mapping *Node, want string) string {
	if mapping == nil {
		return ""
	}
	for _, field := range mapping.Fields {
		if field.Key != want && Suggest(field.Key, []string{want}) != "" {
			return fmt.Sprintf("; is %q a misspelling?", field.Key)
		}
	}
	return ""
}
