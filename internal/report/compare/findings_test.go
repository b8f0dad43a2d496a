package compare

import (
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestAuditsAreComparedByTheirFindings(t *testing.T) {
	audit := func(verdict result.Verdict, steps int, findings ...result.Finding) []result.Stored {
		return []result.Stored{{Result: &result.Result{
			Scenario: "audit", Verdict: verdict, Reason: "why", Findings: findings, Audit: &result.Audit{}, Steps: slices.Repeat([]result.Step{{Verdict: result.Passed}}, steps),
		}}}
	}
	found := func(severity result.Severity, subject string) result.Finding {
		return result.Finding{ID: "unfiltered-cache", Severity: severity, Subject: subject, Message: subject}
	}
	secrets, pods, noted := found(result.SeverityError, "secrets"), found(result.SeverityError, "pods"), found(result.SeverityNote, "secrets")
	sound, flawed := audit(result.Passed, 9), audit(result.Failed, 9, secrets)
	for name, test := range map[string]struct {
		base, head []result.Stored
		want       Outcome
		says       string
	}{
		"a new error":         {sound, flawed, Regressed, "new error unfiltered-cache: secrets"},
		"a second kind":       {flawed, audit(result.Failed, 9, secrets, pods), Regressed, "new error unfiltered-cache: pods"},
		"a note got worse":    {audit(result.Passed, 9, noted), flawed, Regressed, "new error"},
		"a new note":          {sound, audit(result.Passed, 9, noted), Same, "new note"},
		"an old error":        {flawed, flawed, Same, "also in base"},
		"a fix":               {flawed, sound, Same, "gone: error"},
		"it broke off sooner": {flawed, audit(result.Failed, 3, secrets), HeadFailed, "why"},
		"it never acted":      {flawed, audit(result.Failed, 9), HeadFailed, "why"},
		"an interrupt":        {flawed, audit(result.Interrupted, 9, secrets), HeadFailed, "interrupted"},
		"a plain run":         {[]result.Stored{{Result: &result.Result{Verdict: result.Passed}}}, sound, Incomparable, "another audit"},
	} {
		got, text := Compare(test.base, test.head, Options{}), &strings.Builder{}
		if err := got.Text(text, false); err != nil || got.Outcome != test.want || !strings.Contains(text.String(), test.says) {
			t.Errorf("%s: want %s and %q, got %v:\n%s", name, test.want, test.says, err, text)
		}
	}
}
