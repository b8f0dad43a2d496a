package scenario

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// cellValue is a trace's cell in an expression. It stays a cell, and so keeps its
// text, until a function or the field that it is written into needs something else.
type cellValue struct{ input.Cell }

var cellType = cel.OpaqueType("cell")

func (cellValue) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("convert a cell with string(), int() or double()")
}
func (c cellValue) ConvertToType(to ref.Type) ref.Val { return c.text().ConvertToType(to) }
func (cellValue) Type() ref.Type                      { return cellType }
func (c cellValue) Value() any                        { return c.Text() }
func (c cellValue) Equal(other ref.Val) ref.Val {
	args := []ref.Val{c, other}
	convertCells(operators.Equals, args)
	return types.Equal(args[0], args[1])
}

// A cell is an interpreter.Qualifier, so that it can be an index, as in params.sizes[row.size].
func (cellValue) ID() int64        { return 0 }
func (cellValue) IsOptional() bool { return false }

func (c cellValue) Qualify(variables interpreter.Activation, container any) (any, error) {
	value, found, err := c.QualifyIfPresent(variables, container, false)
	if err == nil && !found {
		err = c.Problem("%.60q is not among the keys that the expression looks it up in", c.Text())
	}
	return value, err
}

func (c cellValue) QualifyIfPresent(_ interpreter.Activation, container any, _ bool) (any, bool, error) {
	var value ref.Val
	switch container := types.DefaultTypeAdapter.NativeToValue(container).(type) {
	case traits.Mapper:
		if value = c.like(firstOf(container)); !types.IsError(value) {
			value, _ = container.Find(value)
		}
	case traits.Lister:
		if value = c.number(); !types.IsError(value) {
			value = container.Get(value)
		}
	}
	if failed, isErr := value.(*types.Err); isErr {
		return nil, false, failed
	}
	return value, value != nil, nil
}

func orError[T any](value T, err error) ref.Val {
	if err != nil {
		return types.WrapErr(err)
	}
	return types.DefaultTypeAdapter.NativeToValue(value)
}

func (c cellValue) text() ref.Val     { return types.String(c.Text()) }
func (c cellValue) number() ref.Val   { return orError(c.Number()) }
func (c cellValue) duration() ref.Val { return orError(c.Duration()) }
func (c cellValue) time() ref.Val     { return orError(c.Time()) }

// exact is a number only if nothing of the text is lost by that.
func (c cellValue) exact() ref.Val {
	if number, err := c.Number(); err == nil && c.AmongNumbers() && fmt.Sprint(number) == c.Text() {
		return c.number()
	}
	return c.text()
}

var clockShape, dateShape = regexp.MustCompile(`^(\d+([-+]| days?,? ))?\d+(:\d\d){1,2}([.,]\d+)?$`), regexp.MustCompile(`\d[-/. ]\w+[-/. ]\d{2,4}\b.*\d:\d\d|^\d+[-/.]\w+[-/.]\d+$`)

// amount is whichever of a length of time, a timestamp and a number the cell is written as.
func (c cellValue) amount() ref.Val {
	switch {
	case c.IsNumber() || c.AmongNumbers():
		return c.number()
	case clockShape.MatchString(c.Text()):
		return c.duration()
	}
	if at := c.time(); !types.IsError(at) || dateShape.MatchString(c.Text()) {
		return at
	}
	if length := c.duration(); !types.IsError(length) {
		return length
	}
	return c.number()
}

// like converts the cell to go with another value.
func (c cellValue) like(other ref.Val) ref.Val {
	switch other := other.(type) {
	case types.Int, types.Uint, types.Double:
		if c.IsNumber() || c.AmongNumbers() || clockShape.MatchString(c.Text()) {
			return c.number()
		}
	case types.Bool:
		return orError(c.Bool())
	case types.Duration, types.Timestamp:
		return c.amount()
	case cellValue:
		if c.AmongNumbers() && other.AmongNumbers() {
			return c.number()
		}
		if c.isTime() || other.isTime() {
			return c.amount()
		}
	}
	return c.text()
}

func (c cellValue) isTime() bool {
	if !strings.ContainsAny(c.Text(), ":/-.") || c.IsNumber() {
		return false
	}
	_, err := c.Time()
	return err == nil || clockShape.MatchString(c.Text()) || strings.Contains(c.Text(), ":") && dateShape.MatchString(c.Text())
}

func firstOf(container ref.Val) ref.Val {
	if items, ok := container.(traits.Iterable); ok {
		if it := items.Iterator(); it.HasNext() == types.True {
			return it.Next()
		}
	}
	return types.NullValue
}

// convertCells turns the cells among a call's arguments into what its function needs.
func convertCells(function string, args []ref.Val) {
	convert := cellValue.text
	switch function {
	case overloads.TypeConvertDyn, "choice":
		return
	case operators.Add:
		if _, isList := args[0].(traits.Lister); !isList {
			convertPair(args, cellValue.like)
		}
		return
	case overloads.Size:
		if cell, isCell := args[0].(cellValue); isCell {
			args[0] = cell.text()
		}
		return
	case operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		// In two lists, only the cells of the left one are asked whether they are equal.
		_, left := args[0].(traits.Lister)
		if _, right := args[1].(traits.Lister); left && right && args[0].(traits.Sizer).Size() == args[1].(traits.Sizer).Size() {
			args[1] = eachCell(args[1], cellValue.exact)
		}
		convertPair(args, cellValue.like)
		return
	case operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo:
		convertPair(args, func(c cellValue, _ ref.Val) ref.Val { return c.amount() })
		return
	case operators.In:
		item := args[0]
		args[0] = eachCell(item, func(c cellValue) ref.Val { return c.like(firstOf(args[1])) })
		args[1] = eachCell(args[1], func(c cellValue) ref.Val { return c.like(item) })
		return
	case operators.LogicalNot, overloads.TypeConvertBool:
		convert = func(c cellValue) ref.Val { return orError(c.Bool()) }
	case overloads.TypeConvertDuration:
		convert = cellValue.duration
	case overloads.TypeConvertInt, overloads.TypeConvertUint, overloads.TypeConvertDouble, operators.Negate, "uniform", "exponential", "lognormal":
		convert = cellValue.number
	case overloads.TypeConvertTimestamp:
		convert = cellValue.amount
	case overloads.TypeConvertType, "format":
		convert = cellValue.exact
	default:
		if strings.HasPrefix(function, "math.") || strings.HasPrefix(function, "get") {
			convert = cellValue.amount
		}
	}
	for i, arg := range args {
		args[i] = eachCell(arg, convert)
	}
}

// convertPair lets a cell's number go with whole and decimal ones alike, since which it is depends on the file.
func convertPair(args []ref.Val, convert func(c cellValue, other ref.Val) ref.Val) {
	pair := [2]ref.Val{args[0], args[1]}
	var converted bool
	for i, arg := range pair {
		if cell, isCell := arg.(cellValue); isCell {
			args[i], converted = convert(cell, pair[1-i]), true
		}
	}
	for i := range pair {
		if whole, isWhole := args[i].(types.Int); isWhole && converted && args[1-i].Type() == types.DoubleType {
			args[i] = types.Double(whole)
		}
	}
}

// eachCell converts a cell, or those in a list.
func eachCell(value ref.Val, convert func(cellValue) ref.Val) ref.Val {
	switch value := value.(type) {
	case cellValue:
		return convert(value)
	case traits.Lister:
		// Only a list that the expression has made can hold any.
		items, _ := value.Value().([]ref.Val)
		converted := make([]ref.Val, len(items))
		for i, item := range items {
			if converted[i] = item; item.Type() == cellType {
				converted[i] = eachCell(item, convert)
			}
			if types.IsError(converted[i]) {
				return converted[i]
			}
		}
		if len(items) > 0 {
			return types.NewRefValList(types.DefaultTypeAdapter, converted)
		}
	}
	return value
}

// unitFollows matches the text after a cell that makes an amount of it.
var unitFollows = regexp.MustCompile(`^([nuµm]?s|[mhk%]|[KMGTPE]i?)([^\pL]|$)`)

// cellInText is how a cell is written into a longer text.
func cellInText(cell *input.Cell, after []segment) (string, error) {
	if len(after) == 0 || after[0].expression || !unitFollows.MatchString(after[0].text) {
		return cell.Text(), nil
	}
	if cell.AmongNumbers() && !cell.IsNumber() {
		_, err := cell.Number()
		return "", err
	}
	return cell.Respelt()
}

// cellFor converts a cell to what one of a scenario's own keys takes.
func cellFor(target reflect.Type, node *input.Node) (*input.Node, error) {
	cell := node.Cell()
	switch {
	case cell == nil || target.Kind() == reflect.String || target == reflect.TypeFor[runTime]() && cell.Text() == names.Forever:
		return node, nil
	case target == reflect.TypeFor[duration]() || target == reflect.TypeFor[runTime]():
		length, err := cell.Duration()
		return computed(length.String(), node.Position), err
	}
	return cell.NumberNode(node.Position)
}
