package scenario

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

func expandText(text string) (any, error) {
	params := map[string]any{"n": int64(3), "tricky": "${{ 1 }}\nkey: [", "list": []any{"a", "b"}}
	b := &builder{&file{params: params}, &tally{}, map[string]any{"params": params, "index": 2}}
	node, _ := b.Expand(&input.Node{Kind: input.Scalar, Value: text, Text: text})
	return node.Plain(), b.problems.Err()
}

func TestTemplates(t *testing.T) {
	for text, want := range map[string]any{
		"${{ params.n * 2 }}":                    int64(6),
		"${{params.n > 2}}":                      true,
		"${{ double(params.n) / 2.0 }}":          1.5,
		"${{ math.ceil(1.5) }}":                  int64(2),
		"${{ params.list }}":                     []any{"a", "b"},
		"${{ {'a': {'b': index}} }}":             map[string]any{"a": map[string]any{"b": int64(2)}},
		"${{ params.list.map(x, x + x) + [1] }}": []any{"aa", "bb", int64(1)},
		"${{ duration('1m') }}":                  "1m0s",
		"w-${{ index }}-${{ params.n }}":         "w-2-3",
		"${{ params.tricky }}":                   "${{ 1 }}\nkey: [",
		"${{ '}}' + \"\\\"${{\" }}":              `}}"${{`,
		"${A} $(B) {{ c }} $$ }}":                "${A} $(B) {{ c }} $$ }}",
		"$${{ index }} is ${{ index }}":          "${{ index }} is 2",
		"${{ params.list[index % 2] }}.x":        "a.x",

		"${{ ' Team B '.trim().lowerAscii().replace(' ', '-') }}": "team-b",
		"${{ int('gpu:a100:4'.split(':')[2]) }}":                  int64(4),
		"${{ '%s-%.1f'.format([params.list.join('.'), 0.5]) }}":   "a.b-0.5",
	} {
		if got, err := expandText(text); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s = %#v, %v; want %#v", text, got, err, want)
		}
	}
}

func TestTemplateProblems(t *testing.T) {
	const ten = "[0,1,2,3,4,5,6,7,8,9]"
	for text, want := range map[string]string{
		"${{ index ":            "no closing }}",
		"${{ }}":                "empty",
		"${{ 1 + }}":            "Syntax error",
		"${{ n }}":              "write params.n",
		"${{ idnex }}":          `did you mean "index"`,
		"${{ params.lsit }}":    `"lsit" is not defined; did you mean "list"`,
		"${{ iteration }}":      "iteration exists only in the steps of a repeat",
		"${{ params.n * 0.5 }}": "convert one with int(), double() or string()",
		"${{ 1 / 0 }}":          "division by zero",
		"${{ 1.0 / 0.0 }}":      "+Inf",
		"${{ b'x' }}":           "convert it with string()",
		"x${{ params.list }}":   "cannot be part of a longer text",

		"${{ " + strings.Repeat("1+", maxExpressionLength) + "1 }}":                           "size exceeds limit",
		"${{ " + strings.Repeat(ten+".all(x, ", 9) + "true" + strings.Repeat(")", 9) + " }}":  "costs more than the limit",
		"${{ [params.tricky]" + strings.Repeat(".map(x, dyn(x) + dyn(x))", 50) + " }}":        "costs more than the limit",
		"${{ [params.list]" + strings.Repeat(".map(x, dyn(x) + dyn(x))", 50) + ".size() }}":   "costs more than the limit",
		"${{ [params.list]" + strings.Repeat(".map(x, dyn([x, x]))", 50) + ".all(x, x==x) }}": "costs more than the limit",
		"${{ [params.tricky]" + strings.Repeat(".map(x, x.replace('', x))", 50) + " }}":       "costs more than the limit",
	} {
		if _, err := expandText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", text, err, want)
		}
	}
}

// FuzzTemplate requires that escaping undoes expansion, and that a result fits in JSON.
func FuzzTemplate(f *testing.F) {
	for _, seed := range []string{"a-${{ index }}", "${{ {'a': [1, 2.5]} }}", "$${{ x }}", "${{ '}}' }}", "$$${{", "${{ params.list.map(x, x + x) }}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := expandText(strings.ReplaceAll(text, "${{", "$${{")); err != nil || got != text {
			t.Fatalf("escaped %q gave %q, %v", text, got, err)
		}
		if value, err := expandText(text); err == nil {
			if _, err := json.Marshal(value); err != nil {
				t.Fatal(err)
			}
		}
	})
}
