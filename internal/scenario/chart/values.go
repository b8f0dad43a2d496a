package chart

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"helm.sh/helm/v4/pkg/chart/common"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/strvals"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// Values are laid over a chart's own. Each method overrides what came before.
// Numbers get the types that Helm gives them, which templates can tell apart:
// floats from a file, and integers from --set.
type Values struct{ tree map[string]any }

// MergeFile adds a file of values.
func (v *Values) MergeFile(path string) error {
	data, err := input.ReadFile(path)
	if err != nil {
		return err
	}
	return v.mergeText(path, data)
}

// Merge adds a mapping as if it came from a file.
func (v *Values) Merge(mapping any) error {
	data, err := json.Marshal(mapping)
	if err != nil {
		return err
	}
	return v.mergeText("values", data)
}

func (v *Values) mergeText(name string, data []byte) error {
	// Read twice, because only this reading has positions and bounds on aliases.
	documents, err := input.Rendered(name, data)
	if err != nil {
		return err
	}
	for _, document := range documents {
		if document.Kind != input.Mapping {
			return input.ProblemAt(document.Position, "values must be a mapping, not %s", document.DescribeSafely())
		}
	}
	text, textErr := input.Text(name, data)
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err := cmp.Or(textErr, err); err != nil {
		return input.ProblemAt(input.Position{File: name}, "%s", redact.Message(err.Error()))
	}
	v.tree = loader.MergeMaps(v.tree, values)
	return nil
}

// ParseSet adds the argument of Helm's --set.
func (v *Values) ParseSet(text string) error {
	v.tree = loader.MergeMaps(v.tree, nil)
	if err := strvals.ParseInto(text, v.tree); err != nil {
		return fmt.Errorf("--set %.80q: %s", redact.Key(text), redact.Message(err.Error()))
	}
	return nil
}

// Set puts a value at a path such as image.tag or args[0]. A mapping is merged with what is there.
func (v *Values) Set(path string, value any) error {
	if path == "" || strings.ContainsAny(path, "=,") {
		return fmt.Errorf("%.60q must be a value's name or path, such as image.tag", path)
	}
	added, target := map[string]any{}, loader.MergeMaps(v.tree, nil)
	if _, isMapping := value.(map[string]any); isMapping && !strings.Contains(path, "[") {
		target = added
	} else {
		v.tree = target
	}
	if err := strvals.ParseIntoFile(path+"=-", target, func([]rune) (any, error) { return value, nil }); err != nil {
		return fmt.Errorf("set %.60q: %w", path, err)
	}
	v.tree = loader.MergeMaps(v.tree, added)
	return nil
}

// unused lists the values that are probably misspelt, which Helm ignores in silence.
// It looks only at the top level, since a chart may pass anything below on whole.
func (v *Values) unused(c *helm.Chart) (names []string) {
	known := append(slices.Collect(maps.Keys(c.Values)), common.GlobalKey, "tags")
	for _, dependency := range c.Dependencies() {
		known = append(known, dependency.Name())
	}
	for _, name := range slices.Sorted(maps.Keys(v.tree)) {
		if !slices.Contains(known, name) && !mentions(c, name) {
			names = append(names, fmt.Sprintf("%.60q%s", name, input.Suggest(name, known)))
		}
	}
	return names
}

// mentions looks for the name as a whole word: "replicas" is no use of "replica".
func mentions(c *helm.Chart, name string) bool {
	word := regexp.MustCompile(`(^|\W)` + regexp.QuoteMeta(strings.ToValidUTF8(name, "?")) + `(\W|$)`)
	inFile := func(file *common.File) bool { return word.Match(file.Data) }
	return slices.ContainsFunc(c.Raw, inFile) || slices.ContainsFunc(c.Dependencies(), func(sub *helm.Chart) bool { return mentions(sub, name) })
}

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
