package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/scalesim/scalesim/internal/text/redact"
)

var objectType = cel.MapType(cel.StringType, cel.DynType)

// helperFunctions are methods of any map. They exist because controllers omit
// zero values, which plain CEL treats as errors. docs/states.md lists them.
func helperFunctions() []cel.EnvOption {
	return []cel.EnvOption{
		method("count", cel.IntType, func(o map[string]any, path string) ref.Val { return count(o, path, 0) }),
		cel.Function("count", cel.MemberOverload("count_or", []*cel.Type{objectType, cel.StringType, cel.IntType}, cel.IntType,
			cel.FunctionBinding(func(args ...ref.Val) ref.Val {
				return onObject(args[0], func(o map[string]any) ref.Val {
					return count(o, string(args[1].(types.String)), args[2].(types.Int))
				})
			}))),
		method("text", cel.StringType, scalar[string]("a string")),
		method("flag", cel.BoolType, scalar[bool]("true or false")),
		method("items", cel.ListType(cel.DynType), items),
		method("isTrue", cel.BoolType, conditionIs("True")),
		method("isFalse", cel.BoolType, conditionIs("False")),
		method("reason", cel.StringType, func(o map[string]any, conditionType string) ref.Val {
			reason, _ := findCondition(o, conditionType)["reason"].(string)
			return types.String(reason)
		}),
		method("why", cel.StringType, func(o map[string]any, conditionType string) ref.Val {
			return types.String(explain(findCondition(o, conditionType)))
		}),
		property("why", cel.StringType, func(o map[string]any) ref.Val { return types.String(explain(o)) }),
		property("stale", cel.BoolType, func(o map[string]any) ref.Val { return types.Bool(isStale(o)) }),
		cel.Function("sum", cel.MemberOverload("list_sum", []*cel.Type{cel.ListType(cel.IntType)}, cel.IntType, cel.UnaryBinding(sum))),
	}
}

// method declares a function of a map and a string. CEL checks both types before the call.
func method(name string, result *cel.Type, call func(map[string]any, string) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.MemberOverload(name+"_string", []*cel.Type{objectType, cel.StringType}, result,
		cel.BinaryBinding(func(receiver, argument ref.Val) ref.Val {
			return onObject(receiver, func(o map[string]any) ref.Val { return call(o, string(argument.(types.String))) })
		})))
}

// property declares a function of a map alone.
func property(name string, result *cel.Type, call func(map[string]any) ref.Val) cel.EnvOption {
	return cel.Function(name, cel.MemberOverload(name+"_map", []*cel.Type{objectType}, result,
		cel.UnaryBinding(func(receiver ref.Val) ref.Val { return onObject(receiver, call) })))
}

func onObject(receiver ref.Val, call func(map[string]any) ref.Val) ref.Val {
	object, ok := receiver.Value().(map[string]any)
	// The literal {} stands in for an absent part, as in orValue({}).
	if m, isMap := receiver.(traits.Mapper); !ok && (!isMap || m.Size() != types.IntZero) {
		return types.NewErr("want the object or a part of it")
	}
	return call(object)
}

func wrongType(path string, value any, want string) ref.Val {
	return types.NewErr("%s is %s, want %s", path, shorten(redact.Message(fmt.Sprintf("%#v", value)), 60), want)
}

func count(object map[string]any, path string, absent types.Int) ref.Val {
	value := field(object, path)
	if value == nil {
		return absent
	}
	n, ok := integer(value)
	if !ok {
		return wrongType(path, value, "a whole number")
	}
	return types.Int(n)
}

func scalar[T bool | string](want string) func(map[string]any, string) ref.Val {
	return func(object map[string]any, path string) ref.Val {
		value := field(object, path)
		typed, ok := value.(T)
		if !ok && value != nil {
			return wrongType(path, value, want)
		}
		return types.DefaultTypeAdapter.NativeToValue(typed)
	}
}

func items(object map[string]any, path string) ref.Val {
	var list []any
	switch value := field(object, path).(type) {
	case nil:
	case []any:
		list = value
	case map[string]any:
		for _, key := range slices.SortedFunc(maps.Keys(value), compareKeys) {
			list = append(list, value[key])
		}
	default:
		return wrongType(path, value, "a list or a map")
	}
	return types.NewDynamicList(types.DefaultTypeAdapter, list)
}

// compareKeys puts "9" before "10". Keys that are not numbers count as 0.
func compareKeys(a, b string) int {
	x, _ := strconv.Atoi(a)
	y, _ := strconv.Atoi(b)
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(a, b))
}

func conditionIs(status string) func(map[string]any, string) ref.Val {
	return func(object map[string]any, conditionType string) ref.Val {
		return types.Bool(conditionStatus(findCondition(object, conditionType)) == status)
	}
}

func sum(list ref.Val) ref.Val {
	total := types.IntZero
	for it := list.(traits.Lister).Iterator(); it.HasNext() == types.True; {
		next := total.Add(it.Next())
		var ok bool
		total, ok = next.(types.Int)
		if !ok {
			return next
		}
	}
	return total
}
