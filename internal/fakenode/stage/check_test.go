package stage

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/manifests"
)

func checkStageText(t *testing.T, text string) error {
	t.Helper()
	objects, err := input.Parse("s.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return Check(objects)
}

func TestStagesThatCannotBePlayedAreRefused(t *testing.T) {
	const (
		pod = "resourceRef: {kind: Pod}"
		all = pod + ", selector: {}"
		job = "resourceRef: {apiGroup: batch/v1, kind: Job}, selector: {}"
	)
	for _, test := range []struct{ sound, faulty, want string }{
		{pod, "selector: null", "spec.selector: without one"},
		{pod, "selectr: {}", `did you mean "selector"`},
		{all, "delay: {durationMilliseconds: 1s}", "must be a whole number"},
		{"selector: {}", "resourceRef: {}", "kind: it is required"},
		{"selector: {}", "resourceRef: {kind: pod}", `did you mean "Pod"`},
		{"selector: {}", "resourceRef: {kind: Job}", "it is in apiVersion batch/v1"},
		{"selector: {}", "resourceRef: {apiGroup: batch, kind: Job}", "holds an apiVersion"},
		{"selector: {}", "resourceRef: {apiGroup: core/v1, kind: Node}", "such as v1"},
		{pod, `selector: {matchExpressions: [{cel: {expression: "true"}}, {cel: {expression: "self.status.phase =="}}]}`, "matchExpressions.1: "},
		{pod, `selector: {matchExpressions: [{cel: {expression: "self.status.phaze == 'a'"}}]}`, "phaze"},
		{pod, `selector: {matchExpressions: [{jq: {key: ".status[", operator: Exists}}]}`, "matchExpressions.0: "},
		{pod, `selector: {matchExpressions: [{key: .status, operator: Is}]}`, "matchExpressions.0: "},
		{pod, `selector: {matchExpressions: [{}]}`, "invalid expression"},
		{all, `weightFrom: {cel: {expression: "nothing"}}`, "spec.weightFrom: "},
		{all, `delay: {durationFrom: {expressionFrom: "| |"}}`, "spec.delay.durationFrom: "},
		{all, `delay: {jitterDurationFrom: {jq: {expression: "| |"}}}`, "spec.delay.jitterDurationFrom: "},
		{all, `delay: {jitterDurationFrom: {cel: {expression: "duration('1s')"}}}`, "ignores it"},
		{all, `steps: [{delete: true}, {patch: {template: "a\n{{ if .x }}"}}]`, "steps.1.patch.template: line 2: unexpected EOF"},
		{all, `steps: [{apply: {template: "{{ Nwo }}"}}]`, `function "Nwo" not defined`},
		{all, `next: {statusTemplate: "{{ NodePort }}"}`, `function "NodePort" not defined`},
		{job, `next: {patches: [{template: "{{ PodIP }}"}]}`, `function "PodIP" not defined`},
	} {
		err := checkStageText(t, fmt.Sprintf("{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: s}, spec: {%s,\n  %s}}", test.sound, test.faulty))
		if text := fmt.Sprint(err); !strings.HasPrefix(text, "s.yaml:2:") || !strings.Contains(text, test.want) || strings.Contains(text, "\n") {
			t.Errorf("%s: got %v, want one problem on line 2 with %q", test.faulty, err, test.want)
		}
	}
}

// Each of these would fail or never end if it were run.
func TestCheckingAStageRunsNothing(t *testing.T) {
	if err := checkStageText(t, `{apiVersion: kwok.x-k8s.io/v1alpha1, kind: Stage, metadata: {name: s}, spec: {resourceRef: {kind: Pod},
  selector: {matchExpressions: [{key: "last(repeat(1))", operator: Exists}, {cel: {expression: "self.metadata.labels['a'] == 'b'"}}]},
  steps: [{patch: {template: '{{ fail "ran" }}'}}]}}`); err != nil {
		t.Error(err)
	}
}

func TestBundledAndUpstreamStagesPassTheCheck(t *testing.T) {
	if err := checkStageText(t, string(manifests.Stages())); err != nil {
		t.Error(err)
	}
	module, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kwok").Output()
	if err != nil {
		t.Fatal(err)
	}
	files, _ := filepath.Glob(filepath.Join(strings.TrimSpace(string(module)), "kustomize/stage/*/*/[np]*.yaml"))
	objects, err := input.Read(files, nil)
	if err != nil || len(objects) < 15 {
		t.Fatalf("read %d of upstream's stages: %v", len(objects), err)
	}
	if err := Check(objects); err != nil {
		t.Error(err)
	}
}
