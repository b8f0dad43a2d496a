package scenario

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

// site is where a template is written: a value, or one of a mapping's keys.
type site struct {
	node *input.Node
	key  string
}

// locate notes the path of each template under a node that may draw. Its draws go by that path and not
// by its line or its turn, so that they outlast edits elsewhere, and any template can be evaluated alone.
func (f *file) locate(node *input.Node, path string) {
	if node == nil {
		return
	}
	if strings.Contains(node.Text, "random") {
		f.paths.LoadOrStore(site{node: node}, path)
	}
	seen := map[string]int{}
	for _, item := range node.Items {
		var name string
		if named := item.Get("name"); named != nil {
			name = named.Text
		}
		seen[name]++
		f.locate(item, fmt.Sprintf("%s/%.70s#%d", path, name, seen[name]))
	}
	for _, field := range node.Fields {
		if strings.Contains(field.Key, "random") {
			f.paths.LoadOrStore(site{node, field.Key}, path+"/"+field.Key+"#key")
		}
		f.locate(field.Value, path+"/"+field.Key)
	}
}

// drawingAt returns a builder in which the template at a site sees random, if it may.
func (b *builder) drawingAt(at site) *builder {
	path, located := b.paths.Load(at)
	if !located {
		return b
	}
	b.drew = true
	seed := sha256.Sum256(fmt.Appendln(nil, b.seed, b.variables[stepVariable], b.variables["iteration"], b.variables["index"], path))
	return b.with("random", randomSource{rand.New(rand.NewChaCha8(seed))})
}

// stepVariable tells apart the draws of steps that share a file. Templates cannot see it.
const stepVariable = "step"

// randomSource is what templates see as random.
type randomSource struct{ *rand.Rand }

var randomType = cel.OpaqueType("random")

func (randomSource) ConvertToNative(reflect.Type) (any, error) {
	return nil, errors.New("random is not a value")
}
func (randomSource) ConvertToType(ref.Type) ref.Val { return types.NewErr("random is not a value") }
func (randomSource) Equal(ref.Val) ref.Val          { return types.False }
func (randomSource) Type() ref.Type                 { return randomType }
func (d randomSource) Value() any                   { return d.Rand }

func randomFunctions() []cel.EnvOption {
	list := cel.ListType(cel.DynType)
	return []cel.EnvOption{
		cel.Variable("random", randomType),
		distribution("uniform", 2, "a number and one that is no smaller", func(d randomSource, x []float64) (float64, bool) {
			return x[0] + (x[1]-x[0])*d.Float64(), x[0] <= x[1]
		}),
		distribution("exponential", 1, "a mean above 0", func(d randomSource, x []float64) (float64, bool) {
			return x[0] * d.ExpFloat64(), x[0] > 0
		}),
		distribution("lognormal", 2, "a median above 0 and a sigma of 0 or more", func(d randomSource, x []float64) (float64, bool) {
			return x[0] * math.Exp(x[1]*d.NormFloat64()), x[0] > 0 && x[1] >= 0
		}),
		cel.Function("choice",
			cel.MemberOverload("random_choice", []*cel.Type{randomType, list}, cel.DynType, cel.FunctionBinding(choose)),
			cel.MemberOverload("random_weighted_choice", []*cel.Type{randomType, list, list}, cel.DynType, cel.FunctionBinding(choose))),
	}
}

// distribution declares a function of some numbers, whole or not. draw reports whether they are what it needs.
func distribution(name string, arity int, needs string, draw func(randomSource, []float64) (float64, bool)) cel.EnvOption {
	signature := []*cel.Type{randomType, cel.DynType, cel.DynType}[:1+arity]
	return cel.Function(name, cel.MemberOverload("random_"+name, signature, cel.DoubleType, cel.FunctionBinding(func(args ...ref.Val) ref.Val {
		var numbers []float64
		var given []string
		for _, arg := range args[1:] {
			if _, isMapping := arg.(traits.Mapper); isMapping {
				arg = types.MapType // its size has not been charged for
			}
			numbers, given = append(numbers, finite(arg)), append(given, types.Format(arg))
		}
		value, valid := draw(args[0].(randomSource), numbers)
		if !valid {
			return types.NewErr("random.%s needs %s, not %.60s", name, needs, strings.Join(given, " and "))
		}
		return types.Double(value)
	})))
}

// finite is a number's value, and otherwise NaN, which fails every comparison.
func finite(value ref.Val) float64 {
	switch value := value.(type) {
	case cellValue:
		return finite(value.number())
	case types.Int:
		return float64(value)
	case types.Uint:
		return float64(value)
	case types.Double:
		if !math.IsInf(float64(value), 0) {
			return float64(value)
		}
	}
	return math.NaN()
}

func choose(args ...ref.Val) ref.Val {
	values := args[1].(traits.Lister)
	count := values.Size().(types.Int)
	if count == 0 {
		return types.NewErr("random.choice needs at least one value")
	}
	weight := func(types.Int) float64 { return 1 }
	if len(args) > 2 {
		weights := args[2].(traits.Lister)
		if weights.Size() != count {
			return types.NewErr("random.choice needs as many weights as values, not %d and %d", weights.Size(), count)
		}
		weight = func(i types.Int) float64 { return finite(weights.Get(i)) }
	}
	total, valid := 0.0, true
	for i := range count {
		total, valid = total+weight(i), valid && weight(i) >= 0
	}
	if !valid || total == 0 || math.IsInf(total, 0) {
		return types.NewErr("random.choice needs weights that are numbers of 0 or more, and not all 0")
	}
	var chosen types.Int
	left := args[0].(randomSource).Float64() * total
	for i := types.Int(0); i < count && left >= 0; i++ {
		if weight(i) > 0 {
			chosen, left = i, left-weight(i)
		}
	}
	return values.Get(chosen)
}
