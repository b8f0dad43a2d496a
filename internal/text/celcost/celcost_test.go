package celcost

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
)

func evaluate(t *testing.T, source string, guarded bool) (ref.Val, error) {
	t.Helper()
	env, err := cel.NewEnv(cel.Variable("v", cel.MapType(cel.StringType, cel.DynType)), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), Strings(), ext.Math(), ext.Bindings())
	if err != nil {
		t.Fatal(err)
	}
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		t.Fatal(issues.Err())
	}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if guarded {
		options = append(options, Guard{Limit: 100_000}.Options(env)...)
	}
	program, err := env.Program(checked, options...)
	if err != nil {
		t.Fatal(err)
	}
	value, _, err := program.Eval(map[string]any{"v": map[string]any{
		"n": 3, "s": "a b", "l": []any{1, 2}, "long": strings.Repeat("a", 50_000), "many": make([]int, 3000), "m": map[string]any{"k": 1},
	}})
	return value, err
}

func TestAGuardChangesNoResult(t *testing.T) {
	for _, source := range []string{
		"v.n * 2 - -v.n % 2", "v.n == 3.0", "v.n != 'a'", "v.n < 3.5", "!(v.n > 1)", "v.l + v.l + [3]", "v.l == [1, 2]", "v.m != {}", "2 in v.l", "'k' in v.m", "v.n in [1, 3]",
		"v.s.matches('^a')", "v.s.matches(v.s)", "v.s.size() + size(v.l)", "v.s.split(' ').join('-').upperAscii()", "v.s.replace('a', 'bb', 1)", "'%d %s'.format([v.n, v.l])",
		"int('4') + int(2.5)", "string(duration('1m') + duration('1s'))", "timestamp('2024-01-31T00:00:00Z').getFullYear()", "math.greatest(v.n, 1, 2)", "type(v.n) == int",
		"v.?absent.orValue(7)", "v.?n.or(optional.of(1)).value()", "optional.none().hasValue()", "v.l.first()", "cel.bind(x, v.n, x + x)",
		"v.l.all(x, x > 0)", "v.l.exists_one(x, x == 1)", "v.many.map(x, v.s).all(x, x != '' && v.many.size() > 0)",
		"v.absent > 1 || true", "v.absent + 1", "v.s + 1", "v.s * 2", "v.n.size()", "v.n.matches('a')", "1 / (v.n - 3)",
	} {
		want, wantErr := evaluate(t, source, false)
		if got, err := evaluate(t, source, true); (err == nil) != (wantErr == nil) || err == nil && got.Equal(want).Value() != true {
			t.Errorf("%s = %v, %v; without the guard %v, %v", source, got, err, want, wantErr)
		}
	}
}

func TestWhatWouldRunAwayIsStoppedBeforehand(t *testing.T) {
	// huge makes x a list of 10^12 elements, with no call that could be charged.
	huge := func(use string) string {
		return "cel.bind(x, v.n, " + strings.Repeat("cel.bind(x, [x, x, x, x, x, x, x, x, x, x], ", 12) + use + strings.Repeat(")", 13)
	}
	for _, source := range []string{
		"[v.s]" + strings.Repeat(".map(x, x + x)", 50), "[v.l]" + strings.Repeat(".map(x, x + x)", 50) + "[0][7]",
		"v.long.replace('', v.long)", "v.long.replace('a', v.long) == '' || true", "v.long.split('').join(v.long)", "v.long.indexOf(v.long.substring(25000) + 'b')",
		"v.long.matches(v.long)", "v.many.all(x, v.long.lowerAscii() != '')", "v.many.all(x, !(1 in v.many))", "v.many.all(x, v.many == v.many)",
		huge("x == x"), huge("{'k': x} != {'k': x}"), huge("x in [x]"), huge("'%s'.format([x])"), huge("optional.of(x) == optional.of(x)"),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := evaluate(t, source, true)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !strings.Contains(fmt.Sprint(err), "cost limit") || used > 100<<20 {
			t.Errorf("%.80s: got %v after %d MiB", source, err, used>>20)
		}
	}
}
