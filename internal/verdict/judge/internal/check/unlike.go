package check

import (
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bearing describes those of a copy's differences that bear on what has been asked of its workloads
// since a time, or is empty. inFault is for a step that is a fault, whether or not it hit anything.
func Bearing(w *world.World, differences []plan.Unlike, namespace string, since time.Duration, inFault bool) string {
	named := byName(w, namespace)
	var reasons []string
	for _, u := range differences {
		asked := func(object *world.Object) bool {
			if object == nil {
				return false
			}
			last := object.LastRequest()
			return last.By != nil && last.At > since && (last.By.Fault || !u.FaultsOnly)
		}
		concerned := slices.DeleteFunc(slices.Clone(u.Workloads), func(name string) bool { return !asked(named[name]) })
		switch {
		case len(concerned) > 0:
			reasons = append(reasons, u.Why+": "+text.Few(concerned))
		case len(u.Workloads) == 0 && (inFault || slices.ContainsFunc(w.All.Workloads(), asked)):
			reasons = append(reasons, u.Why)
		}
	}
	return strings.Join(reasons, "; ")
}

// Certain says that a failure has a cause which the source shares, wherever it would place the pods.
func Certain(failure *outcome.Failure, fault *result.Fault) bool {
	certain := func(reason string) bool {
		return !slices.Contains([]string{result.NoRoom, result.VolumeLost, result.PlacementRules}, reason)
	}
	return slices.ContainsFunc(failure.Causes, func(c result.Cause) bool { return c.Kind == neverCreated.label }) ||
		fault != nil && slices.ContainsFunc(fault.Workloads, func(r result.Recovery) bool { return slices.ContainsFunc(r.Reasons, certain) })
}

// Unlike is what becomes of a step's checks when the copy that it ran on may have decided them.
func Unlike(checks []result.Check, why string) (rest []result.Check) {
	doubt := &Doubt{Why: why, Verdict: result.Failed}
	for _, c := range checks {
		rest = append(rest, finding{kind: c.Kind(), name: c.Name(), want: c.Want(), saw: *c.Saw(), doubt: doubt}.check())
	}
	return append(rest, finding{name: result.MatchCheck, want: "the answer that the source would give", doubt: doubt}.check())
}
