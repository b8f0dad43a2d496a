package finding

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// goals stands among the kinds of children for the copies that are at their goal.
const goals = ""

// counts has the objects of each kind after a step, and the goals.
func (r run) counts(name string) map[string]int {
	counts := map[string]int{goals: r.settled(name).AtGoal}
	maps.Copy(counts, r.inventory(name).Kinds)
	return counts
}

// norms says how many objects of each kind one copy leads to. It has only the kinds for which that was
// the same whole number at every size, because only there is any other number a fault.
func (r run) norms() map[string]int {
	norms, before := map[string]int{}, r.counts(stepSample)
	for kind, count := range r.counts(stepLarge) {
		each := (count - before[kind]) / max(1, r.copies(growth...))
		if each > 0 && !slices.ContainsFunc(growth, func(name string) bool { return r.counts(name)[kind] != before[kind]+each*(r.size(name)-1) }) {
			norms[kind] = each
		}
	}
	// The cycles reach any size that follows. If those copies got stuck, the cause is a quota or a lack of room.
	if cycles := r.inside(stepCycles, "settle"); norms[goals] > 0 && len(cycles) > 0 && cycles[0].Settled != nil && cycles[0].Settled.Short > r.settled(stepLarge).Short {
		return nil
	}
	return norms
}

// drift is how many objects of a kind there are after a step beyond the norm, counted from before the kills.
func (r run) drift(name, kind string, each int) int {
	copies := r.copies(stepKill)
	if name != stepAfterKill {
		copies += r.copies(stepBadAPI)
	}
	return r.counts(name)[kind] - r.counts(stepBeforeKill)[kind] - each*copies
}

// lasting is the part of a difference that is still there later.
func lasting(difference, later int) int {
	if difference < 0 {
		return min(0, max(difference, later))
	}
	return max(0, min(difference, later))
}

// harm gives the drift that each disturbance caused, and that was not repaired by the last count before the cold start.
func (r run) harm(kind string, each int) (byKills, byBadAPI int) {
	byKills = r.drift(stepAfterKill, kind, each)
	if !r.passed(stepBadAPI) {
		return byKills, 0
	}
	afterBadAPI := r.drift(stepBadAPI, kind, each)
	last := afterBadAPI
	if r.passed(stepBeforeCold) {
		last = r.drift(stepBeforeCold, kind, each)
	}
	// The one may have lost what the other doubled.
	byKills = lasting(byKills, afterBadAPI)
	if last == afterBadAPI {
		return byKills, afterBadAPI - byKills
	}
	byKills = lasting(byKills, last)
	return byKills, lasting(afterBadAPI-byKills, last-byKills)
}

// disturbance is one of the two ways in which the audit makes work hard to finish.
type disturbance struct {
	step, counted, when        string
	ifLost, ifDoubled, ifEnded string
	harm                       func(byKills, byBadAPI int) int
}

// unsafeRestart finds work that is lost or done twice when the processes are killed in the midst of it.
func unsafeRestart(runs Runs) report {
	return run{runs.Main}.unsafe(disturbance{
		step: stepKill, counted: stepAfterKill, when: "when it is killed", harm: func(byKills, _ int) int { return byKills },
		ifLost:    "reconcile every object at start-up, from what the cluster holds and not from what the process remembers",
		ifDoubled: "give children names that follow from their owner, so that a second create fails",
		ifEnded:   "its log says why it does not carry on",
	})
}

// unsafeRetry finds work that is lost or done twice while the API server fails and its watches are late.
func unsafeRetry(runs Runs) report {
	r := run{runs.Main}
	out := r.unsafe(disturbance{
		step: stepBadAPI, counted: stepBadAPI, when: "when the API server fails or is stale", harm: func(_, byBadAPI int) int { return byBadAPI },
		ifLost:    "requeue the object after every error and conflict",
		ifDoubled: "give children names that follow from their owner, and do not take a cache's word that there is none",
		ifEnded:   "retry a request that fails, and do not exit",
	})
	hit := slices.ContainsFunc(r.inside(stepBadAPI, "degradeAPI"), func(s *result.Step) bool { return s.Degraded != nil && s.Degraded.Errors > 0 })
	if r.passed(stepBadAPI) && !hit && len(out.findings) == 0 {
		out.skip("no request could be made to fail, which needs a ServiceAccount of the process's own")
	}
	return out
}

func (r run) unsafe(d disturbance) (out report) {
	process := r.busiest(stepGrowMore)
	if ended, failed := r.failureIn(d.step); ended != "" {
		out.add(result.Finding{
			Severity: result.SeverityError, Process: ended, Subject: "failure",
			Message: ended + " does not recover " + d.when, Evidence: []string{failed}, Remedy: d.ifEnded,
		})
		return out
	}
	if !r.passed(d.counted) {
		return endedBefore(d.counted)
	}
	norms := r.norms()
	if len(norms) == 0 {
		out.skip("the copies led to no steady number of children or statuses, so lost or doubled work cannot be counted")
		return out
	}
	if norms[goals] == 0 {
		out.skip("no status says when a copy is done, so only its children were counted; --rules can describe one")
	}
	var lost, doubled []string
	copies := r.copies(d.step)
	for _, kind := range slices.Sorted(maps.Keys(norms)) {
		switch harm, wanted := d.harm(r.harm(kind, norms[kind])), copies*norms[kind]; {
		case harm == 0 || kind == goals && harm > 0:
		case kind == goals:
			lost = append(lost, fmt.Sprintf("%s of %s never reached the goal, which all earlier ones did", text.Number(-harm), text.Plural(wanted, "object")))
		default:
			line := fmt.Sprintf("%s led to %s of kind %s, and not to %s", copiesOf(copies), text.Plural(wanted+harm, "object"), kind, text.Number(wanted))
			if harm < 0 {
				lost = append(lost, line)
			} else {
				doubled = append(doubled, line)
			}
		}
	}
	if len(lost) > 0 && (!r.passed(stepBeforeCold) || !r.settled(stepBeforeCold).Quiet) {
		out.skip("some work was missing after step %s, but the operator was not seen to come to rest without it", d.step)
	} else if len(lost) > 0 {
		waited := r.step(stepBeforeCold).Start + r.step(stepBeforeCold).Seconds - r.step(d.step).Start
		lost = append(lost, fmt.Sprintf("it had not made up for that %.0fs after the step began, and was idle", waited))
		out.add(result.Finding{Severity: result.SeverityError, Process: process, Subject: "lost", Message: process + " loses work " + d.when, Evidence: lost, Remedy: d.ifLost})
	}
	if len(doubled) > 0 {
		out.add(result.Finding{Severity: result.SeverityError, Process: process, Subject: "doubled", Message: process + " does work twice " + d.when, Evidence: doubled, Remedy: d.ifDoubled})
	}
	return out
}

// failureIn names a process that ended the run in a step, and says how, unless that is another finding.
func (r run) failureIn(name string) (process, how string) {
	step := r.step(name)
	if step == nil || step.Verdict != result.Failed || r.killedIn(name) || len(denied(Runs{Main: r.Result}).findings) > 0 {
		return "", ""
	}
	line, _, _ := strings.Cut(r.Reason, "\n")
	for _, p := range r.Processes {
		if strings.Contains(line, "process "+p.Name+" ") || strings.Contains(line, "process "+p.Name+": ") {
			return p.Name, line
		}
	}
	return "", ""
}
