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
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/ext"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/celcost"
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
		celcost.Strings(),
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
	guard := celcost.Guard{Limit: maxExpressionCost}
	if slices.Contains(p.variables, "row") {
		guard.Convert = convertCells
	}
	p.Program, err = env.Program(checked, guard.Options(env)...)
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
	size := celcost.Size(result, maxExpressionCost)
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

// plain converts a result to what JSON can hold, and cells.
func plain(value ref.Val) (any, error) {
	switch value := value.(type) {
	case *types.Err: // a cell of a row that is used whole
		return nil, value
	case cellValue:
		return value.Cell, nil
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
