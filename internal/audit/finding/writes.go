package finding

import (
	"fmt"
	"slices"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// MaxWritesAlone is how many writes a process may make while the sample rests alone. More would drown all that the audit measures.
	MaxWritesAlone = 4
	// At these rates, for each copy or for a core, reconciles come without pause and not by a timer.
	spinningPerSecond = 0.5
	spinningCPU       = 0.5
)

// idleWrites finds a process that works while nothing changes. It must do so in two
// rests that are far apart, since one alone may have met the tail of some real work.
func idleWrites(runs Runs) (out report) {
	r := run{runs.Main}
	for _, process := range r.Processes {
		if r.writes(stepAlone, process.Name) > MaxWritesAlone && (!r.passed(stepAlone) || !r.settled(stepSample).Quiet) {
			out.add(r.writingAtRest(process.Name, stepAlone, 1))
		}
	}
	if missing := r.missing(stepRest, stepRestAgain); len(out.findings) > 0 {
		return out
	} else if missing != "" {
		return endedBefore(missing)
	}
	size := r.size(stepLarge)
	for _, process := range r.Processes {
		name := process.Name
		switch spinning := r.spinning(name, stepRest, size); {
		case min(r.writes(stepRest, name), r.writes(stepRestAgain, name)) < 2:
			if spinning != "" && r.spinning(name, stepRestAgain, size) != "" {
				out.add(result.Finding{
					Severity: result.SeverityError, Process: name, Subject: "reconciles",
					Message:  name + " reconciles without pause while nothing changes",
					Evidence: []string{fmt.Sprintf("%s in %.0fs of rest with %s", spinning, r.step(stepRest).Seconds, copiesOf(size))},
					Remedy:   "wait for a watch event, or requeue after minutes and not at once",
				})
			}
		case r.catchingUp():
			out.skip("%s had not caught up with the copies when the rests began", name)
		default:
			out.add(r.writingAtRest(name, stepRest, size))
		}
	}
	return out
}

// catchingUp reports whether the growth ended with fewer children or finished copies than its first copies had led to.
func (r run) catchingUp() bool {
	before := r.counts(stepSample)
	for kind, count := range r.counts(stepSmall) {
		each := (count - before[kind]) / max(1, r.copies(stepSmall))
		if !r.settled(stepLarge).Quiet && r.counts(stepLarge)[kind] < before[kind]+each*r.copies(growth...) {
			return true
		}
	}
	return false
}

func (r run) writingAtRest(process, rest string, size int) result.Finding {
	calls := slices.DeleteFunc(r.calls(rest, process), func(call result.Call) bool { return !call.IsWrite() })
	seconds := max(r.step(rest).Seconds, 1)
	rate := float64(r.writes(rest, process)) / seconds
	finding := result.Finding{
		Severity: errorIf(rest == stepAlone || rate >= 1), Process: process, Subject: "writes",
		Message:  fmt.Sprintf("%s writes while nothing changes: %s times a second with %s", process, about(rate), copiesOf(size)),
		Evidence: []string{fmt.Sprintf("%s in %.0fs of rest", top(calls), seconds)},
		Remedy:   "write only what differs, keep times of last checks out of the status, and do not reconcile for its own status writes",
	}
	if rest == stepAlone {
		finding.Evidence = append(finding.Evidence, "each write goes to etcd and to every watcher, for as long as the object exists")
	} else if r.writes(rest, process) >= size/2 {
		finding.Evidence = append(finding.Evidence, fmt.Sprintf("projected: %s writes a second with 1,000 copies", about(rate*1000/float64(size))))
	}
	return finding
}

// spinning says how a process kept busy in a rest without writing, if it did.
func (r run) spinning(process, rest string, size int) string {
	step := r.step(rest)
	often := spinningPerSecond * step.Seconds * float64(size)
	calls, requests := r.calls(rest, process), 0
	for _, call := range calls {
		requests += call.Count
	}
	for _, controller := range step.Controllers {
		if controller.Process == process && controller.Reconciles != nil && *controller.Reconciles >= often {
			return fmt.Sprintf("%s of controller %s", text.Plural(int(*controller.Reconciles), "reconcile"), controller.Name)
		}
	}
	switch cpu := usageOf(step, process).CPUSeconds; {
	case float64(requests) >= often:
		return top(calls)
	case cpu >= spinningCPU*step.Seconds:
		return fmt.Sprintf("%.1fs of CPU", cpu)
	}
	return ""
}

// These count needless writes for each copy.
const (
	// A stale cache causes a few while objects are new.
	needlessWhileGrowing = 2
	needlessError        = 10
)

// needlessWrites finds writes that change nothing, and writes after a restart, when nothing needs one.
func needlessWrites(runs Runs) (out report) {
	r := run{runs.Main}
	if !r.passed(stepGrowMore) {
		return endedBefore(stepGrowMore)
	}
	for _, process := range r.Processes {
		var evidence []string
		var perCopy float64
		for _, call := range r.calls(stepGrowMore, process.Name) {
			copies := float64(max(1, r.copies(stepGrowMore)))
			unchanged := func(step string) float64 { return float64(r.call(step, process.Name, call).Unchanged) }
			if each := (unchanged(stepGrowMore) - r.anyway(stepGrowMore, unchanged)) / copies; each >= needlessWhileGrowing {
				perCopy = max(perCopy, each)
				evidence = append(evidence, fmt.Sprintf("for %s new copies, %s of %s %s changed nothing", about(copies), text.Number(call.Unchanged), text.Number(call.Count), short(call)))
			}
		}
		for _, call := range r.calls(stepColdStart, process.Name) {
			if each := r.needlessAtStart(process.Name, call); each > 0 {
				perCopy = max(perCopy, each)
				evidence = append(evidence, fmt.Sprintf("after a restart with %s, none of which had changed: %s %s, of which %s changed nothing",
					copiesOf(r.fullSize()), text.Number(call.Count), short(call), text.Number(call.Unchanged)))
			}
		}
		if len(evidence) > 0 {
			out.add(result.Finding{
				Severity: errorIf(perCopy >= needlessError), Process: process.Name,
				Message:  fmt.Sprintf("%s makes needless writes: %s for each copy", process.Name, about(perCopy)),
				Evidence: append(evidence, fmt.Sprintf("projected: %s such writes with 10,000 copies, ahead of real work", about(perCopy*10_000))),
				Remedy:   "compare with what the object has, and write only if it differs",
			})
		}
	}
	if !r.passed(stepColdStart) {
		out.notShown = endedBefore(stepColdStart).notShown
	}
	return out
}

// needlessAtStart is how many of a request the cold start made for each copy, or 0 if that is few.
func (r run) needlessAtStart(process string, call result.Call) float64 {
	if !r.passed(stepColdStart) || call.Verb != "update" && call.Verb != "patch" || call.IsEvent() {
		return 0
	}
	size := float64(r.fullSize())
	anyway := r.anyway(stepColdStart, func(rest string) float64 { return float64(r.call(rest, process, call).Count) })
	// A restart rightly finishes what was lost earlier, in a few writes each.
	owed := 3 * float64(r.settled(stepBeforeCold).Short)
	switch unchanged, all := float64(call.Unchanged)-anyway, float64(call.Succeeded())-anyway-owed; {
	case all >= size/2:
		return all / size
	case unchanged >= size/4:
		return unchanged / size
	}
	return 0
}
