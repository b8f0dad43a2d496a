// Package celcost bounds the time and memory of a user's CEL expression.
//
// CEL's own limit does not. It charges a call on dynamic values one unit whatever their size,
// and charges only after the call, by when one replace or == may have used all that there is.
package celcost

import (
	"fmt"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
)

// Strings is CEL's string library. Its version is pinned, because users' expressions must keep their meaning.
func Strings() cel.EnvOption { return ext.Strings(ext.StringsVersion(4), ext.StringsMaxPrecision(100)) }

// Guard holds programs to a limit, in units of one operation, one element or ten bytes.
type Guard struct {
	Limit uint64
	// Convert, if set, may replace a call's arguments. An error among them is the call's result.
	Convert func(function string, args []ref.Val)
}

// Options are for a program of the environment.
func (g Guard) Options(env *cel.Env) []cel.ProgramOption {
	declared := env.Functions()
	guard := func(step interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		call, isCall := step.(interpreter.InterpretableCall)
		if !isCall || call.Function() == operators.NotStrictlyFalse {
			return step, nil
		}
		bindings, err := declared[call.Function()].Bindings()
		if err != nil {
			return nil, err
		}
		for _, binding := range bindings {
			if binding.Operator == call.Function() {
				return &guardedCall{call, g, call.Args(), binding}, nil
			}
		}
		return nil, fmt.Errorf("%s has no implementation whose cost can be bounded", call.Function())
	}
	return []cel.ProgramOption{cel.CostLimit(g.Limit), cel.CostTracking(g), cel.CustomDecoratorV2(guard)}
}

// CallCost implements interpreter.ActualCostEstimator.
func (g Guard) CallCost(function, _ string, args []ref.Val, _ ref.Val) *uint64 {
	return new(1 + g.work(function, args))
}

// work is about what a call takes, with its result.
func (g Guard) work(function string, args []ref.Val) (units uint64) {
	switch function {
	case operators.Add:
		// A list that a macro is building grows in place.
		if _, growing := args[0].(traits.MutableLister); growing {
			return length(args[1])
		}
		return length(args[0]) + length(args[1])
	case operators.Equals, operators.NotEquals:
		if length(args[0]) != length(args[1]) {
			return 0
		}
		return Size(args[0], g.Limit)
	case overloads.Size, overloads.TypeConvertDyn, overloads.TypeConvertType, "first", "last", "optional.of", "hasValue", "value":
		return uint64(len(textOf(args[0]))) / 10
	}
	for _, arg := range args {
		// Functions look a map's keys up. Only inside a list, as for format, is one gone through.
		if _, isMap := arg.(traits.Mapper); !isMap {
			units += Size(arg, g.Limit)
		}
	}
	if len(args) < 2 {
		return units
	}
	first, second := textOf(args[0]), textOf(args[1])
	switch function {
	case "replace":
		units += uint64(strings.Count(first, second)) * uint64(len(textOf(args[2]))) / 10
	case "split":
		units += uint64(strings.Count(first, second))
	case "join":
		units += length(args[0]) * uint64(len(second)) / 10
	case "format":
		units += uint64(strings.Count(first, "%")) * 10
	case "indexOf", "lastIndexOf", overloads.Matches:
		units += uint64(len(first)) * uint64(len(second)) / 40
	}
	return units
}

func textOf(value ref.Val) string {
	switch value := value.(type) {
	case types.String:
		return string(value)
	case interface{ Text() string }: // which Convert may make a string of
		return value.Text()
	}
	return ""
}

// length is Size without what is inside the elements.
func length(value ref.Val) uint64 {
	switch value := value.(type) {
	case types.Bytes:
		return uint64(len(value)) / 10
	case traits.Lister, traits.Mapper:
		count, _ := value.(traits.Sizer).Size().(types.Int)
		return uint64(count)
	}
	return uint64(len(textOf(value))) / 10
}

// Size counts a value's elements at any depth, and its tens of bytes. It stops soon after limit,
// because a short expression can make a list that holds another a billion times.
func Size(value ref.Val, limit uint64) (size uint64) {
	switch value := value.(type) {
	case *types.Optional:
		if value.HasValue() {
			return Size(value.GetValue(), limit)
		}
		return 0
	case traits.Iterable:
		mapping, isMapping := value.(traits.Mapper)
		for it := value.Iterator(); size < limit && it.HasNext() == types.True; {
			item := it.Next()
			size += 1 + Size(item, limit-size-1)
			if isMapping && size < limit {
				size += Size(mapping.Get(item), limit-size)
			}
		}
		if size >= limit {
			return limit + 1
		}
		return size
	}
	return length(value)
}

// guardedCall looks at a call's arguments before it makes the call.
type guardedCall struct {
	interpreter.InterpretableCall
	guard   Guard
	args    []interpreter.InterpretableV2
	binding *functions.Overload
}

// Eval implements interpreter.Interpretable.
func (c *guardedCall) Eval(variables interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(variables))
}

// Exec implements interpreter.InterpretableV2.
func (c *guardedCall) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		args[i] = arg.Exec(frame)
	}
	if failed := firstError(args); failed != nil {
		return failed
	}
	if c.guard.work(c.Function(), args) > c.guard.Limit {
		// This is how CEL itself stops, so that no || can take it for an ordinary error.
		panic(interpreter.EvalCancelledError{Cause: interpreter.CostLimitExceeded, Message: "operation cancelled: actual cost limit exceeded"})
	}
	if c.guard.Convert != nil {
		c.guard.Convert(c.Function(), args)
		if failed := firstError(args); failed != nil {
			return failed
		}
	}
	if c.Function() == operators.Add {
		return flatten(c.call(args))
	}
	return c.call(args)
}

func firstError(values []ref.Val) ref.Val {
	for _, value := range values {
		if types.IsUnknownOrError(value) {
			return value
		}
	}
	return nil
}

func (c *guardedCall) call(args []ref.Val) ref.Val {
	switch b := c.binding; {
	case b.Operator == operators.Equals:
		return types.Equal(args[0], args[1])
	case b.Operator == operators.NotEquals:
		return types.Bool(types.Equal(args[0], args[1]) != types.True)
	case b.OperandTrait != 0 && !args[0].Type().HasTrait(b.OperandTrait):
	case len(args) == 1 && b.Unary != nil:
		return b.Unary(args[0])
	case len(args) == 2 && b.Binary != nil:
		return b.Binary(args[0], args[1])
	case b.Function != nil:
		return b.Function(args...)
	}
	return types.NewErr("no such overload: %s", c.Function())
}

// flatten copies the sum of two lists. CEL keeps it as a tree, and walks that for each element read.
func flatten(sum ref.Val) ref.Val {
	list, isList := sum.(traits.Lister)
	if _, growing := sum.(traits.MutableLister); !isList || growing {
		return sum
	}
	var items []ref.Val
	for it := list.Iterator(); it.HasNext() == types.True; {
		items = append(items, it.Next())
	}
	return types.NewRefValList(types.DefaultTypeAdapter, items)
}
