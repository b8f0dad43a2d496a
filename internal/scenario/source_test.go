package scenario_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
)

func inFolderWithChart(t *testing.T) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, text := range map[string]string{
		"c/Chart.yaml":  "apiVersion: v2\nname: c\nversion: 1.0.0\n",
		"c/values.yaml": "a: own\nb: own\nshown: true\n",
		"c/templates/map.yaml": `{{ if .Values.shown }}{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ .Release.Name }} }, data: {v: "{{ .Values.a }} {{ .Values.b }} ` +
			`{{ .Capabilities.KubeVersion.Minor }} {{ .Capabilities.APIVersions.Has "example.com/v1" }} {{ "${{ params.x }}" }}"}}{{ end }}`,
		"more.yaml": "a: file\nb: file\n",
		"crd.yaml":  "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: ws.example.com}, spec: {group: example.com, versions: [{name: v1, served: true}]}}",
	} {
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestChartsAreSources(t *testing.T) {
	inFolderWithChart(t)
	plan, err := load(`cluster: {kubernetesVersion: "1.34"}
params: {x: param}
processes:
- {name: op, command: [x], manifests: [c, crd.yaml]}
steps:
- name: a
  apply: {file: {chart: c, values: more.yaml, set: {b: "${{ params.x }}", typo: 1}, release: one, namespace: shop}}`, nil)
	if err != nil {
		t.Fatal(err)
	}
	applied, err := plan.Steps[0].Action.(*verb.Apply).Objects(0)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"default/c own own 34 false ${{ params.x }}", "shop/one file param 34 true ${{ params.x }}"} {
		object := append(plan.Processes[0].Manifests[:1:1], applied...)[i]
		if got := object.GetNamespace() + "/" + object.GetName() + " " + object.Object["data"].(map[string]any)["v"].(string); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	if len(plan.Warnings) != 1 {
		t.Errorf("got the warnings %q, want one of the typo", plan.Warnings)
	}
}

func TestChartSettingsAreChecked(t *testing.T) {
	inFolderWithChart(t)
	for source, want := range map[string]string{
		"{chart: c, value: more.yaml}":       `unknown key "value" in file`,
		"{release: a}":                       `file needs the key "chart"`,
		"{chart: nope}":                      "s.yaml:4:41: nope: there is no such chart",
		"{chart: 'oci://example.com/c'}":     "none is downloaded",
		"{chart: .}":                         "Chart.yaml: no such file",
		"{chart: c, values: nope.yaml}":      "nope.yaml: no such file",
		"{chart: c, values: [[a]]}":          "must be a file's name or a mapping",
		"{chart: c, set: a=b}":               "set must be a mapping",
		"{chart: c, set: {shown: false}}":    "renders no objects",
		"{chart: c, release: Not_A_Name}":    "the release name",
		"{chart: c, namespace: not.a.label}": "the namespace",
		"[c]":                                "file must be a path or {chart: PATH}",
		`""`:                                 "file must be a path",
	} {
		_, err := load("steps: [{name: a, apply: {file: "+source+"}}]", nil)
		wantProblems(t, err, want)
	}
}
