package compare

import (
	"fmt"
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func isAudit(run result.Stored) bool { return run.Audit != nil }

// compareAudits reports whether the runs are audits, and if so judges them. That goes by their findings alone, so a
// project can gate on new errors while it still has old ones. An audit's steps end by quiet, so their figures say little.
func (c *Comparison) compareAudits(base, head []result.Stored) bool {
	all := slices.Concat(base, head)
	if !slices.ContainsFunc(all, isAudit) {
		return false
	}
	c.baseRuns = len(base)
	if len(base) == 0 || len(head) == 0 || slices.ContainsFunc(all, func(run result.Stored) bool { return !isAudit(run) }) {
		c.Outcome, c.Reasons = Incomparable, []string{"an audit can be compared only with another audit"}
		return true
	}
	before, after := findingsOf(base), findingsOf(head)
	var regressions, failures []string
	for _, finding := range after {
		switch i := indexOf(before, finding); {
		case finding.Severity == result.SeverityError && (i < 0 || before[i].Severity != result.SeverityError):
			regressions = append(regressions, "new "+describeFinding(finding))
		case i < 0:
			c.warnings = append(c.warnings, "new "+describeFinding(finding))
		default:
			c.warnings = append(c.warnings, "also in base: "+describeFinding(finding))
		}
	}
	for _, finding := range before {
		if indexOf(after, finding) < 0 && !hides(head, finding.ID) {
			c.warnings = append(c.warnings, "gone: "+describeFinding(finding))
		}
	}
	for _, run := range head {
		// Errors that base has too explain a failure, unless the audit also broke off sooner than base's did.
		hasError := slices.ContainsFunc(run.Findings, func(f result.Finding) bool { return f.Severity == result.SeverityError })
		sooner := !slices.ContainsFunc(base, func(other result.Stored) bool { return passedSteps(other) <= passedSteps(run) })
		if run.Verdict != result.Passed && (run.Verdict != result.Failed || !hasError || sooner) {
			failures = append(failures, describeFailure(run))
		}
		for _, gap := range run.Audit.NotShown {
			if warning := fmt.Sprintf("not shown in head: %s: %s", gap.ID, gap.Reason); !slices.Contains(c.warnings, warning) {
				c.warnings = append(c.warnings, warning)
			}
		}
	}
	switch c.Reasons = append(regressions, failures...); {
	case len(regressions) > 0:
		c.Outcome = Regressed
	case len(failures) > 0:
		c.Outcome = HeadFailed
	default:
		c.Outcome = Same
	}
	return true
}

// findingsOf has each finding of some audits once, at its worst.
func findingsOf(runs []result.Stored) (findings []result.Finding) {
	for _, run := range runs {
		for _, finding := range run.Findings {
			if i := indexOf(findings, finding); i < 0 {
				findings = append(findings, finding)
			} else if finding.Severity == result.SeverityError {
				findings[i] = finding
			}
		}
	}
	return findings
}

func indexOf(findings []result.Finding, like result.Finding) int {
	return slices.IndexFunc(findings, func(f result.Finding) bool {
		return f.ID == like.ID && f.Process == like.Process && f.Subject == like.Subject
	})
}

func describeFinding(f result.Finding) string {
	return fmt.Sprintf("%s %s: %s", f.Severity, f.ID, f.Message)
}

// hides reports whether one of the audits could not look for a finding.
func hides(runs []result.Stored, id string) bool {
	return slices.ContainsFunc(runs, func(run result.Stored) bool {
		return slices.ContainsFunc(run.Audit.NotShown, func(gap result.NotShown) bool { return gap.ID == id })
	})
}

func passedSteps(run result.Stored) (passed int) {
	for _, step := range run.Steps {
		if step.Verdict == result.Passed {
			passed++
		}
	}
	return passed
}
