package engine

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
		var d diagnosis
		d.add(700, "bound but untouched by KWOK", "", "", mayClear)
		if c.missing > 0 {
			d.add(c.missing, "not created yet", "", "", mayClear)
		}
		if c.failed > 0 {
			d.add(c.failed, "Deployment Failed", "ProgressDeadlineExceeded: timed out progressing", "", 0)
		}
		if got := new(goal).hint(&d); got != c.want {
			t.Errorf("%s: hint %q, want %q", name, got, c.want)
		}
	}
}
