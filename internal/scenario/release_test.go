package scenario_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
)

func TestAChartSeesWhatEarlierStepsLeave(t *testing.T) {
	inFolderWithChart(t)
	writeFile(t, "c/templates/map.yaml", `{{ $old := lookup "v1" "Secret" .Release.Namespace "s" }}{{ $plain := lookup "v1" "ConfigMap" .Release.Namespace "map" }}
{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {
  key: "{{ if $old }}{{ b64dec $old.data.key }}{{ else }}{{ .Values.a }}{{ end }}", seen: "{{ .Release.Revision }}{{ if $plain }}+map{{ end }}"}}`)
	chart := func(name string) string {
		return "{name: " + name + ", apply: {file: {chart: c, set: {a: " + name + "}}}}"
	}
	var describe func(steps []plan.Step) []string
	describe = func(steps []plan.Step) (seen []string) {
		for _, step := range steps {
			switch action := step.Action.(type) {
			case *verb.Repeat:
				for i := range action.Times {
					inner, err := action.Steps(i)
					if err != nil {
						t.Fatal(err)
					}
					seen = append(seen, describe(inner)...)
				}
			case *verb.Apply:
				objects, _ := action.Objects(0)
				if data, ok := objects[0].Object["stringData"].(map[string]any); ok && len(action.Releases) == 1 {
					seen = append(seen, fmt.Sprint(data["key"], "@", data["seen"]))
				}
			}
		}
		return seen
	}
	for steps, want := range map[string]string{
		chart("a") + ", {name: m, apply: {object: $MAP}}, {name: b, apply: {file: c}}":               "a@1 a@2+map",
		chart("a") + ", " + chart("b") + ", {name: d, delete: {target: b}}, " + chart("c"):           "a@1 a@2 c@1",
		"{name: r, repeat: {times: 3, steps: [" + chart("a") + "]}}, " + chart("b"):                  "a@1 a@2 a@3 a@4",
		"{name: r, repeat: {times: 2, steps: [" + chart("a") + ", {name: d, delete: {target: a}}]}}": "a@1 a@1",
	} {
		planned, err := load("steps: ["+steps+"]", nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(describe(planned.Steps), " "); got != want {
			t.Errorf("%s: got %s, want %s", steps, got, want)
		}
	}
	_, err := load("steps: [{name: p, parallel: ["+chart("a")+", "+chart("b")+"]}]", nil)
	wantProblems(t, err, "changes the release default/c too")
}
