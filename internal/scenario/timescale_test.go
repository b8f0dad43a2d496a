package scenario_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
)

func TestTimeScale(t *testing.T) {
	const steps = `
steps:
- name: a
  apply:
    count: 2
    rate: 6/m
    rampTo: 12/m
    pods: {startDelay: 30s, jitter: 30s, runTime: 1h}
    objects:
    - $JOB
    - apiVersion: example.com/v1
      kind: Training
      metadata: {name: "t-${{ index }}"}
      spec:
        timeout: 1m
        podAnnotations: {scalesim/run-time: forever, scalesim/restart-delay: 3m, scalesim/start-delay: soon, pod-delete.stage.kwok.x-k8s.io/delay: 15s}
- {name: b, delete: {target: a, rate: 6/m}}`
	for head, want := range map[string][]string{
		"": {"scale 1,", "{0.1 0.2", `run-time":"1h0m0s"`, `restart-delay":"3m"`},
		"timeScale: 30": {
			"scale 30,", "{3 6", `run-time":"2m0s"`, `start-delay":"1s"`, `start-delay-max":"2s"`, `restart-delay":"6s"`, `io/delay":"500ms"`,
			`run-time":"forever"`, `start-delay":"soon"`, `timeout":"1m"`,
		},
		"timeScale: 0.5": {"scale 0.5,", "{0.05 0.1", `run-time":"2h0m0s"`},
	} {
		plan, err := load(head+steps, nil)
		if err != nil {
			t.Fatal(err)
		}
		apply := plan.Steps[0].Action.(*verb.Apply)
		objects, err := apply.Objects(1)
		if err != nil {
			t.Fatal(err)
		}
		written, _ := json.Marshal(objects)
		got := fmt.Sprintf("scale %v, %v %s", plan.TimeScale, apply.Pace, written)
		for _, part := range want {
			if !strings.Contains(got, part) {
				t.Errorf("%q: no %s in %s", head, part, got)
			}
		}
		if rate := plan.Steps[1].Action.(*verb.Delete).Pace.Rate; rate != 0.1 {
			t.Errorf("%q changed a delete's rate to %v", head, rate)
		}
	}
	for _, bad := range []string{"0", "-1", "30x", "2000000", "[1]"} {
		_, err := load("timeScale: "+bad+steps, nil)
		wantProblems(t, err, "timeScale must be a number from 0.01 to 1000000")
	}
}

func TestTimeScaleReachesPatches(t *testing.T) {
	for _, patch := range []string{
		`body: {spec: {template: {metadata: {annotations: {scalesim/start-delay: 1m}}}}}`,
		`type: json, body: [{op: add, path: /spec/template/metadata/annotations/scalesim~1start-delay, value: 1m}]`,
	} {
		plan, err := load("timeScale: 30\nsteps: [{name: a, apply: {object: $WEB}}, {name: b, patch: {target: a, "+patch+"}}]", nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%s", plan.Steps[1].Action); !strings.Contains(got, `"2s"`) {
			t.Errorf("%s gave %s", patch, got)
		}
	}
}
