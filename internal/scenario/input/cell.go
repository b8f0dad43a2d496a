package input

import (
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Cell is one of a table's. It is text until it is asked for as something else. Errors are Problems that name it.
type Cell struct {
	Column *Column
	Row    *Row
}

// Text is the cell as it was written.
func (c Cell) Text() string { return c.Row.cells[c.Column.index] }

// Problem blames the cell.
func (c Cell) Problem(format string, args ...any) error {
	return c.Column.problem(c.Row, format, args...)
}

// AmongNumbers reports whether the cell's column is one of numbers.
func (c Cell) AmongNumbers() bool { return c.Column.style().numeric }

// Missing reports whether it is empty, or only a dash, among numbers.
func (c Cell) Missing() bool { return shapeOf(c.Text()) == blank && c.AmongNumbers() }

// IsNumber reports whether it is written as a number, though perhaps an ambiguous one.
func (c Cell) IsNumber() bool {
	_, _, isPoint, isComma := c.Column.readings(c.Text())
	return isPoint || isComma
}

// Number is an int64 if the column has no fractions, and otherwise a float64.
func (c Cell) Number() (any, error) {
	if exact, err := strconv.ParseInt(c.Text(), 10, 64); err == nil && c.Column.style().whole {
		return exact, nil
	}
	value, err := c.Column.number(c.Row)
	if c.Column.style().whole {
		return int64(value), err
	}
	return value, err
}

// Respelt is the cell's text but, for a number such as 1,5 or 1 200, as Go and Kubernetes write it.
func (c Cell) Respelt() (string, error) {
	if !c.IsNumber() {
		return c.Text(), nil
	}
	value, err := c.Column.number(c.Row)
	if written, notPlain := strconv.ParseFloat(c.Text(), 64); notPlain == nil && written == value && !strings.ContainsAny(c.Text(), "eE") {
		return c.Text(), err
	}
	return strconv.FormatFloat(value, 'f', -1, 64), err
}

// Duration reads H:MM:SS, D-HH:MM:SS and 1h30m.
func (c Cell) Duration() (time.Duration, error) {
	length, ambiguous, ok := parseElapsed(c.Text())
	switch {
	case ambiguous:
		return 0, c.Problem(twoPartsHint, c.Text())
	case ok:
		return length, nil
	}
	length, err := time.ParseDuration(strings.ReplaceAll(c.Text(), " ", ""))
	switch {
	case err == nil:
		return length, nil
	case c.IsNumber():
		return 0, c.Problem("%.60q has no unit; write one after the expression, as in ${{ row.NAME }}s", c.Text())
	}
	return 0, c.Problem("%.60q is not a length of time such as 1:30:00, 2-01:30:00 or 90m", c.Text())
}

// Time reads a timestamp, with its day, month and year in an order that the column of times allows.
func (c Cell) Time() (time.Time, error) {
	var found *stamp
	for _, order := range c.Column.table.orders {
		switch s, ok := parseStamp(c.Text(), order); {
		case !ok:
		case !s.ordered:
			return s.at, nil
		case found != nil && !found.at.Equal(s.at):
			return s.at, c.Column.twoDates(c.Row, found.at, s.at)
		default:
			found = &s
		}
	}
	if found == nil {
		return time.Time{}, c.Problem("%.60q is not a timestamp such as 2024-01-31 09:30:00", c.Text())
	}
	return found.at, nil
}

// Node is the cell's text, as a value that a template has produced.
func (c Cell) Node(at Position) *Node {
	return &Node{Position: at, Kind: Scalar, Computed: true, Value: c.Text(), Text: c.Text(), cell: &c}
}

// Cell is the one that a node stands for, or nil.
func (n *Node) Cell() *Cell { return n.cell }

// NumberNode is the cell as a number, if it is written as one or should be, and otherwise as text such as 500m.
func (c Cell) NumberNode(at Position) (*Node, error) {
	node := &Node{Position: at, Kind: Scalar, Computed: true, Value: c.Text(), Text: c.Text()}
	if _, err := Quantity(c.Text()); !c.IsNumber() && (!c.AmongNumbers() || err == nil && shapeOf(c.Text()) == digits) {
		return node, nil
	}
	value, err := c.Number()
	if fraction, isFloat := value.(float64); isFloat {
		node.Value, node.Text = Number(fraction), strconv.FormatFloat(fraction, 'f', -1, 64)
	} else if whole, isWhole := value.(int64); isWhole {
		node.Value, node.Text = whole, strconv.FormatInt(whole, 10)
	}
	return node, err
}

// TypeCells gives each cell in an object the type of its field. It changes the
// nodes of cells, which belong to one expansion of a template.
func TypeCells(object *Node) error {
	var problems Problems
	typeCells(object, builtinScheme().AllKnownTypes()[schema.FromAPIVersionAndKind(object.TextAt("apiVersion"), object.TextAt("kind"))], &problems)
	return problems.Err()
}

// embeddedTypes are the parts that custom kinds share with built-in ones.
var embeddedTypes = map[string]reflect.Type{
	"metadata": reflect.TypeFor[metav1.ObjectMeta](), "containers": reflect.TypeFor[[]corev1.Container](), "initContainers": reflect.TypeFor[[]corev1.Container](),
	"nodeSelector": reflect.TypeFor[map[string]string](), "matchLabels": reflect.TypeFor[map[string]string](),
}

// typeCells takes a nil type for one that is not known.
func typeCells(node *Node, goType reflect.Type, problems *Problems) {
	kind := reflect.Invalid
	for ; goType != nil; goType = goType.Elem() {
		if kind = goType.Kind(); kind != reflect.Pointer {
			break
		}
	}
	if node.cell != nil {
		typed, err := node.cell.as(goType, node.Position)
		if problems.Include(node.Position, err); err == nil {
			*node = *typed
		}
		return
	}
	var element reflect.Type
	if kind == reflect.Slice || kind == reflect.Map {
		element = goType.Elem()
	}
	for _, item := range node.Items {
		typeCells(item, element, problems)
	}
	for _, field := range node.Fields {
		child := element
		if kind == reflect.Struct {
			child = jsonFields(goType)[field.Key]
		} else if child == nil {
			child = embeddedTypes[field.Key]
		}
		typeCells(field.Value, child, problems)
	}
}

// paddedFraction matches what may be a version, such as 3.10.
var paddedFraction = regexp.MustCompile(`^\d+\.\d*[1-9]\d*0$`)

func (c Cell) as(goType reflect.Type, at Position) (*Node, error) {
	node := c.Node(at)
	switch {
	case goType == nil && paddedFraction.MatchString(c.Text()):
		return nil, c.Problem("%.60q could be text or a number, and %s is a field whose type is not known; wrap the expression in string() or double()", c.Text(), at)
	case goType == nil && !c.AmongNumbers(), goType == reflect.TypeFor[intstr.IntOrString]() && !c.IsNumber():
	case goType == nil, goType == reflect.TypeFor[resource.Quantity](), goType == reflect.TypeFor[intstr.IntOrString](), reflect.Zero(goType).CanInt():
		return c.NumberNode(at)
	case goType.Kind() == reflect.Bool:
		truth, err := c.Bool()
		node.Value = truth
		return node, err
	}
	return node, nil
}

// Bool reads true and false, as spreadsheets and programs write them.
func (c Cell) Bool() (bool, error) {
	truth, err := strconv.ParseBool(c.Text())
	if err != nil {
		return false, c.Problem("%.60q is neither true nor false", c.Text())
	}
	return truth, nil
}
