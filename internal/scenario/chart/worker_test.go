package chart

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/scenario/input"
)

func TestChartsPastALimitAreRefused(t *testing.T) {
	const memory, depth = "c: the chart needs more memory than the limit of 256 MiB", "c: the chart's templates nest deeper"
	small := limits{memory: 256 << 20, cpu: time.Hour}
	for name, test := range map[string]struct {
		limits         limits
		template, want string
	}{
		"a value that names itself":       {defaultLimits, "{{ tpl .Values.host . }}", depth},
		"a template that includes itself": {defaultLimits, `{{ define "a" }}{{ include "a" . }}{{ end }}{{ include "a" . }}`, "c/templates/a.yaml:1:"},
		"one huge string":                 {small, `{{ repeat 100000000000 "x" }}`, memory},
		"one huge list":                   {small, "{{ until 2000000000 }}", memory},
		"a map inside itself":             {small, `{{ $d := dict }}{{ $_ := set $d "d" $d }}{{ $d }}`, depth},
		"a loop without end":              {limits{1 << 40, time.Second}, "{{ range 9000000000000 }}{{ end }}", "c: the chart needs more CPU time than the limit of 1s"},
		"huge output":                     {defaultLimits, `{{ repeat 34000000 "#" }}`, "c: the chart's output is larger than the limit of 32 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, files{"values.yaml": `host: "api.{{ tpl .Values.host . }}"`, "templates/a.yaml": test.template})
			r := newRenderer()
			r.limits = test.limits
			_, err := read(r, "c", Release{})
			if _, isProblems := errors.AsType[input.Problems](err); !isProblems || !strings.HasPrefix(err.Error(), test.want) || len(err.Error()) > maxMessage {
				t.Errorf("got %.300v\nwant %s", err, test.want)
			}
		})
	}
}

func TestEmptyValuesReachTheWorkerAndComeBack(t *testing.T) {
	inFolder(t, files{"templates/a.yaml": "{apiVersion: x.io/v1, kind: W, metadata: {name: w}, spec: {{ toJson .Values }} }"})
	var release Release
	if err := release.Values.Merge(map[string]any{"a": []any{[]any{}, map[string]any{}, nil, "", 0, false, 0.5}}); err != nil {
		t.Fatal(err)
	}
	objects := must(newRenderer().Reader(release).Read([]string{"c"}, nil))(t)
	if got, want := must(objects[0].MarshalJSON())(t), `"spec":{"a":[[],{},null,"",0,false,0.5]}`; !strings.Contains(string(got), want) {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestRecursionThatHelmAllowsIsRendered(t *testing.T) {
	inFolder(t, files{"templates/a.yaml": `{{ define "down" }}{{ if . }}{{ include "down" (sub . 1) | trim }}{{ else }}end{{ end }}{{ end }}` + showing(`{{ include "down" 1000 }}`)})
	if got := must(read(newRenderer(), "c", Release{}))(t); got[0] != "ConfigMap default/widget end" {
		t.Errorf("got %q", got)
	}
}
