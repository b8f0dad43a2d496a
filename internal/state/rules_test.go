package state

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

func with(t *testing.T, texts ...string) (*Classifier, error) {
	t.Helper()
	sets := make([]Rules, len(texts))
	for i, text := range texts {
		if err := yaml.UnmarshalStrict([]byte(text), &sets[i]); err != nil {
			t.Fatal(err)
		}
	}
	return Builtin().With(sets...)
}

func TestVersion1Sample(t *testing.T) {
	data, err := os.ReadFile("testdata/rules-v1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	c, err := with(t, string(data))
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]Reading{
		"status: {phase: Done}":              {Completed, "the backup is stored"},
		"status: {phase: Copying, files: 7}": {Running, "7 files copied"},
		"spec: {hold: true}":                 {Suspended, "self.flag('spec.hold')"},
		"status: {phase: Odd}":               {Undefined, `no rule for Backup.example.com matches; status: {"phase":"Odd"}`},
	} {
		if got := c.Classify(parse(t, "{apiVersion: example.com/v1, kind: Backup, "+body+"}")); got != want {
			t.Errorf("%s: got %v, want %v", body, got, want)
		}
	}
	want := Kind{Goal: Completed, Timeout: 15 * time.Minute, HasRules: true}
	if got := c.Kind(schema.ParseGroupKind("Backup.example.com")); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestWith(t *testing.T) {
	const (
		forA      = "for: {group: a.io, kind: A}\n"
		forJob    = "for: {group: batch, kind: Job}\n"
		a         = "apiVersion: a.io/v1\nkind: A\n"
		job       = "apiVersion: batch/v1\nkind: Job\n"
		strict    = "rules: [{state: Failed, when: \"self.count('status.failed') > 0\"}]"
		unguarded = forA + "rules: [{state: Running, when: self.status.up}]"
	)
	tests := []struct {
		name     string
		rules    []string
		object   string
		is, goal State
		reason   string
	}{
		{"in front", []string{forJob + strict}, job + "status: {failed: 1}", Failed, Completed, ""},
		{"bundled rules follow", []string{forJob + strict}, job + "spec: {suspend: true}", Suspended, Suspended, ""},
		{"replaced", []string{forJob + "replace: true\ngoal: Failed\n" + strict}, job + "spec: {suspend: true}\nstatus: {ready: 0}", Undefined, Failed, ""},
		{"later sets win", []string{forA + "rules: [{state: Running}]", forA + "rules: [{state: Degraded}]"}, a, Degraded, Running, ""},
		{"passive", []string{forA + "passive: true"}, a, Running, Running, "nothing to wait for"},
		{"no longer passive", []string{"for: {kind: ConfigMap}\nrules: [{state: Running, when: has(self.data)}]"}, "apiVersion: v1\nkind: ConfigMap", Initializing, Running, ""},
		{"a timeout keeps the Ready condition", []string{forA + "timeout: 1h"}, a + "status: {conditions: [{type: Ready, status: 'True'}]}", Running, Running, ""},
		{"a kind that completes is a job", []string{forA + "rules: [{state: Completed, when: 'false'}, {state: Running}]"}, a, Running, Completed, ""},
		{"unguarded before any status", []string{unguarded}, a, Initializing, Running, "no status yet"},
		{"unguarded with a null status", []string{unguarded}, a + "status: null", Initializing, Running, "no status yet"},
		{"absent field", []string{unguarded}, a + "status: {x: 1}", Undefined, Running, "no such key: up in `self.status.up`; status: {\"x\":1}"},
		{"not a bool", []string{unguarded}, a + "status: {up: sure}", Undefined, Running, "got string, want bool"},
		{"broken reason", []string{forA + "rules: [{state: Running, reasonExpression: self.status.why}]"}, a + "status: {x: 1}", Undefined, Running, "no such key: why"},
		{"broken goal", []string{forJob + "goals: [{goal: Running, when: self.spec.typo}]"}, job + "spec: {}", Undefined, Completed, "no such key: typo"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			object := parse(t, test.object)
			before := Builtin().Classify(object)
			c, err := with(t, test.rules...)
			if err != nil {
				t.Fatal(err)
			}
			if got := c.Classify(object); got.State != test.is || !strings.Contains(got.Reason, test.reason) {
				t.Errorf("got %v, want %s with %q", got, test.is, test.reason)
			}
			if got := c.Goal(object); got != test.goal {
				t.Errorf("goal is %s, want %s", got, test.goal)
			}
			if after := Builtin().Classify(object); after != before {
				t.Errorf("With changed its receiver: %v became %v", before, after)
			}
		})
	}
}

func TestWithNamesEveryMistake(t *testing.T) {
	const forA = "for: {group: a.io, kind: A}\n"
	_, err := with(t,
		"apiVersion: scalesim/v2\nkind: A\nfor: {group: a.io/v1}\ntimeout: 0s",
		forA+"rules: [{state: Ready, when: 'self.('}, {state: Undefined}, {state: Running, when: '1', reasonExpression: 'true'}]",
		"for: {group: apps, kind: Deployment}\ngoal: Completed\ngoals: [{goal: Undefined, when: 'true'}]\ntimeout: '5'",
		forA+"passive: true\ngoal: Running",
		forA,
		"for: {kind: Widget}\npassive: true",
		forA+"goals: [{goal: Running}]",
		"for: {group: batch, kind: Job}\nreplace: true\nrules: [{state: Running}]",
	)
	var joined interface{ Unwrap() []error }
	if !errors.As(err, &joined) {
		t.Fatalf("got %v", err)
	}
	var got []string
	for _, err := range joined.Unwrap() {
		var mistake *RuleError
		if !errors.As(err, &mistake) || strings.Contains(err.Error(), "\n") {
			t.Fatalf("got %q, want a RuleError of one line", err)
		}
		t.Log(err)
		got = append(got, fmt.Sprint(mistake.Set, " ", strings.Join(mistake.Path, ".")))
	}
	want := []string{
		"0 apiVersion", "0 kind", "0 for.kind", "0 for.group", "0 timeout",
		"1 rules.0.state", "1 rules.0.when", "1 rules.1.state", "1 rules.1.when", "1 rules.2.when", "1 rules.2.reasonExpression",
		"2 goal", "2 goals.0.goal", "2 timeout", "3 passive", "4 rules", "5 for.group", "6 goals.0.when", "7 goal",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRulesFromBeforeAKindWasBundledKeepTheirMeaning(t *testing.T) {
	subject := Subject{Group: "kubeflow.org", Kind: "PyTorchJob"}
	own, err := Builtin().With(Rules{For: subject, Rules: []Rule{{State: Running, When: "self.isTrue('Succeeded')"}}})
	if err != nil {
		t.Fatal(err)
	}
	if bundled, got := Builtin().Kind(subject.groupKind()).Goal, own.Kind(subject.groupKind()).Goal; bundled != Completed || got != Running {
		t.Errorf("the bundled goal is %s, and that of the user's rules %s", bundled, got)
	}
}
