package report

import (
	"io"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestAnAuditsReports(t *testing.T) {
	r := &result.Result{
		Scenario: "audit", Verdict: result.Failed, Reason: "the audit found 1 error", Steps: []result.Step{{Name: "grow-more", Verdict: result.Passed}},
		Findings: []result.Finding{
			{ID: "unfiltered-cache", Severity: result.SeverityError, Message: "keeps <script>", Evidence: []string{"at 1,300"}, Remedy: "a selector"},
			{ID: "throttled", Severity: result.SeverityNote, Message: "5 a second"},
		},
		Audit: &result.Audit{
			Checks: []string{"unfiltered-cache", "throttled", "leftovers", "denied"}, NotShown: []result.NotShown{{ID: "leftovers", Reason: "it ended early"}},
			Curves: []result.Curve{{Process: "manager", Of: "memory", Memory: true, Limit: 128 << 20, Points: []result.CurvePoint{{Value: 1 << 20}, {Objects: 9, Value: 9 << 20}}}},
		},
	}
	for name, test := range map[string]struct {
		write       func(io.Writer, *result.Result) error
		want, never string
	}{
		"text":     {plainText, "Looked for and not found: denied.", "grow-more"},
		"Markdown": {Markdown, "<details><summary>Steps", "<svg"},
		"HTML":     {HTML, "limit 128Mi", "<script>"},
		"JUnit":    {JUnit, `tests="5" failures="1" errors="0" time="0.000" skipped="1"`, "<script>"},
	} {
		got := rendered(t, test.write, r)
		for _, want := range []string{"error  unfiltered-cache", "at 1,300", "a selector", "5 a second", "it ended early", test.want} {
			if !strings.Contains(got, want) || strings.Contains(got, test.never) {
				t.Errorf("%s must have %q and not %q:\n%s", name, want, test.never, got)
			}
		}
	}
}
