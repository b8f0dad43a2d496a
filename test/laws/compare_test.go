//go:build laws

package laws

import (
	"fmt"
	"math"
	"path"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// ending is how one run went.
type ending struct {
	result.Result
	// refused is exit code 2.
	refused  bool
	output   string
	listings map[string]listing
}

// step finds a step by its own name, wherever it is nested.
func (e ending) step(name string) result.Step {
	for _, s := range e.Steps {
		if path.Base(s.Name) == name {
			return s
		}
	}
	return result.Step{Verdict: result.Skipped}
}

func (e ending) verdict() string {
	if e.refused {
		return "refused"
	}
	return string(e.Verdict)
}

// difference is a way in which a law is broken. Those of one fault tend to have the same kind.
type difference struct{ kind, detail string }

func differ(kind, format string, args ...any) *difference {
	return &difference{kind, fmt.Sprintf(format, args...)}
}

// compare returns the first difference between the endings of a sample and its variant, or nil.
func compare(s sample, v variant, a, b ending) *difference {
	w := foresee(s)
	if v.onlyFails {
		if a.Verdict == result.Failed && b.Verdict == result.Passed {
			return differ("verdict", "failed, and with less it passed")
		}
		return nil
	}
	if v.law == "Truth" {
		if d := untrue(s, w, a); d != nil {
			return d
		}
	}
	if a.verdict() != b.verdict() {
		return differ(a.verdict()+" and "+b.verdict(), "one side %s and the other %s", a.verdict(), b.verdict())
	}
	for _, step := range s.steps {
		if v.reshaped && step.name == v.at {
			continue
		}
		one, other, f := a.step(step.name), b.step(step.name), w.facts[step.name]
		if (one.Verdict == result.Skipped) != (other.Verdict == result.Skipped) {
			return differ("failing step", "only one side got to step %s", step.name)
		}
		if other.NoWait && !one.NoWait {
			other = b.step("later")
			other.Fault = nil
		}
		if one.Verdict != result.Passed || other.Verdict != result.Passed || one.NoWait {
			continue
		}
		sameScope := !v.recounted || f.scope != "" && step.name != v.at
		if x, y := f.steady(countsOf(one)), f.steady(countsOf(other)); x != y && sameScope {
			return differ("counts", "step %s (%s) counts %+v on one side and %+v on the other", step.name, step.verb.Name, x, y)
		}
		if x, y := faultOf(step, one), faultOf(step, other); x != y && x != "" && y != "" {
			return differ("fault", "step %s (%s) has %s on one side and %s on the other", step.name, step.verb.Name, x, y)
		}
	}
	if x, y := a.listings[lastProbe].usable, b.listings[lastProbe].usable; x != y && a.Verdict == result.Passed {
		return differ("nodes", "one side ends with %d usable nodes and the other with %d", x, y)
	}
	// What is untrue of the original is reported once, and not under every law.
	if untrue(s, w, a) != nil {
		return nil
	}
	return untrue(v.sample, w, b)
}

func countsOf(s result.Step) counts { return counts{s.Pods.Ready, s.Pods.Pending, s.Pods.Completed} }

// steady leaves out a count that may still be changing.
func (f fact) steady(c counts) counts {
	if f.preempts {
		c.Pending = 0
	}
	return c
}

// faultOf has those of a fault's figures that do not depend on where the pods were.
func faultOf(step step, s result.Step) string {
	switch {
	case s.Fault == nil:
		return ""
	case step.verb.hitsPods() && !step.has(plan.Gradual) && s.Fault.Availability != nil:
		return fmt.Sprintf("%d victims and %v%% available", s.Fault.Victims, math.Round(*s.Fault.Availability))
	}
	return fmt.Sprintf("%d victims", s.Fault.Victims)
}

// untrue holds the counts of each step before a probe against what the plain client listed.
func untrue(s sample, w *world, e ending) *difference {
	// A result goes on counting completed pods that have been removed.
	removes := s.anyStep(func(s step) bool { return s.has(plan.Removes) || s.verb.picksNodes() })
	steps := s.then(probe(lastProbe)).steps
	for i, look := range steps {
		listed, looked := e.listings[look.name]
		if !looked || e.step(look.name).Verdict != result.Passed {
			continue
		}
		if len(listed.lacking) > 0 && !s.expectsShortfall() {
			return differ("passed while short", "step %s passed while %s", steps[i-1].name, strings.Join(listed.lacking, " and "))
		}
		before, f := steps[i-1], fact{preempts: w.short() && w.anyWorkload(isUrgent)}
		scope := scopeOf(before)
		if s.anyStep(func(s step) bool { return s.name == scope && s.verb.patchesNodes() }) {
			scope = "" // a wait for nodes counts all pods
		}
		// The bystanding Job may finish at any moment.
		if s.aside && scope == "" {
			continue
		}
		got, want := f.steady(countsOf(e.step(before.name))), f.steady(listed.pods[scope])
		if removes {
			got.Completed, want.Completed = 0, 0
		}
		if got != want {
			return differ("untrue counts", "step %s (%s) counts %+v, and the plain client %+v", before.name, before.verb.Name, got, want)
		}
	}
	return nil
}
