package chart

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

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
			return problem(document.Position, "values must be a mapping, not %s", document.DescribeSafely())
		}
	}
	text, textErr := input.Text(name, data)
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err := cmp.Or(textErr, err); err != nil {
		return problem(input.Position{File: name}, "%s", redact.Message(err.Error()))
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
