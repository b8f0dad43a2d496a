package input

import (
	"bytes"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// Kind is the shape of a Node.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Scalar
	List
	Mapping
)

// Node is a parsed value with its position. Aliases share nodes, so a node is
// never changed once it has been returned.
type Node struct {
	Position
	Kind Kind
	// Computed marks a value that a template produced.
	Computed bool
	// Value is a scalar's bool, int64, float64 or string, and Text its spelling.
	Value  any
	Text   string
	Items  []*Node
	Fields []Field

	// cell is set for a trace's cell, whose type depends on where it is used.
	cell *Cell
}

// Field is an entry of a mapping. Its position is the key's.
type Field struct {
	Position
	Key   string
	Value *Node
}

// Documents parses YAML or JSON, leaving out empty documents. It may return
// documents together with an error, so that a caller can report more at once.
func Documents(name string, data []byte) ([]*Node, error) { return parse(name, data, false) }

// Rendered is Documents for what a chart has produced. Charts count on the last
// of a repeated key winning, as it does in Helm.
func Rendered(name string, data []byte) ([]*Node, error) { return parse(name, data, true) }

func parse(name string, data []byte, lastKeyWins bool) ([]*Node, error) {
	text, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	// A parsed value takes a hundred times the memory of its shortest spelling.
	values := 0
	for _, separator := range []string{"\n", ",", "[", "- "} {
		values += bytes.Count(text, []byte(separator))
	}
	if values > MaxValues {
		return nil, ProblemAt(Position{File: name}, "the file has more than the limit of %d values and lines; split it", MaxValues)
	}
	if start := bytes.TrimLeft(text, " \t\n"); len(start) == 0 || (start[0] != '{' && start[0] != '[') {
		return parseYAML(name, text, lastKeyWins)
	}
	documents, jsonErr := parseJSON(name, text)
	if jsonErr == nil || documents != nil {
		return documents, jsonErr
	}
	// YAML's flow style also starts with a bracket.
	documents, err = parseYAML(name, text, lastKeyWins)
	if err != nil && strings.EqualFold(filepath.Ext(name), ".json") {
		return nil, jsonErr
	}
	return documents, err
}

// Number returns f as Kubernetes would after a trip through JSON, where a
// whole number is an integer however it was spelt.
func Number(f float64) any {
	if f == math.Trunc(f) && math.Abs(f) < 1<<63 {
		return int64(f)
	}
	return f
}

// Get returns the node at path, or nil. It may be called on nil.
func (n *Node) Get(path ...string) *Node {
	for _, key := range path {
		if n == nil {
			return nil
		}
		n = n.child(key)
	}
	return n
}

// At returns the position of the node at path or of its nearest parent.
func (n *Node) At(path ...string) Position {
	for _, key := range path {
		child := n.child(key)
		if child == nil {
			break
		}
		n = child
	}
	return n.Position
}

// KeyAt returns the position of one of a mapping's keys, or else the mapping's.
func (n *Node) KeyAt(key string) Position {
	for _, field := range n.Fields {
		if field.Key == key {
			return field.Position
		}
	}
	return n.Position
}

func (n *Node) child(key string) *Node {
	for _, field := range n.Fields {
		if field.Key == key {
			return field.Value
		}
	}
	if n.Kind == List {
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(n.Items) {
			return n.Items[i]
		}
	}
	return nil
}

// Plain returns the value as fresh maps, slices and scalars.
func (n *Node) Plain() any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Plain()
		}
		return items
	case Mapping:
		fields := make(map[string]any, len(n.Fields))
		for _, field := range n.Fields {
			fields[field.Key] = field.Value.Plain()
		}
		return fields
	default:
		return n.Value
	}
}

// Describe names the value for an error message, such as `the text "three"`.
func (n *Node) Describe() string { return describe(n.Plain()) }

// DescribeSafely is Describe for a value that may be a secret.
func (n *Node) DescribeSafely() string { return describeSafely(n.Plain()) }

func describeSafely(value any) string {
	switch value := value.(type) {
	case string:
		if !redact.Harmless(value) {
			return "text"
		}
	case int64, float64:
		if !redact.Harmless(fmt.Sprint(value)) {
			return "a number"
		}
	}
	return describe(value)
}

func describe(value any) string {
	switch value := value.(type) {
	case nil:
		return "an empty value"
	case []any:
		return "a list"
	case map[string]any:
		return "a mapping"
	case string:
		return fmt.Sprintf("the text %.60q", value)
	case bool:
		return fmt.Sprintf("the boolean %v", value)
	default:
		return fmt.Sprintf("the number %v", value)
	}
}

func (n *Node) mustBeText() string {
	message := "must be text, not " + n.DescribeSafely()
	switch {
	case n.Kind != Scalar:
		return message
	case n.Computed:
		return message + "; wrap the expression in string()"
	case len(n.Text) > len("false"):
		return message + "; put it in quotes"
	default:
		return fmt.Sprintf("%s; write %q", message, n.Text)
	}
}

func (n *Node) withDefault(key, value string) *Node {
	if n.child(key) != nil {
		return n
	}
	return n.WithText(value, key)
}

// WithText returns a copy of a mapping that has the text at path. Parents that are
// missing are added, and one that is no mapping leaves it as it is, for a later check to find.
func (n *Node) WithText(text string, path ...string) *Node {
	if len(path) == 0 {
		return &Node{Position: n.Position, Kind: Scalar, Value: text, Text: text}
	}
	if n.Kind != Mapping && n.Kind != Null {
		return n
	}
	changed := *n
	changed.Kind, changed.Fields = Mapping, slices.Clone(n.Fields)
	i := slices.IndexFunc(n.Fields, func(field Field) bool { return field.Key == path[0] })
	if i < 0 {
		i, changed.Fields = len(n.Fields), append(changed.Fields, Field{n.Position, path[0], &Node{Position: n.Position}})
	}
	changed.Fields[i].Value = changed.Fields[i].Value.WithText(text, path[1:]...)
	return &changed
}

// TextAt is the text at path, or empty if there is none. It may be called on nil.
func (n *Node) TextAt(path ...string) (text string) {
	if n = n.Get(path...); n != nil {
		text, _ = n.Value.(string)
	}
	return text
}

// fieldSet builds a mapping and reports repeated keys.
type fieldSet struct {
	fields []Field
	lines  map[string]int
	// lastWins lets a repeated key replace the earlier one.
	lastWins bool
}

func (s *fieldSet) add(field Field, problems *Problems) {
	if line, repeated := s.lines[field.Key]; repeated && s.lastWins {
		s.fields = slices.DeleteFunc(s.fields, func(earlier Field) bool { return earlier.Key == field.Key })
	} else if repeated {
		hint := ""
		if field.Key == "apiVersion" {
			hint = `; is a "---" missing between two documents?`
		}
		problems.Add(field.Position, "duplicate key %q, first given on line %d%s", redact.Key(field.Key), line, hint)
		return
	}
	if s.lines == nil {
		s.lines = map[string]int{}
	}
	s.lines[field.Key] = field.Line
	s.fields = append(s.fields, field)
}
