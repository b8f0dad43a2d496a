package state

import (
	"strings"
	"testing"
)

const conditionObject = `
metadata: {generation: 2, labels: {a.io/b: c}}
status:
  observedGeneration: 1
  phase: Up
  load: 0.5
  parts: [{size: 2}, {}, {size: 3}]
  history: {"10": last, "9": first}
  conditions: [{type: Ready, status: "False", reason: Slow, message: wait}]`

func TestCondition(t *testing.T) {
	tests := []struct {
		expression string
		holds      bool
		err        string
	}{
		{"self.status.phase == 'Up' && self.status.load < 1", true, ""},
		{"self.metadata.labels['a.io/b'].startsWith('c')", true, ""},
		{"self.stale() && self.isFalse('Ready') && self.reason('Ready') == 'Slow' && self.why('Ready') == 'Slow: wait'", true, ""},
		{"self.isTrue('Absent') || self.isFalse('Absent') || self.flag('spec.on')", false, ""},
		{"self.count('status.a.b') == 0 && self.count('spec.replicas', 4) == 4 && self.text('a') == ''", true, ""},
		{"self.items('status.parts').map(p, p.count('size')).sum() == 5", true, ""},
		{"self.items('status.history') == ['first', 'last']", true, ""},
		{"self.status.absent > 1", false, "no such key: absent"},
		{"self.status.phase", false, "got string, want bool"},
		{"self.count('status.load') == 0", false, "want a whole number"},
		{"self.flag('status.phase')", false, "want true or false"},
		{"self.status.phase.count('a') == 0", false, "no such overload"},
		{"self.count(self.status.load) == 0", false, "no such overload"},
		{"self.count('a', self.status.phase) == 0", false, "no such overload"},
		{"[1, self.status.phase].sum() == 0", false, "no such overload"},
		{strings.Repeat("self.status.parts.all(x, ", 12) + "self.status.phase != ''" + strings.Repeat(")", 12), false, "cost limit"},
	}
	object := parse(t, conditionObject)
	for _, test := range tests {
		c, err := CompileCondition(test.expression)
		if err != nil {
			t.Errorf("%s: %v", test.expression, err)
			continue
		}
		holds, err := c.Holds(object)
		if holds != test.holds || (err == nil) != (test.err == "") || err != nil && !strings.Contains(err.Error(), test.err) {
			t.Errorf("%s: got %v, %v; want %v, %q", c, holds, err, test.holds, test.err)
		}
	}
}

func TestCompileConditionRefuses(t *testing.T) {
	for expression, want := range map[string]string{
		" ":                "empty",
		"self.count('a')":  "yields int, want bool",
		"status.ready > 1": "at 1:1 of the expression: undeclared reference to 'status'",
		"self.a = 1":       "invalid CEL at 1:8",
	} {
		if _, err := CompileCondition(expression); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", expression, err, want)
		}
	}
}

func FuzzCondition(f *testing.F) {
	f.Add("self.items('status').exists(x, x.why() == '')")
	f.Add("{'a': 1}.count('a', 2) > [].sum()")
	object := parse(f, conditionObject)
	f.Fuzz(func(t *testing.T, expression string) {
		c, err := CompileCondition(expression)
		if err != nil {
			return
		}
		if holds, err := c.Holds(object); holds && err != nil || c.String() != expression {
			t.Errorf("%s: got %v, %v", c, holds, err)
		}
	})
}
