// Package check holds the judge's decisions: whether a goal is reached, whether it
// still can be and why not, and whether expectations and limits hold. Each is a
// function of the world and of the step's goal alone.
package check

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/internal/sealed"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The kinds of check.
const (
	expectation = "expect"
	limit       = "limit"
)

// finding is a check before its verdict.
type finding struct {
	kind, name, want, got string
	holds                 bool
	// saw counts what got rests on. noEvidence, if set, says why that is not enough.
	saw        int
	noEvidence string
	// doubt, if set, is why its evidence is no good.
	doubt *Doubt
}

// check is the one place where a check passes, and it never does without evidence, or on bad evidence.
func (f finding) check() result.Check {
	verdict := result.Failed
	switch {
	case f.noEvidence != "":
		f.got = "no evidence: " + f.noEvidence
	case f.doubt != nil:
		f.got, verdict = "not shown: "+f.doubt.Why, f.doubt.Verdict
	case f.holds:
		verdict = result.Passed
	}
	return result.NewCheck(sealed.Check{Name: f.name, Kind: cmp.Or(f.kind, expectation), Want: f.want, Got: f.got, Saw: &f.saw, Verdict: string(verdict)})
}

// Faults describes the checks that did not pass, and is empty if all did.
func Faults(checks []result.Check) string {
	var faults []string
	for _, check := range checks {
		if check.Verdict() != result.Passed {
			faults = append(faults, fmt.Sprintf("%s: want %s, got %s", check.Name(), check.Want(), check.Got()))
		}
	}
	return strings.Join(faults, "; ")
}

// tally is one expected count beside the count as it stands.
type tally struct {
	name      string
	want, got int
	ofPods    bool
}

func tallies(expect plan.Expect, pods world.Counts, states map[state.State]int) []tally {
	var all []tally
	add := func(name string, want *int, got int) {
		if want != nil {
			all = append(all, tally{name, *want, got, true})
		}
	}
	add("podsReady", expect.PodsReady, pods.Ready)
	add("podsCompleted", expect.PodsCompleted, pods.Completed)
	add("podsFailed", expect.PodsFailed, pods.Failed)
	// Only held pods count, because every new pod is Pending for a moment.
	add("podsPending", expect.PodsPending, pods.Blocked)
	if len(expect.States) > 0 {
		for _, s := range slices.Sorted(maps.Keys(expect.States)) {
			all = append(all, tally{name: "states." + string(s), want: expect.States[s], got: states[s]})
		}
	}
	return all
}

func allMatch(all []tally) bool {
	return !slices.ContainsFunc(all, func(t tally) bool { return t.got != t.want })
}

// countChecks judges the expected counts. A count of 0 among no pods at all shows
// nothing, unless the step says that there are to be no pods.
func countChecks(w *world.World, expect plan.Expect, group *world.Group, pods world.Counts) []result.Check {
	var checks []result.Check
	emptied := len(group.Workloads()) == 0
	if emptied {
		pods.Seen = max(pods.Seen, w.Ever().Seen) // they have all been seen to go
	}
	for _, t := range tallies(expect, pods, group.States) {
		f := finding{name: t.name, want: text.Number(t.want), got: text.Number(t.got), holds: t.got == t.want, saw: withStates(group)}
		if t.ofPods {
			f.saw = pods.Seen
		}
		switch {
		case f.saw > 0 || t.want > 0 || emptied && !t.ofPods:
		case !t.ofPods:
			f.noEvidence = "none of the objects has a state"
		case expect.PodsReady == nil:
			f.noEvidence = "there has been no pod; if that is meant, expect podsReady: 0 too"
		}
		checks = append(checks, f.check())
	}
	return checks
}

func withStates(group *world.Group) (n int) {
	for _, count := range group.States {
		n += count
	}
	return n
}

func positive(n *int) bool { return n != nil && *n > 0 }

// NotShown is what becomes of checks when all of a step's evidence is no good.
func NotShown(checks []result.Check, why string) (rest []result.Check) {
	for _, c := range checks {
		rest = append(rest, finding{kind: c.Kind(), name: c.Name(), want: c.Want(), saw: *c.Saw(), doubt: &Doubt{Why: why, Verdict: result.Error}}.check())
	}
	return rest
}

// Outcome is the error that some checks amount to, or nil if all have passed. One that
// has failed on good evidence comes before any that the environment has kept from being shown.
func Outcome(checks []result.Check) error {
	faults := Faults(checks)
	switch {
	case faults == "":
		return nil
	case slices.ContainsFunc(checks, func(c result.Check) bool { return c.Verdict() == result.Failed }):
		return outcome.Failf("%s", faults)
	}
	return errors.New(faults)
}

// NothingFound is the check of a wait that asked something of each object of a kind, and found none.
func NothingFound(kind string) result.Check {
	return finding{name: "objects", want: "some to ask", noEvidence: "there is no " + kind + " at all; to wait for that, leave out the state or condition"}.check()
}
