package state

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/celcost"
)

// costLimit stops a runaway expression. It allows several passes over lists of
// thousands of items.
const costLimit = 100_000

// Library versions are pinned, because users' rules must keep their meaning.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(helperFunctions(),
		cel.Variable("self", objectType),
		cel.OptionalTypes(cel.OptionalTypesVersion(2)),
		cel.CrossTypeNumericComparisons(true),
		celcost.Strings(),
		ext.Math(ext.MathVersion(2)),
		ext.Bindings(ext.BindingsVersion(0)),
	)...)
})

// expression is compiled CEL over self that yields a T.
type expression[T bool | string] struct {
	source  string
	program cel.Program
}

// compile checks the result's type where it is known before evaluation. Bundled
// rules are not limited, because tracking the cost slows every evaluation.
func compile[T bool | string](source string, limited bool) (*expression[T], error) {
	if strings.TrimSpace(source) == "" {
		return nil, errors.New("the expression is empty")
	}
	env, err := environment()
	if err != nil {
		return nil, fmt.Errorf("setting up CEL: %w", err)
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, describeIssues(issues)
	}
	var zero T
	want := types.DefaultTypeAdapter.NativeToValue(zero).Type().TypeName()
	if got := ast.OutputType(); got.Kind() != types.DynKind && got.TypeName() != want {
		return nil, fmt.Errorf("the expression yields %s, want %s", got, want)
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if limited {
		options = append(options, celcost.Guard{Limit: costLimit}.Options(env)...)
	}
	program, err := env.Program(ast, options...)
	if err != nil {
		return nil, fmt.Errorf("invalid CEL: %w", err)
	}
	return &expression[T]{source: source, program: program}, nil
}

// describeIssues puts CEL's first complaint on one line. The rest usually follow from it.
func describeIssues(issues *cel.Issues) error {
	first := issues.Errors()[0]
	message := text.OneLine(strings.TrimSuffix(first.Message, " (in container '')"))
	if first.Location.Line() < 1 {
		return fmt.Errorf("invalid CEL: %s", message)
	}
	return fmt.Errorf("invalid CEL at %d:%d of the expression: %s", first.Location.Line(), first.Location.Column()+1, message)
}

func (e *expression[T]) eval(self *binding) (result T, err error) {
	value, _, err := e.program.Eval(self)
	if err == nil {
		var ok bool
		result, ok = value.Value().(T)
		if ok {
			return result, nil
		}
		err = fmt.Errorf("got %s, want %T", value.Type().TypeName(), result)
	}
	return result, fmt.Errorf("%w in `%s`", err, shorten(text.OneLine(e.source), 200))
}

// isAbsentField goes by the text, because CEL does not export this error's type.
func isAbsentField(err error) bool { return strings.HasPrefix(err.Error(), "no such key") }

// binding gives an object the name self without the cost of a map of variables.
type binding struct{ self ref.Val }

func bind(object map[string]any) *binding {
	return &binding{self: types.NewStringInterfaceMap(types.DefaultTypeAdapter, object)}
}

// ResolveName implements interpreter.Activation.
func (b *binding) ResolveName(name string) (any, bool) { return b.self, name == "self" }

// Parent implements interpreter.Activation.
func (*binding) Parent() interpreter.Activation { return nil }

// Condition is a user's question about an object. It is safe for concurrent use.
type Condition struct{ test *expression[bool] }

// CompileCondition compiles CEL over self, with the same functions as the rules.
func CompileCondition(expression string) (*Condition, error) {
	test, err := compile[bool](expression, true)
	if err != nil {
		return nil, err
	}
	return &Condition{test: test}, nil
}

// Holds evaluates the condition. An error, such as an absent field, comes with
// false: a wait should go on, and show the error if it runs out of time.
func (c *Condition) Holds(object map[string]any) (bool, error) { return c.test.eval(bind(object)) }

// String returns the expression as it was written.
func (c *Condition) String() string { return c.test.source }
