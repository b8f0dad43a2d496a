package scenario

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

const (
	templateOpen  = "${{"
	templateClose = "}}"
)

// segment is literal text or an expression.
type segment struct {
	text       string
	expression bool
}

// splitTemplate cuts text at its expressions. "$${{" stands for a literal "${{".
func splitTemplate(text string) ([]segment, error) {
	var segments []segment
	for {
		before, rest, found := strings.Cut(text, templateOpen)
		if literal, escaped := strings.CutSuffix(before, "$"); found && escaped {
			segments, text = append(segments, segment{text: literal + templateOpen}), rest
			continue
		}
		if before != "" {
			segments = append(segments, segment{text: before})
		}
		if !found {
			return segments, nil
		}
		end := expressionEnd(rest)
		if end < 0 {
			return nil, errors.New("${{ has no closing }}; write $${{ for the text itself")
		}
		segments = append(segments, segment{strings.TrimSpace(rest[:end]), true})
		text = rest[end+len(templateClose):]
	}
}

// expressionEnd finds the }} that is outside the expression's own strings and maps.
func expressionEnd(text string) int {
	depth, quote := 0, byte(0)
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quote != 0 && c == '\\':
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case c == '"' || c == '\'':
			quote = c
		case depth == 0 && strings.HasPrefix(text[i:], templateClose):
			return i
		case c == '{':
			depth++
		case c == '}' && depth > 0:
			depth--
		}
	}
	return -1
}

func isTemplate(node *input.Node) bool {
	_, isText := node.Value.(string)
	return isText && !node.Computed && strings.Contains(node.Text, templateOpen)
}

// resolve evaluates a node if it is a template, and leaves its children alone.
// It returns nil after reporting a problem.
func (b *builder) resolve(node *input.Node) *input.Node {
	if !isTemplate(node) {
		return node
	}
	value, err := b.drawingAt(site{node: node}).render(node.Text, node.Position)
	if err != nil {
		b.rejectTemplate(node.Position, err)
		return nil
	}
	return value
}

// rejectTemplate blames a trace's cell, and not the template that read it, if that is at fault.
func (b *builder) rejectTemplate(at input.Position, err error) {
	if ofCell, found := errors.AsType[input.Problems](err); found {
		b.include(at, ofCell)
		b.silence(at)
		return
	}
	b.reject(at, "%v", err)
}

func (b *builder) render(text string, at input.Position) (*input.Node, error) {
	segments, err := splitTemplate(text)
	if err != nil {
		return nil, err
	}
	if len(segments) == 1 && segments[0].expression {
		return b.evaluate(segments[0].text, at)
	}
	var joined strings.Builder
	for i, part := range segments {
		if part.expression {
			value, err := b.evaluate(part.text, at)
			if err != nil {
				return nil, err
			}
			if value.Kind != input.Scalar {
				return nil, fmt.Errorf("${{ %s }} is %s, which cannot be part of a longer text", part.text, value.Describe())
			}
			if part.text = value.Text; value.Cell() != nil {
				if part.text, err = cellInText(value.Cell(), segments[i+1:]); err != nil {
					return nil, err
				}
			}
		}
		joined.WriteString(part.text)
		if joined.Len() > input.MaxFileSize {
			return nil, fmt.Errorf("the expanded text is larger than the limit of %d MiB", input.MaxFileSize>>20)
		}
	}
	return computed(joined.String(), at), nil
}

// resolveKeys returns a mapping's fields with the templates in their keys evaluated.
func (b *builder) resolveKeys(node *input.Node) []input.Field {
	templated := func(field input.Field) bool { return strings.Contains(field.Key, templateOpen) }
	if node.Computed || !slices.ContainsFunc(node.Fields, templated) {
		return node.Fields
	}
	var fields []input.Field
	seen := map[string]bool{}
	for _, field := range node.Fields {
		key, err := b.drawingAt(site{node, field.Key}).render(field.Key, field.Position)
		switch {
		case err != nil:
			b.rejectTemplate(field.Position, err)
		case key.Kind != input.Scalar:
			b.reject(field.Position, "a key must be text, not %s", key.Describe())
		case seen[key.Text]:
			b.reject(field.Position, "duplicate key %q once templates are expanded", key.Text)
		default:
			seen[key.Text], field.Key = true, key.Text
			fields = append(fields, field)
		}
	}
	return fields
}

// Expand evaluates every template under a node. The result is usable only if ok.
func (b *builder) Expand(node *input.Node) (expanded *input.Node, ok bool) {
	before := b.rejections
	return b.expandTree(node), b.rejections == before
}

func (b *builder) expandTree(node *input.Node) *input.Node {
	if node.Computed || node.Kind == input.Null || !b.spend(1, node.Position) {
		return node
	}
	if node.Kind == input.Scalar {
		if value := b.resolve(node); value != nil {
			return value
		}
		return node
	}
	expanded := &input.Node{Position: node.Position, Kind: node.Kind, Computed: true}
	for _, item := range node.Items {
		expanded.Items = append(expanded.Items, b.expandTree(item))
	}
	for _, field := range b.resolveKeys(node) {
		field.Value = b.expandTree(field.Value)
		expanded.Fields = append(expanded.Fields, field)
	}
	return expanded
}

// computed wraps a plain value as a node that is never expanded again, so that
// a parameter's value cannot smuggle in a template.
func computed(value any, at input.Position) *input.Node {
	node := &input.Node{Position: at, Computed: true}
	switch value := value.(type) {
	case nil:
	case input.Cell:
		return value.Node(at)
	case []any:
		node.Kind = input.List
		for _, item := range value {
			node.Items = append(node.Items, computed(item, at))
		}
	case map[string]any:
		node.Kind = input.Mapping
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Fields = append(node.Fields, input.Field{Position: at, Key: key, Value: computed(value[key], at)})
		}
	case float64:
		// A duration cannot be written with an exponent.
		node.Kind, node.Value, node.Text = input.Scalar, value, strconv.FormatFloat(value, 'f', -1, 64)
	default:
		node.Kind, node.Value, node.Text = input.Scalar, value, fmt.Sprint(value)
	}
	return node
}
