package run

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/scalesim/scalesim/test/e2e"
)

// Every string that is not a name holds a marker. Each step fails in a way of its
// own, in which the API server, a controller or a command repeats some of them.
func TestNoOutputHoldsAPlantedSecret(t *testing.T) {
	t.Parallel()
	const marker = "m4rker"
	const pod = `{restartPolicy: Never, containers: [{name: main, image: "app:1", command: [m4rker-command], args: ["--key=${{ params.key }}"],
    workingDir: m4rker-dir, env: [{name: A, value: m4rker-env}], resources: {requests: {cpu: 99}}}]}`
	const job = `{apiVersion: batch/v1, kind: Job, metadata: {name: job, annotations: {note: m4rker-note}}, spec: {template: {spec: ` + pod + `}}}`
	chart := filepath.Dir(e2e.File(t, "Chart.yaml", "{apiVersion: v2, name: app, version: 0.1.0}"))
	e2e.Must(0, os.CopyFS(chart, fstest.MapFS{
		"values.yaml": {Data: []byte("dsn: m4rker-default")},
		"crds/vault.yaml": {Data: []byte(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: vaults.secrets.example.com},
  spec: {group: secrets.example.com, scope: Namespaced, names: {plural: vaults, kind: Vault}, versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)},
		"templates/vault.yaml": {Data: []byte(`{apiVersion: secrets.example.com/v1, kind: Vault, metadata: {name: vault},
  spec: {dsn: {{ .Values.dsn }}, key: {{ .Values.key }}, extraEnv: [{name: A, value: m4rker-extra}]}}`)},
	}))(t)
	const start = `params: {key: none, size: 1Gi}
rules:
- for: {group: secrets.example.com, kind: Vault}
  rules: [{state: Running, when: "self.isTrue('Ready')"}, {state: Failed, reasonExpression: "'cannot log in with ' + self.text('spec.dsn')"}]
`
	for name, c := range map[string]struct {
		steps string
		code  int
		says  []string
	}{
		"refused patch": {code: 2, says: []string{"spec.template: Invalid value", "field is immutable"}, steps: `- {name: job, wait: false, apply: {object: ` + job + `}}
- {name: change, patch: {target: job, body: {spec: {template: {spec: {containers: [{name: main, image: "app:2"}]}}}}}}`},
		"stuck pod": {code: 1, says: []string{"Insufficient cpu", "stuck/job.yaml"}, steps: `- {name: job, apply: {object: ` + job + `}}`},
		"custom resource": {code: 1, says: []string{"cannot log in with (hidden)", "stuck/vault.yaml"},
			steps: `- {name: vault, apply: {file: {chart: ` + chart + `, set: {key: "${{ params.key }}"}}}}`},
		"command": {code: 1, says: []string{"cannot use (hidden) or (hidden)"},
			steps: `- {name: log-in, exec: {command: [sh, -c, 'echo "cannot use $A or ${{ params.key }}"; exit 1'], env: {A: m4rker-variable}}}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run := onShared(t, c.code, start+twoNodes+c.steps, "--record", "--set", "key=m4rker-set", "--set", "size=2Gi").Says(c.says...)
			e2e.Equal(t, "the parameter size", run.Result().Params["size"], any("2Gi"))
			outputs, files := map[string]string{"the terminal": run.Text()}, os.DirFS(run.OutDir())
			e2e.Must(0, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
				if err == nil && !entry.IsDir() {
					outputs[path] = string(e2e.Must(fs.ReadFile(files, path))(t))
				}
				return err
			}))(t)
			e2e.Equal(t, "a timeline to search", outputs["timeline.jsonl"] != "", true)
			for where, text := range outputs {
				if i := strings.Index(text, marker); i >= 0 {
					t.Errorf("%s holds a secret: %.300s", where, text[max(0, i-200):])
				}
			}
		})
	}
}
