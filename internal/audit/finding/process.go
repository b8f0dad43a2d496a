package finding

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// denied finds requests that RBAC refused. The first ends the run.
func denied(runs Runs) (out report) {
	r := run{runs.Main}
	for _, process := range r.Processes {
		refused := map[string]int{}
		for _, call := range r.allCalls(process) {
			if call.Forbidden > 0 {
				refused[request(call)] += call.Forbidden
			}
		}
		for name, count := range process.Denied {
			refused[name] = max(refused[name], count)
		}
		for _, name := range slices.Sorted(maps.Keys(refused)) {
			out.add(result.Finding{
				Severity: result.SeverityError, Process: process.Name, Subject: name,
				Message:  fmt.Sprintf("%s may not %s", process.Name, name),
				Evidence: []string{"the API server refused " + text.Plural(refused[name], "such request")},
				Remedy:   "grant it in the role of the process's ServiceAccount, or do without it",
			})
		}
	}
	if len(out.findings) == 0 && !r.passed(stepDelete) {
		return endedBefore(stepDelete)
	}
	return out
}

// memoryLimit finds a process that was killed at its container's limit.
func memoryLimit(runs Runs) (out report) {
	r := run{runs.Main}
	for _, process := range r.Processes {
		if process.MemoryLimitBytes == 0 {
			out.skip("%s has no memory limit", process.Name)
		}
		switch step := r.lastStep(); {
		case !outOfMemory(process):
		case step == "":
			out.add(killed(process, "while it starts"))
		default:
			out.add(killed(process, fmt.Sprintf("in step %s, with %s of the sample", step, copiesOf(r.copiesAt(step)))))
		}
	}
	// A kill in a further run is told once, by the finding that the run was for if that can.
	explained := slices.Concat(unfilteredCache(runs).findings, leftovers(runs).findings)
	for _, step := range slices.Sorted(maps.Keys(runs.Further)) {
		further, subject, when := run{runs.Further[step]}, "memory", "while copies of the sample come and go"
		if i := slices.IndexFunc(UnrelatedKinds, func(kind UnrelatedKind) bool { return kind.Resource == step }); i >= 0 {
			subject, when = step, fmt.Sprintf("with %s %ss in the cluster", text.Number(sum(further.added(UnrelatedKinds[i]))), UnrelatedKinds[i].Kind)
		}
		for _, process := range further.Processes {
			if outOfMemory(process) && !slices.ContainsFunc(slices.Concat(explained, out.findings), func(f result.Finding) bool {
				return f.Process == process.Name && (f.Subject == subject || f.Subject == "")
			}) {
				out.add(killed(process, when))
			}
		}
	}
	if len(out.findings) == 0 && !r.passed(stepColdStart) {
		return endedBefore(stepColdStart)
	}
	return out
}

func killed(process result.Process, when string) result.Finding {
	remedy := "raise the limit, or keep less for each object; a heap profile shows what it holds"
	if process.Killed.Starting {
		remedy = "raise the limit, or load less at once: page its lists, and cache only what it needs"
	}
	return result.Finding{
		Severity: result.SeverityError, Process: process.Name,
		Message:  fmt.Sprintf("%s passes its memory limit of %s %s", process.Name, mebibytes(process.MemoryLimitBytes), when),
		Evidence: []string{"it held " + mebibytes(process.Killed.MemoryBytes) + " and was killed, as its pod would be"},
		Remedy:   remedy,
	}
}

func outOfMemory(process result.Process) bool {
	return process.Killed != nil && process.Killed.Reason == result.KilledForMemory
}

// lastStep names the last top-level step to have begun, if one has.
func (r run) lastStep() (name string) {
	for _, step := range r.Steps {
		if step.Verdict != result.Skipped && !strings.Contains(step.Name, "/") {
			name = step.Name
		}
	}
	return name
}

// copiesAt is the most copies that there were in the run's last step.
func (r run) copiesAt(last string) int {
	copies := r.copies(stepSample, stepKill, stepBadAPI) + r.copies(growth...)
	if cycles := len(r.inside(stepCycles, "apply")); last == stepCycles && cycles > 0 {
		copies += r.copies(stepCycles) / cycles
	}
	return copies
}

// killedIn reports whether a process passed its memory limit in a step.
func (r run) killedIn(name string) bool {
	return r.lastStep() == name && slices.ContainsFunc(r.Processes, outOfMemory)
}
