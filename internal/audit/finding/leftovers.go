package finding

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// leakCopies come and go in the run that confirms a leak.
const leakCopies = 400

// leftovers finds children and finalizers that outlast a delete, and memory that grows with each cycle.
func leftovers(runs Runs) (out report) {
	r := run{runs.Main}
	if !r.passed(stepBeforeKill) {
		return endedBefore(stepBeforeKill)
	}
	process := r.busiest(stepGrowMore)
	// The sample itself stays, so what the operator makes once for all copies is in both counts.
	before, after, deleted := r.inventory(stepSample), r.inventory(stepDelete), r.fullSize()-1+r.copies(stepCycles)
	if !r.passed(stepDelete) {
		before, after, deleted = r.inventory(stepLarge), r.inventory(stepBeforeKill), r.copies(stepCycles)
		if out = endedBefore(stepDelete); !r.settled(stepBeforeKill).Quiet { // the cycles' deletes may still be in hand
			return out
		}
	}
	for _, finalizer := range slices.Sorted(maps.Keys(after.Finalizers)) {
		if held := after.Finalizers[finalizer] - before.Finalizers[finalizer]; held > 0 {
			out.add(result.Finding{
				Severity: result.SeverityError, Process: process, Subject: finalizer,
				Message:  fmt.Sprintf("the finalizer %s is not removed after a delete", finalizer),
				Evidence: []string{fmt.Sprintf("it still holds %s, after %s were deleted", text.Plural(held, "object"), copiesOf(deleted))},
				Remedy:   "remove the finalizer once the clean-up is done, also when there is nothing left to clean up",
			})
		}
	}
	// A copy that a finalizer holds rightly keeps its children.
	stuck := len(out.findings) > 0
	for _, kind := range slices.Sorted(maps.Keys(after.Kinds)) {
		// A few may be shared by all copies, or be the duplicates that another finding is about.
		if left := after.Kinds[kind] - before.Kinds[kind]; !stuck && left >= max(5, deleted/5) {
			out.add(result.Finding{
				Severity: result.SeverityError, Process: process, Subject: kind,
				Message:  fmt.Sprintf("%s leaves objects of kind %s behind after a delete", process, kind),
				Evidence: []string{fmt.Sprintf("%s remain, after %s were deleted", text.Number(left), copiesOf(deleted))},
				Remedy:   "give them an owner reference, or remove them under a finalizer",
			})
		}
	}
	if stuck {
		out.skip("copies that a finalizer holds may keep their children and memory")
		return out
	}
	for _, process := range r.Processes {
		if r.mayLeak(process.Name) {
			run{runs.Further[stepCycles]}.judgeLeak(&out, process.Name)
		}
	}
	return out
}

// memoryOverCycles has a process's memory after each cycle's delete.
func (r run) memoryOverCycles(process string) (points []result.CurvePoint) {
	cycles := len(r.inside(stepCycles, "apply"))
	for i, step := range r.inside(stepCycles, "settle") {
		if i%2 == 1 && step.Verdict == result.Passed {
			points = append(points, result.CurvePoint{Objects: (i + 1) / 2 * r.copies(stepCycles) / max(1, cycles), Value: float64(usageOf(step, process).HeldMemoryBytes)})
		}
	}
	return points
}

// mayLeak leaves out the first cycle, which raises the peak. Copies that a finalizer holds are not gone.
func (r run) mayLeak(process string) bool {
	points := r.memoryOverCycles(process)
	if !r.passed(stepBeforeKill) || len(points) < 2 || len(r.inventory(stepBeforeKill).Finalizers) > 0 {
		return false
	}
	first, last := points[0].Value, points[len(points)-1].Value
	return last-first >= max(minGrowth, first/10)
}

// judgeLeak reads a run in which many copies came and went.
func (r run) judgeLeak(out *report, name string) {
	if r.Result == nil || !r.passed(stepCycles) && !outOfMemory(r.process(name)) {
		out.skip("%s grew while copies came and went, and the run that tells why did not finish", name)
		return
	}
	process, points := r.process(name), r.memoryOverCycles(name)
	each := steadySlope(points)
	if each == 0 { // a kill that comes too early for a slope is another finding
		return
	}
	first, last, limit := points[0], points[len(points)-1], float64(process.MemoryLimitBytes)
	growth := fmt.Sprintf("grew from %s to %s while %s came and went", mebibytes(first.Value), mebibytes(last.Value), copiesOf(last.Objects-first.Objects))
	atSize := fmt.Sprintf("projected: %s more after 10,000", mebibytes(10_000*each))
	switch {
	case outOfMemory(process):
		atSize = fmt.Sprintf("it was then killed at its limit of %s", mebibytes(limit))
	case last.Value-first.Value < minGrowth:
		return
	case !beyondGarbage(first.Value, last.Value):
		out.skip("%s %s, which garbage could explain", name, growth)
		return
	case limit > 0:
		atSize = fmt.Sprintf("projected: its limit of %s is reached after about %s more", mebibytes(limit), about(max(0, limit-last.Value)/each))
	}
	out.add(result.Finding{
		Severity: result.SeverityError, Process: name, Subject: "memory",
		Message:  fmt.Sprintf("%s keeps %s of memory for each copy that is gone", name, kilobytes(each)),
		Evidence: []string{"it " + growth, atSize},
		Remedy:   "drop what it holds for an object when that is deleted: map entries, metric series, timers and goroutines",
	})
}
