package check

import "testing"

func TestHintTellsABacklogFromABrokenKWOK(t *testing.T) {
	for name, c := range map[string]struct {
		missing, failed int
		want            string
	}{
		"deadline passed with most pods still to come": {missing: 80000, failed: 1, want: backlogHint},
		"deadline passed with every pod waiting":       {failed: 1, want: untouchedHint},
		"no deadline passed":                           {missing: 80000, want: untouchedHint},
	} {
		var d explainer
		d.add(700, cause{class: untouched}, "", mayClear)
		if c.missing > 0 {
			d.add(c.missing, cause{class: notCreatedYet}, "", mayClear)
		}
		if c.failed > 0 {
			d.add(c.failed, cause{class: deadlinePassed}, "", 0)
		}
		d.hint()
		if d.Hint != c.want {
			t.Errorf("%s: hint %q, want %q", name, d.Hint, c.want)
		}
	}
}
