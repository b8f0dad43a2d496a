package scenario_test

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
)

const header = "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: test}\n"

// shorthand keeps the cases to one line.
var shorthand = strings.NewReplacer(
	"$WEB", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: c}]}}}}`,
	"$JOB", `{apiVersion: batch/v1, kind: Job, metadata: {name: "job-${{ index }}"}, spec: {template: {spec: {containers: [{name: c}]}}}}`,
	"$MAP", `{apiVersion: v1, kind: ConfigMap, metadata: {name: map}}`,
	"$EXEC", `exec: {command: [x]}`,
)

func load(body string, set map[string]string) (*scenario.Plan, error) {
	return scenario.Parse("s.yaml", []byte(header+shorthand.Replace(body)), set, verb.Table)
}

// wantProblems requires exactly one line for each of want, which contains it.
func wantProblems(t *testing.T, err error, want ...string) {
	t.Helper()
	if !errors.As(err, new(input.Problems)) {
		t.Fatalf("got %v, want problems %q", err, want)
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(want) {
		t.Fatalf("got:\n%v\nwant %q", err, want)
	}
	for i := range want {
		if !strings.Contains(lines[i], want[i]) {
			t.Errorf("got  %s\nwant %s", lines[i], want[i])
		}
	}
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(shorthand.Replace(text)), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestEveryProblemIsReportedOnceAtItsPlace(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata:\n  name: web\nspec:\n  replica: 1\n")
	_, err := load(`nodes:
- name: general
  cuont: 3
steps:
- name: deploy
  apply: {file: web.yaml}
  timeout: 30
- name: other
  apply: {file: gone.yaml}
- name: grow
  scale: {target: delpoy, replicas: -1}
- name: remove
  delte: {target: deploy}
`, map[string]string{"size": "1"})
	wantProblems(t, err,
		"s.yaml:1:1: --set size: the scenario has no such parameter",
		`s.yaml:6:3: unknown key "cuont" in an item of nodes; did you mean "count"?`,
		"s.yaml:10:12: timeout must be a duration such as 500ms, 30s or 10m, not the number 30",
		"s.yaml:12:17: gone.yaml: no such file",
		`s.yaml:14:19: no earlier apply step is named "delpoy"; did you mean "deploy"?`,
		"s.yaml:14:37: replicas must be at least 0, not -1",
		`s.yaml:16:3: unknown key "delte" in a step; did you mean "delete"?`,
		`web.yaml:6:3: Deployment: unknown field "spec.replica"; did you mean "replicas"?`,
	)
}

func TestFindingTheScenario(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "smoke", header+"steps: [{name: a, $EXEC}]")
	if err := os.Mkdir("density", 0o700); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"smoke": "test", "density": "density", "churn": "churn"} {
		if planned, err := scenario.Load(name, nil, verb.Table); err != nil || planned.Name != want {
			t.Errorf("%s: got %v, %v; want %s", name, planned, err, want)
		}
	}
	writeFile(t, "empty.yaml", "# later\n")
	writeFile(t, "manifest.yaml", "$WEB")
	writeFile(t, "two.yaml", header+"steps: [{name: a, $EXEC}]\n---\n$MAP")
	writeFile(t, "v2.yaml", strings.Replace(header, "v1", "v2", 1)+"steps: [{name: a, $EXEC}]")
	for name, want := range map[string]string{
		"denisty": `no such file or bundled scenario; did you mean "density"?`, "./churn": "no such file", "empty.yaml": "the file is empty",
		"manifest.yaml": "this is a Deployment, not a Scenario", "two.yaml": "two.yaml:6:1: a scenario file holds one document",
		"v2.yaml": "apiVersion must be scalesim/v1",
	} {
		_, err := scenario.Load(name, nil, verb.Table)
		wantProblems(t, err, want)
	}
}

func TestSetIsTypedByTheDefault(t *testing.T) {
	const body = "params: {n: 1, ratio: 1.0, tag: latest, on: false, zones: [a], labels: {}, more: '${{ params.n + 1 }}'}\nsteps: [{name: a, $EXEC}]"
	planned, err := load(body, map[string]string{"n": "010", "ratio": "1.5", "tag": "1.10", "on": "true", "zones": "[b, c]", "labels": "{a: b}"})
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]any{"n": int64(10), "ratio": 1.5, "tag": "1.10", "on": true, "zones": []any{"b", "c"}, "labels": map[string]any{"a": "b"}, "more": int64(11)}
	if diff := cmp.Diff(want, planned.Params); diff != "" {
		t.Error(diff)
	}
	_, err = load(body, map[string]string{"n": "1.5", "ratio": "NaN", "on": "2", "zones": "b", "tga": "x"})
	wantProblems(t, err, `--set tga: the scenario has no such parameter; did you mean "tag"?`, "--set n=1.5: must be a whole number",
		"--set ratio=NaN: must be a number", "--set on=2: must be true or false", "--set zones=b: must be a list")
}

func TestCopiesAreFreshAndNeedNoFile(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "job.yaml", "$JOB")
	planned, err := load("steps: [{name: r, repeat: {times: 9, steps: [{name: a, apply: {file: job.yaml, count: 50, pods: {runTime: '${{ iteration }}s'}}}]}}]", nil)
	if err != nil {
		t.Fatal(err)
	}
	if err := os.Remove("job.yaml"); err != nil {
		t.Fatal(err)
	}
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			steps, err := planned.Steps[0].Action.(*verb.Repeat).Steps(i)
			if err != nil {
				t.Error(err)
				return
			}
			objects, err := steps[0].Action.(*verb.Apply).Objects(30 + i)
			if err != nil || objects[0].GetName() != fmt.Sprint("job-", 30+i) || objects[0].GetNamespace() != "" || objects[0].Source != "job.yaml:1" {
				t.Errorf("copy %d: %v, %v", i, objects, err)
				return
			}
			manifest.PodTemplates(objects[0].Object, func(metadata, _ map[string]any) {
				if diff := cmp.Diff(map[string]any{"scalesim/run-time": fmt.Sprint(i, "s")}, metadata["annotations"]); diff != "" {
					t.Error(diff)
				}
			})
			objects[0].SetNamespace("changed")
		})
	}
	group.Wait()
}

func TestAMistakeInAnUncheckedCopyIsReportedLater(t *testing.T) {
	planned, err := load(`steps: [{name: a, apply: {count: 100, object: $JOB, pods: {exitCode: "${{ index == 50 ? 999 : 0 }}"}}}]`, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = planned.Steps[0].Action.(*verb.Apply).Objects(50)
	wantProblems(t, err, "exitCode must be at most 255, not 999 (when index is 50)")
}

func TestWalk(t *testing.T) {
	planned, err := load("steps: [{name: r, repeat: {times: 3, steps: [{name: p, parallel: [{name: a, $EXEC}, {name: b, $EXEC}]}]}}, {name: z, $EXEC}]", nil)
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	plan.Walk(planned.Steps, func(step plan.Step) { names = append(names, step.Name) })
	if diff := cmp.Diff([]string{"r", "p", "a", "b", "z"}, names); diff != "" {
		t.Error(diff)
	}
}

func TestLoadRules(t *testing.T) {
	rules, err := scenario.LoadRules("testdata/v1/rules.yaml")
	if err != nil || !rules.CanReach(schema.GroupKind{Group: "example.com", Kind: "Widget"}, state.Completed) {
		t.Fatalf("the rules were not loaded: %v", err)
	}
	t.Chdir(t.TempDir())
	writeFile(t, "r.yaml", "for: {group: x.io, kind: A}\nrule: []\n---\nfor: {group: x.io, kind: B}\nrules:\n- state: Running\n  when: self.(\n- state: Runing\n")
	_, err = scenario.LoadRules("r.yaml", "gone.yaml")
	wantProblems(t, err, "gone.yaml: no such file", `r.yaml:2:1: rules: unknown field "rule"; did you mean "rules"?`, "r.yaml:7:9: rules.0.when: ", "r.yaml:8:10: rules.1.state: ")
}

// FuzzLoad requires that a plan which loads can also be expanded.
func FuzzLoad(f *testing.F) {
	for _, text := range validScenarios(f) {
		f.Add([]byte(text))
	}
	outside := regexp.MustCompile(`\.\.|(file|manifests|rules|stages|scheduler)\W*/`)
	f.Fuzz(func(t *testing.T, data []byte) {
		// Keep the fuzzer from naming files outside testdata.
		if outside.Match(data) {
			return
		}
		planned, err := scenario.Parse(sampleV1, data, nil, verb.Table)
		if err != nil {
			if !errors.As(err, new(input.Problems)) {
				t.Fatalf("the error is a %T", err)
			}
			return
		}
		plan.Walk(planned.Steps, func(step plan.Step) {
			if step.Action == nil {
				t.Fatalf("step %s has no action", step.Name)
			}
			if apply, isApply := step.Action.(*verb.Apply); isApply {
				if objects, err := apply.Objects(apply.Count - 1); err != nil || len(objects) == 0 {
					t.Fatalf("step %s: %v, %v", step.Name, objects, err)
				}
			}
		})
	})
}

func BenchmarkValidate100000Copies(b *testing.B) {
	for b.Loop() {
		if _, err := load("steps: [{name: a, apply: {count: 100000, object: $JOB}}]", nil); err != nil {
			b.Fatal(err)
		}
	}
}
