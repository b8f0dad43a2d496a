package scenario

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/redact"
)

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// readParams fills b.params in the order written, so that a default can use
// the final values of the parameters above it.
func (b *builder) readParams(document *input.Node, set map[string]string) {
	params := document.Get("params")
	if params == nil {
		params = &input.Node{Position: document.Position}
	}
	if params.Kind != input.Mapping && params.Kind != input.Null {
		b.reject(params.Position, "params %v", mustHold("a mapping", params))
	}
	for _, field := range params.Fields {
		if !identifier.MatchString(field.Key) {
			b.Problem(field.Position, "parameter %.60q must be letters, digits and underscores, so that ${{ params.NAME }} can name it", field.Key)
		}
		node, _ := b.Expand(field.Value)
		b.params[field.Key] = b.defaultValue(field.Key, node)
		text, overridden := set[field.Key]
		if !overridden {
			continue
		}
		value, err := overrideValue(b.params[field.Key], text)
		if err != nil {
			if !redact.Harmless(text) {
				text = redact.Hidden
			}
			b.Problem(field.Position, "--set %s=%.60s: %v", field.Key, text, err)
		} else if !reflect.DeepEqual(value, b.params[field.Key]) {
			b.params[field.Key], b.overridden = value, append(b.overridden, field.Key)
			redact.MapTexts(value, func(text string) string { b.secrets.Withhold(text); return text })
		}
	}
	names := slices.Sorted(maps.Keys(b.params))
	for name := range set {
		if _, known := b.params[name]; known {
			continue
		}
		hint := input.Suggest(name, names)
		if hint == "" && len(names) > 0 {
			hint = "; it has " + strings.Join(names, ", ")
		}
		b.problems.Add(params.Position, "--set %s: the scenario has no such parameter%s", name, hint)
	}
}

// shownParams is what results say of the parameters. Text from --set is shown only if it is
// harmless or shown anyway, as a name is. A default is shown unless it went where secrets go.
func (b *builder) shownParams() map[string]any {
	shown := map[string]any{}
	for name, value := range b.params {
		shown[name] = redact.MapTexts(value, func(text string) string {
			if b.secrets.Shows(text) || !slices.Contains(b.overridden, name) && b.secrets.Hide(text) == text {
				return text
			}
			return redact.Fingerprint(name, text)
		})
	}
	return shown
}

func (b *builder) defaultValue(name string, node *input.Node) any {
	whole, isWhole := node.Value.(int64)
	switch {
	case node.Kind == input.Null:
		b.Problem(node.Position, `parameter %s needs a default, which also gives its type; write "" for empty text`, name)
		return ""
	case isWhole && leadingZero.MatchString(node.Text):
		b.Problem(node.Position, "parameter %s is written %s, which YAML may read as octal; drop the leading zero or add quotes", name, node.Text)
	case isWhole && strings.Contains(node.Text, "."):
		// 1.0 declares a parameter that --set may make 1.5.
		return float64(whole)
	}
	return node.Plain()
}

// overrideValue reads text as a value of the default's type.
func overrideValue(defaultValue any, text string) (any, error) {
	switch defaultValue.(type) {
	case string:
		if !utf8.ValidString(text) {
			return nil, errors.New("must be UTF-8 text")
		}
		return text, nil
	case int64:
		if value, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64); err == nil {
			return value, nil
		}
		return nil, errors.New("must be a whole number, like its default")
	case float64:
		if value, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && !math.IsInf(value, 0) && !math.IsNaN(value) {
			return value, nil
		}
		return nil, errors.New("must be a number, like its default")
	}
	want, example := "true or false", ""
	switch defaultValue.(type) {
	case []any:
		want, example = "a list", ", such as [a, b]"
	case map[string]any:
		want, example = "a mapping", ", such as {a: b}"
	}
	documents, err := input.Documents("--set", []byte(text))
	if err == nil && len(documents) == 1 {
		if value := documents[0].Plain(); fmt.Sprintf("%T", value) == fmt.Sprintf("%T", defaultValue) {
			return value, nil
		}
	}
	return nil, fmt.Errorf("must be %s, like its default%s", want, example)
}
