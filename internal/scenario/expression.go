package scenario

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// scopes says where each variable other than params exists.
var scopes = map[string]string{
	"index":     "in the objects and pods of an apply step",
	"row":       "in the objects and pods of an apply step with a trace",
	"random":    "in steps",
	"iteration": "in the steps of a repeat",
	"process":   "in a process's command, env, files and URLs",
}

var templateEnv = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(randomFunctions(),
		cel.Variable("row", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("params", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("process", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("index", cel.IntType),
		cel.Variable("iteration", cel.IntType),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxExpressionLength),
		ext.Math(),
	)...)
})

// program is a compiled expression, or the reason why it is none.
type program struct {
	cel.Program
	// variables lists those of scopes that it uses.
	variables []string
	err       error
}

var undeclared = regexp.MustCompile(`^undeclared reference to '([^']*)'.*`)

func (f *file) compile(source string) *program {
	if cached, found := f.programs.Load(source); found {
		return cached.(*program)
	}
	p := &program{}
	p.err = p.compile(source, f.params)
	f.programs.Store(source, p)
	return p
}

func (p *program) compile(source string, params map[string]any) error {
	if source == "" {
		return errors.New("the expression is empty")
	}
	env, err := templateEnv()
	if err != nil {
		return err
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		message := issues.Errors()[0].Message
		if match := undeclared.FindStringSubmatch(message); match != nil {
			hint := input.Suggest(match[1], []string{"params", "index", "iteration", "process", "row", "random", "uniform", "exponential", "lognormal", "choice"})
			if _, isParam := params[match[1]]; isParam {
				hint = "; write params." + match[1]
			}
			message = fmt.Sprintf("unknown name %q%s", match[1], hint)
		}
		return errors.New(message)
	}
	for _, reference := range checked.NativeRep().ReferenceMap() {
		if _, scoped := scopes[reference.Name]; scoped {
			p.variables = append(p.variables, reference.Name)
		}
	}
	slices.Sort(p.variables)
	p.Program, err = env.Program(checked, cel.CostLimit(maxExpressionCost), cel.CostTracking(sizeCost{}), cel.CustomDecorator(flattenSums))
	return err
}

// errOverBudget is never shown, since spend has reported the cause.
var errOverBudget = errors.New("over the scenario's limit")

func (b *builder) evaluate(source string, at input.Position) (*input.Node, error) {
	if !b.spend(1, at) {
		return nil, errOverBudget
	}
	value, err := b.run(source, at)
	if err != nil {
		return nil, fmt.Errorf("${{ %.100s }}: %w", source, err)
	}
	return computed(value, at), nil
}

func (b *builder) run(source string, at input.Position) (any, error) {
	p := b.compile(source)
	if p.err != nil {
		return nil, p.err
	}
	for _, name := range p.variables {
		if _, defined := b.variables[name]; !defined {
			return nil, fmt.Errorf("%s exists only %s", name, scopes[name])
		}
	}
	result, details, err := p.Eval(b.variables)
	if cost := details.ActualCost(); cost != nil {
		b.spend(*cost, at)
	}
	if err != nil {
		return nil, b.explain(err, source)
	}
	size := sizeOf(result, maxExpressionCost)
	if !b.spend(size, at) || size > maxExpressionCost {
		return nil, errors.New("its value is larger than the limit")
	}
	return plain(result)
}

func (b *builder) explain(err error, source string) error {
	message := err.Error()
	if key, found := strings.CutPrefix(message, "no such key: "); found {
		if row, inTrace := b.variables["row"].(rowValue); inTrace && strings.Contains(source, "row") && !strings.Contains(source, "params."+key) {
			return row.missing(key)
		}
		known := slices.Collect(maps.Keys(b.params))
		if process, inProcess := b.variables["process"].(map[string]any); inProcess {
			ports, _ := process["ports"].(map[string]int)
			known = slices.AppendSeq(slices.AppendSeq(known, maps.Keys(process)), maps.Keys(ports))
		}
		return fmt.Errorf("%q is not defined%s", key, input.Suggest(key, known))
	}
	switch {
	case strings.Contains(message, "no such overload"):
		return errors.New("its operands have types that do not go together; convert one with int(), double() or string()")
	case strings.Contains(message, "cost limit"):
		return fmt.Errorf("it costs more than the limit of %d CEL units", maxExpressionCost)
	}
	return err
}

// sizeCost charges a call by the size of what it handles. CEL's own estimate is
// flat for dynamic values, which lets a short expression double a string or a
// list until memory runs out.
type sizeCost struct{}

func (sizeCost) CallCost(_, _ string, args []ref.Val, result ref.Val) *uint64 {
	cost := uint64(1)
	if len(args) > 0 {
		cost += sizeOf(args[len(args)-1], maxExpressionCost)
	}
	// A list that a macro is building is the first argument at every step.
	if len(args) > 1 {
		if _, growing := args[0].(traits.MutableLister); !growing {
			cost += sizeOf(args[0], maxExpressionCost)
		}
	}
	if result != nil && result.Type() == types.StringType {
		cost += sizeOf(result, maxExpressionCost)
	}
	return &cost
}

// flatSum copies the sum of two lists. CEL keeps it as a tree and walks all of
// that tree for each element read, which no cost accounts for.
type flatSum struct{ interpreter.InterpretableCall }

func flattenSums(step interpreter.Interpretable) (interpreter.Interpretable, error) {
	if call, isCall := step.(interpreter.InterpretableCall); isCall && call.Function() == operators.Add {
		return flatSum{call}, nil
	}
	return step, nil
}

func (s flatSum) Eval(variables interpreter.Activation) ref.Val {
	sum := s.InterpretableCall.Eval(variables)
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

// sizeOf counts elements and tens of bytes, and stops soon after limit.
func sizeOf(value ref.Val, limit uint64) uint64 {
	var size uint64
	switch value := value.(type) {
	case types.String:
		return uint64(len(value)) / 10
	case types.Bytes:
		return uint64(len(value)) / 10
	case traits.Iterable:
		mapping, isMapping := value.(traits.Mapper)
		for it := value.Iterator(); size < limit && it.HasNext() == types.True; {
			item := it.Next()
			size += 1 + sizeOf(item, limit-size-1)
			if isMapping && size < limit {
				size += sizeOf(mapping.Get(item), limit-size)
			}
		}
		if size >= limit {
			return limit + 1
		}
	}
	return size
}

// plain converts a result to what JSON can hold.
func plain(value ref.Val) (any, error) {
	switch value := value.(type) {
	case *types.Err: // a cell of a row that is used whole
		return nil, value
	case types.Null:
		return nil, nil
	case types.Bool, types.Int, types.String:
		return value.Value(), nil
	case types.Uint:
		return input.Number(float64(value)), nil
	case types.Double:
		if math.IsInf(float64(value), 0) || math.IsNaN(float64(value)) {
			return nil, fmt.Errorf("its value is %v", float64(value))
		}
		return input.Number(float64(value)), nil
	case types.Duration:
		return value.String(), nil
	case traits.Mapper:
		fields := map[string]any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			key := it.Next()
			name, isText := key.Value().(string)
			if !isText {
				return nil, errors.New("the keys of a map must be text")
			}
			var err error
			if fields[name], err = plain(value.Get(key)); err != nil {
				return nil, err
			}
		}
		return fields, nil
	case traits.Lister:
		items := []any{}
		for it := value.Iterator(); it.HasNext() == types.True; {
			item, err := plain(it.Next())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	}
	return nil, fmt.Errorf("its value is a %s; convert it with string()", value.Type().TypeName())
}
