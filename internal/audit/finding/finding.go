// Package finding turns the results of an audit's runs into findings. It is pure, and goes by
// counts and bytes before times, so that a busy machine gives the same ones.
package finding

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The IDs of the findings.
const (
	MemoryLimit     = "memory-limit"
	UnfilteredCache = "unfiltered-cache"
	IdleWrites      = "idle-writes"
	NeedlessWrites  = "needless-writes"
	Superlinear     = "superlinear"
	Throttled       = "throttled"
	Leftovers       = "leftovers"
	UnsafeRestart   = "unsafe-restart"
	UnsafeRetry     = "unsafe-retry"
	Denied          = "denied"
)

// checks has one function for each finding. Those that need work show nothing of an operator that did none.
var checks = []struct {
	id        string
	find      func(Runs) report
	needsWork bool
}{
	{Denied, denied, true},
	{MemoryLimit, memoryLimit, true},
	{UnfilteredCache, unfilteredCache, false},
	{IdleWrites, idleWrites, true},
	{NeedlessWrites, needlessWrites, true},
	{Superlinear, superlinear, true},
	{Throttled, throttled, true},
	{Leftovers, leftovers, true},
	{UnsafeRestart, unsafeRestart, true},
	{UnsafeRetry, unsafeRetry, true},
}

// Runs are the results of one audit.
type Runs struct {
	Main *result.Result
	// Further has the run of each Suspect, by its Step.
	Further map[string]*result.Result
}

// report is what one check has to say.
type report struct {
	findings []result.Finding
	// notShown gives the reasons why it is incomplete.
	notShown []string
}

func (r *report) add(finding result.Finding) { r.findings = append(r.findings, finding) }

func (r *report) skip(format string, args ...any) {
	if reason := fmt.Sprintf(format, args...); !slices.Contains(r.notShown, reason) {
		r.notShown = append(r.notShown, reason)
	}
}

func endedBefore(step string) report {
	return report{notShown: []string{"the audit did not get through step " + step}}
}

func errorIf(serious bool) result.Severity {
	if serious {
		return result.SeverityError
	}
	return result.SeverityNote
}

const neverActed = "the operator never acted on the sample"

// Conclude writes the findings into the main result, and gives that the audit's verdict.
func Conclude(runs Runs) {
	res, main := runs.Main, run{runs.Main}
	res.Findings, res.Audit = []result.Finding{}, &result.Audit{Curves: curves(runs)}
	idle := main.neverActed()
	for _, check := range checks {
		found := check.find(runs)
		if idle && check.needsWork && len(found.findings) == 0 {
			found.notShown = []string{neverActed}
		}
		for _, finding := range found.findings {
			finding.ID = check.id
			res.Findings = append(res.Findings, finding)
		}
		for _, reason := range found.notShown {
			res.Audit.NotShown = append(res.Audit.NotShown, result.NotShown{ID: check.id, Reason: reason})
		}
		res.Audit.Checks = append(res.Audit.Checks, check.id)
	}
	slices.SortStableFunc(res.Findings, func(a, b result.Finding) int { return cmp.Compare(a.Severity, b.Severity) })
	res.Verdict, res.Reason = verdict(runs, idle)
}

func verdict(runs Runs, idle bool) (result.Verdict, string) {
	res := runs.Main
	var ids []string
	for _, finding := range res.Findings {
		if finding.Severity == result.SeverityError {
			ids = append(ids, finding.ID)
		}
	}
	// A process that is killed or refused while it starts never becomes ready, which is not the environment's doing.
	explained := slices.Contains(ids, Denied) || slices.Contains(ids, MemoryLimit)
	switch {
	case res.Verdict == result.Interrupted, res.Verdict == result.Error && !explained:
		return res.Verdict, res.Reason
	case len(ids) > 0:
		return result.Failed, strings.TrimSpace(fmt.Sprintf("the audit found %s: %s\n%s", text.Plural(len(ids), "error"), strings.Join(slices.Compact(ids), ", "), res.Reason))
	case idle:
		return result.Failed, strings.TrimSpace(neverActed + ": it wrote nothing for its copies, so nothing is shown\n" +
			"  see its log, and check that it watches the sample's kind, namespace and labels\n" + res.Reason)
	case res.Verdict != result.Passed:
		return res.Verdict, res.Reason
	}
	for _, step := range slices.Sorted(maps.Keys(runs.Further)) {
		if further := (run{runs.Further[step]}); further.Verdict != result.Passed && !slices.ContainsFunc(further.Processes, outOfMemory) {
			return further.Verdict, fmt.Sprintf("the further run of step %s did not pass: %s", step, further.Reason)
		}
	}
	return result.Passed, ""
}
