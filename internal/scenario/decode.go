package scenario

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// Written is embedded in every struct of the format. It remembers the mapping
// that the struct was read from.
type Written struct{ Node *input.Node }

func (w *Written) setNode(node *input.Node) { w.Node = node }

// At is the position of the value at path, or of its nearest parent.
func (w Written) At(path ...string) input.Position { return w.Node.At(path...) }

// Has reports whether the key was written.
func (w Written) Has(key string) bool { return w.Node.Get(key) != nil }

// Deferred is a value that is kept as written, because its templates need a
// variable that exists only later. T says what the schema allows there.
type Deferred[T any] struct{ Node *input.Node }

func (d *Deferred[T]) keep(node *input.Node) { d.Node = node }
func (Deferred[T]) shape() reflect.Type      { return reflect.TypeFor[T]() }

// parser is a type with its own syntax. Its error completes "KEY ...".
type parser interface{ parse(*input.Node) error }

// decode fills target from node, evaluating templates on the way. It reports
// every problem, and leaves what it could not read at the zero value.
func (b *builder) decode(key string, node *input.Node, target any) {
	b.decodeValue(key, node, reflect.ValueOf(target).Elem(), constraints{})
}

func (b *builder) decodeValue(key string, node *input.Node, target reflect.Value, rules constraints) (read bool) {
	if later, isDeferred := target.Addr().Interface().(interface{ keep(*input.Node) }); isDeferred {
		later.keep(node)
		return true
	}
	node = b.resolve(node)
	if node == nil {
		return false
	}
	if target.Kind() != reflect.Pointer {
		return b.decodeResolved(key, node, target, rules)
	}
	value := reflect.New(target.Type().Elem())
	read = b.decodeResolved(key, node, value.Elem(), rules)
	if read {
		target.Set(value)
	}
	return read
}

func (b *builder) decodeResolved(key string, node *input.Node, target reflect.Value, rules constraints) bool {
	written := node.Position
	node, err := cellFor(target.Type(), node)
	if err != nil {
		b.rejectTemplate(written, err)
		return false
	}
	custom, isCustom := target.Addr().Interface().(parser)
	switch kind := target.Kind(); {
	case isCustom:
		err = custom.parse(node)
	case kind == reflect.Slice:
		err = b.decodeList(key, node, target, rules)
	case kind != reflect.Struct && kind != reflect.Map:
		err = decodeScalar(node, target, rules)
	case node.Kind != input.Mapping && node.Kind != input.Null:
		err = mustHold("a mapping", node)
	case kind == reflect.Struct:
		b.decodeStruct(key, node, target)
	case len(node.Fields) > maxMapEntries:
		err = fmt.Errorf("has more than the limit of %d entries", maxMapEntries)
	default:
		b.decodeMap(node, target)
	}
	if err != nil {
		b.reject(node.Position, "%s %v", key, err)
	} else if text, isText := node.Value.(string); isText && b.variables[privateVariable] == nil && b.variables["index"] == nil {
		b.secrets.Allow(text)
	}
	return err == nil
}

func mustBe(want string, node *input.Node) error {
	return fmt.Errorf("must be %s, not %s", want, node.Describe())
}

// mustHold is mustBe for a list or mapping. Text in its place may be what it was to hold, such as a variable.
func mustHold(want string, node *input.Node) error {
	return fmt.Errorf("must be %s, not %s", want, node.DescribeSafely())
}

// leadingZero matches numbers that YAML reads as octal and people as decimal.
var leadingZero = regexp.MustCompile(`^[-+]?0[0-9_]+$`)

func decodeScalar(node *input.Node, target reflect.Value, rules constraints) error {
	switch target.Kind() {
	case reflect.Bool:
		value, isBool := node.Value.(bool)
		if !isBool {
			return mustBe("true or false", node)
		}
		target.SetBool(value)
	case reflect.String:
		// The spelling is used, so that a label's value may be true or 1.10.
		if node.Kind != input.Scalar {
			return mustBe("text", node)
		}
		if len(rules.enum) > 0 && !slices.Contains(rules.enum, node.Text) {
			return fmt.Errorf("must be %s, not %+.60q%s", text.Or(rules.enum), node.Text, input.Suggest(node.Text, rules.enum))
		}
		if node.Text == "" && !rules.element {
			return errors.New("must not be empty")
		}
		target.SetString(node.Text)
	default:
		value, isWhole := node.Value.(int64)
		switch {
		case !isWhole:
			return mustBe("a whole number", node)
		case leadingZero.MatchString(node.Text):
			return fmt.Errorf("is written %s, which YAML may read as octal; drop the leading zero", node.Text)
		case rules.minimum != nil && value < *rules.minimum:
			return fmt.Errorf("must be at least %d, not %d", *rules.minimum, value)
		case rules.maximum != nil && value > *rules.maximum:
			return fmt.Errorf("must be at most %d, not %d", *rules.maximum, value)
		}
		target.SetInt(value)
	}
	return nil
}

func (b *builder) decodeList(key string, node *input.Node, target reflect.Value, rules constraints) error {
	items := node.Items
	if node.Kind != input.List && node.Kind != input.Null {
		if _, single := target.Interface().(interface{ allowsSingle() }); !single {
			return mustHold("a list", node)
		}
		items = []*input.Node{node}
	}
	if len(items) == 0 && rules.required {
		return errors.New("must not be empty")
	}
	for _, item := range items {
		value := reflect.New(target.Type().Elem()).Elem()
		b.decodeValue("an item of "+key, item, value, constraints{element: true})
		if value.Kind() != reflect.Pointer || !value.IsNil() {
			target.Set(reflect.Append(target, value))
		}
	}
	return nil
}

func (b *builder) decodeMap(node *input.Node, target reflect.Value) {
	for _, field := range b.resolveKeys(node) {
		if target.IsNil() {
			target.Set(reflect.MakeMap(target.Type()))
		}
		before := b.rejections
		value := reflect.New(target.Type().Elem()).Elem()
		if b.decodeValue(field.Key, field.Value, value, constraints{element: true}); b.rejections == before {
			target.SetMapIndex(reflect.ValueOf(field.Key), value)
		}
	}
}

func (b *builder) decodeStruct(key string, node *input.Node, target reflect.Value) {
	target.Addr().Interface().(interface{ setNode(*input.Node) }).setNode(node)

	names, known := keysOf(target.Type())
	step, isStep := target.Addr().Interface().(*stepSpec)
	if isStep {
		names = append(names, slices.DeleteFunc(b.verbs.names(0), func(name string) bool { return slices.Contains(names, name) })...)
	}
	misspelt := map[string]bool{}
	for _, field := range node.Fields {
		if declared, found := known[field.Key]; found {
			b.decodeValue(field.Key, field.Value, target.FieldByIndex(declared.index), declared.constraints)
			continue
		}
		if verb := b.verbs.named(field.Key); isStep && verb != nil {
			step.readVerb(b, verb, field.Value)
			continue
		}
		hint := input.Suggest(field.Key, names)
		misspelt[hint] = true
		if hint == "" {
			hint = "; the keys are " + strings.Join(names, ", ")
		}
		b.problems.Add(field.Position, "unknown key %.60q in %s%s", redact.Key(field.Key), key, hint)
		// What the key was meant to be is now missing, and need not be reported too.
		b.silence(node.Position)
	}
	for _, name := range names {
		if known[name].required && node.Get(name) == nil && !misspelt[input.Suggest(name, names)] {
			b.reject(node.Position, "%s needs the key %q", key, name)
		}
	}
}

// declaredKey is a struct's field.
type declaredKey struct {
	index []int
	constraints
}

// declaredKeys maps a struct type to the results of keysOf, since each row of a trace decodes its pods.
var declaredKeys sync.Map

func keysOf(goType reflect.Type) (names []string, known map[string]declaredKey) {
	type both struct {
		names []string
		known map[string]declaredKey
	}
	if cached, found := declaredKeys.Load(goType); found {
		return cached.(both).names, cached.(both).known
	}
	known = map[string]declaredKey{}
	for _, field := range reflect.VisibleFields(goType) {
		if name := field.Tag.Get("json"); name != "" {
			names, known[name] = append(names, name), declaredKey{field.Index, constraintsOf(field)}
		}
	}
	names = slices.Clip(names) // callers append to it
	declaredKeys.Store(goType, both{names, known})
	return names, known
}

// constraints are read from the tags that also generate the JSON Schema, so
// that the two cannot disagree.
type constraints struct {
	required         bool
	minimum, maximum *int64
	enum             []string
	// element marks an item of a list or map, which may be empty text.
	element bool
}

func constraintsOf(field reflect.StructField) constraints {
	var rules constraints
	for rule := range strings.SplitSeq(field.Tag.Get("jsonschema"), ",") {
		name, value, _ := strings.Cut(rule, "=")
		number, _ := strconv.ParseInt(value, 10, 64)
		switch name {
		case "required":
			rules.required = true
		case "minimum":
			rules.minimum = &number
		case "maximum":
			rules.maximum = &number
		case "enum":
			rules.enum = append(rules.enum, value)
		}
	}
	return rules
}
