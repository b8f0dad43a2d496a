package chart

import (
	"bytes"
	"errors"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

const schemaFile = "values.schema.json"

// checkValues holds the values of a chart and its dependencies to their schemas.
// Helm's own check is not used, because it fetches whatever a schema refers to.
func (r *rendering) checkValues(c *helm.Chart, values map[string]any) {
	for _, dependency := range c.Dependencies() {
		if own, ok := values[dependency.Name()].(map[string]any); ok {
			r.checkValues(dependency, own)
		}
	}
	if len(c.Schema) == 0 {
		return
	}
	at := input.Position{File: r.pathOf(c.ChartFullPath() + "/" + schemaFile)}
	schema, err := r.readSchema(at.File, c.Schema)
	if err != nil {
		r.problems.Include(at, err)
		return
	}
	if err := schema.Validate(values); err != nil {
		// The first line only names the schema.
		_, faults, _ := strings.Cut(err.Error(), "\n")
		r.problems.Add(at, "the values do not fit: %s", r.withoutValues(strings.TrimPrefix(faults, "- ")))
	}
}

func (r *rendering) readSchema(name string, data []byte) (*jsonschema.Schema, error) {
	text, err := input.Text(name, data)
	if err != nil {
		return nil, err
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	schema, err := compile(document)
	if outside, refers := errors.AsType[*jsonschema.LoadURLError](err); refers {
		r.warn("%s refers to %s; nothing is fetched, so values are checked against the rest of it", name, outside.URL)
		dropOutsideReferences(document)
		return compile(document)
	}
	return schema, err
}

func compile(document any) (*jsonschema.Schema, error) {
	const url = "file:///" + schemaFile
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // which can load nothing
	if err := compiler.AddResource(url, document); err != nil {
		return nil, err
	}
	return compiler.Compile(url)
}

func dropOutsideReferences(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			dropOutsideReferences(item)
		}
	case map[string]any:
		for key, child := range value {
			text, isText := child.(string)
			if isText && (key == "$ref" && !strings.HasPrefix(text, "#") || key == "$schema" && !strings.Contains(text, "://json-schema.org/")) {
				delete(value, key)
			}
			dropOutsideReferences(child)
		}
	}
}
