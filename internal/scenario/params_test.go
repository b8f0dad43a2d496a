package scenario_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text/redact"
)

const withParams = `apiVersion: scalesim/v1
kind: Scenario
metadata: {name: a}
params: {count: 1, memory: 1Gi, wait: 1m, image: a, pool: a, program: a, password: a, unused: [], token: swordfish, note: as written}
nodes: [{name: "${{ params.pool }}", count: 1}]
steps:
- name: pod
  timeout: ${{ params.wait }}
  apply:
    object: {apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a, image: "${{ params.image }}", args: ["${{ params.token }}"]}]}}
- {name: check, exec: {command: ["${{ params.program }}", "${{ params.password }}"]}}
`

func TestPlanShowsOnlyParametersThatAreNoSecret(t *testing.T) {
	plan, err := scenario.Parse("f.yaml", []byte(withParams), map[string]string{
		"count": "2000000", "memory": "512Mi", "wait": "1h30m", "image": "example.com/app:v2", "pool": "general", "program": "bin/check",
		"password": "opensesame", "unused": "[1, p4$s]",
	}, verb.Table)
	if err != nil {
		t.Fatal(err)
	}
	want := map[string]any{
		"count": int64(2000000), "memory": "512Mi", "wait": "1h30m", "image": "example.com/app:v2", "pool": "general", "program": "bin/check", "note": "as written",
		"password": redact.Fingerprint("password", "opensesame"), "token": redact.Fingerprint("token", "swordfish"),
		"unused": []any{int64(1), redact.Fingerprint("unused", "p4$s")},
	}
	if diff := cmp.Diff(want, plan.Params); diff != "" {
		t.Error(diff)
	}
}

func TestProblemsDoNotQuoteWhatWasSet(t *testing.T) {
	for _, name := range []string{"count", "wait", "unused"} {
		_, err := scenario.Parse("f.yaml", []byte(withParams), map[string]string{name: "hunter2"}, verb.Table)
		if err == nil || strings.Contains(err.Error(), "hunter2") || !strings.Contains(err.Error(), "must be") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
