package audit

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/strvals"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/audit/finding"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

func deployment(name, account string) string {
	return `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ` + name + `, namespace: system}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {serviceAccountName: ` + account + `, containers: [{name: manager, image: a}]}
`
}

const widget = "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"

func options(t *testing.T, manifests, sample string, binaries ...string) Options {
	t.Helper()
	o := Options{Binaries: binaries, Paths: []string{filepath.Join(t.TempDir(), "a: ${{ b }} #.yaml")}, Size: DefaultSize}
	must(t, os.WriteFile(o.Paths[0], []byte(manifests), 0o600))
	var err error
	o.Manifests, err = input.Read(o.Paths, nil)
	must(t, err)
	o.Samples, err = input.Parse("sample.yaml", []byte(sample))
	must(t, err)
	return o
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// applied loads a scenario, and has the second copy of each step that applies something.
func applied(t *testing.T, source []byte, err error) (*scenario.Plan, map[string][]input.Object) {
	t.Helper()
	must(t, err)
	planned, err := scenario.Parse("audit.yaml", source, nil, verb.Table)
	if err != nil {
		t.Fatalf("%v\n%s", err, source)
	}
	objects := map[string][]input.Object{}
	plan.Walk(planned.Steps, func(step plan.Step) {
		if apply, ok := step.Action.(*verb.Apply); ok {
			objects[step.Name], err = apply.Objects(min(1, apply.Count-1))
			must(t, err)
		}
	})
	return planned, objects
}

func TestCopiesOfTheSample(t *testing.T) {
	for name, test := range map[string]struct{ sample, shared, copy string }{
		"one object": {
			sample: `{apiVersion: a.io/v1, kind: W, metadata: {name: web, labels: {by: web}}, spec: {note: "${{ x }}\n: #", ports: [{name: web}], selector: {app: web}, target: {name: web-out}}}`,
			copy:   `{metadata: {name: web-g-1, labels: {by: web}}, spec: {note: "${{ x }}\n: #", ports: [{name: web}], selector: {app: web-g-1}, target: {name: web-out-g-1}}}`,
		},
		"one that names another": {
			sample: "{apiVersion: a.io/v1, kind: Certificate, metadata: {name: a}, spec: {secretName: tls, issuerRef: {name: a}}}\n---\n{apiVersion: a.io/v1, kind: Issuer, metadata: {name: a}}",
			shared: "Issuer", copy: "{metadata: {name: a-g-1}, spec: {secretName: tls-g-1, issuerRef: {name: a}}}",
		},
		"its namespace": {
			sample: "{apiVersion: v1, kind: Namespace, metadata: {name: team}}\n---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: team}}",
			shared: "Namespace", copy: "{metadata: {name: a-g-1, namespace: team}}",
		},
		"the user's own index": {
			sample: "{apiVersion: a.io/v1, kind: Q, metadata: {name: q}}\n---\n{apiVersion: a.io/v1, kind: W, metadata: {name: 'w-${{index}}'}, spec: {host: '${{ index }}.a', secretName: s}}",
			shared: "Q", copy: "{metadata: {name: w-g-1}, spec: {host: g-1.a, secretName: s}}",
		},
	} {
		t.Run(name, func(t *testing.T) {
			audit, err := New(options(t, deployment("manager", "a"), test.sample, "sh"))
			must(t, err)
			source, err := audit.Scenario()
			_, objects := applied(t, source, err)
			if shared := objects["apply-shared"]; test.shared != "" && (len(shared) != 1 || shared[0].GetKind() != test.shared) || test.shared == "" && shared != nil {
				t.Errorf("got the shared objects %v, want %q", shared, test.shared)
			}
			documents, err := input.Documents("want", []byte(test.copy))
			must(t, err)
			want, got := unstructured.Unstructured{Object: documents[0].Plain().(map[string]any)}, objects["apply-grow"]
			want.SetGroupVersionKind(got[0].GroupVersionKind())
			if want.GetNamespace() == "" {
				want.SetNamespace("system") // the operator has no rights anywhere else
			}
			if len(got) != 1 || !reflect.DeepEqual(got[0].Object, want.Object) {
				t.Errorf("got %v\nwant %v", got[0].Object, want.Object)
			}
		})
	}
}

func TestSeveralDeployments(t *testing.T) {
	audit, err := New(options(t, deployment("kube-a", "a")+deployment("b", "b")+deployment("c", "b"), widget, "kube-a=sh", "b=sh", "c=sh"))
	must(t, err)
	source, err := audit.Scenario()
	planned, _ := applied(t, source, err)
	var degraded []string
	plan.Walk(planned.Steps, func(step plan.Step) {
		if degrade, ok := step.Action.(*verb.DegradeAPI); ok {
			degraded = append(degraded, degrade.Process)
		}
	})
	if len(planned.Processes) != 3 || !slices.Equal(slices.Compact(degraded), []string{"my-kube-a"}) {
		t.Errorf("got %d processes, of which %v are degraded; want 3, and the one with an account of its own", len(planned.Processes), degraded)
	}
}

func TestUnrelatedObjectsHaveTheirSize(t *testing.T) {
	audit, err := New(options(t, deployment("manager", "a"), widget, "sh"))
	must(t, err)
	for _, kind := range finding.UnrelatedKinds {
		source, err := audit.scenarioFor(finding.Suspect{Unrelated: &kind, Count: 16})
		planned, objects := applied(t, source, err)
		size := 0
		plan.Walk(planned.Steps, func(step plan.Step) {
			if add, ok := step.Action.(*verb.AddNodes); ok {
				size = add.Pool.Pad
			}
		})
		for _, object := range objects["add-"+kind.Resource] {
			delete(object.Object, "metadata") // which a process that reads only that must be spared
			data, err := json.Marshal(object.Object)
			must(t, err)
			size = len(data)
		}
		// A Secret's data is written in base64.
		if size < kind.Pad || size > kind.Pad*4/3+200 {
			t.Errorf("a %s has %d bytes, want %d", kind.Kind, size, kind.Pad)
		}
	}
}

func TestBadInputIsRefused(t *testing.T) {
	two := deployment("a", "a") + deployment("b", "b")
	for want, o := range map[string]Options{
		"no Deployment, so":            options(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}", widget, "sh"),
		"DEPLOYMENT=PATH, for a or b":  options(t, two, widget, "sh"),
		`no Deployment "c"`:            options(t, two, widget, "c=sh"),
		"exactly one path":             options(t, two, widget, "a=sh", "a=sh"),
		"sample.yaml:1:":               options(t, two, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, dat: {}}", "a=sh"),
		"--sample leads to no object":  {},
		"--size is 0 and must be from": {Binaries: []string{"sh"}},
	} {
		if _, err := New(o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAChartInAFolderGetsItsSettings(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "chart"), 0o700))
	must(t, os.WriteFile(filepath.Join(dir, "chart", "Chart.yaml"), nil, 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "more.yaml"), []byte(widget), 0o600))
	got, err := Charts{Set: []string{`a.b=1,list[0]=x\,y,c={1,2}`, "a.b=null"}, Release: "r"}.sources([]string{dir})
	must(t, err)
	want := []any{filepath.Join(dir, "more.yaml"), source{
		Chart: filepath.Join(dir, "chart"), Release: "r", Set: map[string]any{"a.b": nil, "list[0]": "x,y", "c": []any{int64(1), int64(2)}},
	}}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// Setting each assignment by itself must give what Helm makes of them together.
func FuzzSplitAssignments(f *testing.F) {
	for _, seed := range []string{"a=1,b=2", `a=x\,y,b={1,2},c=}`, "a[0].b=1,", "a={"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, flag string) {
		want, err := strvals.Parse(flag)
		if err != nil || strings.Count(flag, "=") != len(splitAssignments(flag)) {
			return
		}
		got := map[string]any{}
		for _, assignment := range splitAssignments(flag) {
			must(t, strvals.ParseInto(assignment, got))
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}
