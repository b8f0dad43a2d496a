package cli

import (
	"os"
	"strings"
	"testing"
)

func TestValidateRefusesWhatRunWould(t *testing.T) {
	const (
		head = "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: s}\n"
		idle = "steps: [{name: a, exec: {command: [sh]}}]\n"
		pod  = `{apiVersion: apps/v1, kind: Deployment, metadata: {name: op}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: manager, image: op, ENV}]}}}}`
		slow = "{name: slow, degradeAPI: {process: op, latency: 1s}}"
	)
	t.Chdir(t.TempDir())
	write := func(name, text string) {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("plain.yaml", strings.Replace(pod, "ENV", "env: []", 1))
	write("needy.yaml", strings.Replace(pod, "ENV", "envFrom: [{configMapRef: {name: settings}}]", 1))
	for _, test := range []struct {
		scenario string
		code     int
		says     string
	}{
		{"processes: [{name: op, binary: sh, manifests: plain.yaml}]\n" + idle, 0, "s.yaml: ok"},
		{"processes: [{name: op, binary: sh, manifests: needy.yaml}]\n" + idle, 2, "settings"},
		{"processes: [{name: op, binary: ./unbuilt, manifests: plain.yaml}]\n" + idle, 2, "s.yaml: process op: its command"},
		{"processes: [{name: op, binary: ./plain.yaml, manifests: plain.yaml}]\n" + idle, 2, "not an executable file"},
		{"processes: [{name: op, command: [./unbuilt], manifests: plain.yaml}]\n" + idle, 0, "run would refuse process op"},
		{"processes: [{name: op, command: [sh], serviceAccount: a/b}, {name: twin, command: [sh], serviceAccount: a/b}]\n" +
			"steps: [{name: p, parallel: [" + slow + ", {name: a, exec: {command: [sh]}}]}]", 2, "the same ServiceAccount"},
		{"processes: [{name: op, command: [sh], serviceAccount: a/b}]\nsteps: [{name: p, parallel: [" + slow + "]}]", 2, `step "slow" needs a duration`},
	} {
		write("s.yaml", head+test.scenario)
		var output strings.Builder
		if code := Main([]string{"validate", "s.yaml"}, Streams{Out: &output, Err: &output}); code != test.code || !strings.Contains(output.String(), test.says) {
			t.Errorf("%s\nexit %d, want %d and %q:\n%s", test.scenario, code, test.code, test.says, &output)
		}
	}
}
