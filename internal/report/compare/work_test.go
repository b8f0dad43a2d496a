package compare

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestDifferentWork(t *testing.T) {
	type steps = []result.Step
	started := func(name, verb string, pods, samples int) result.Step {
		return result.Step{Name: name, Verb: verb, Objects: 1, Seconds: 1, Pods: result.Pods{Ready: pods},
			Latency: result.Latency{PodReady: &result.Distribution{Count: samples, P50: 1, P99: 1}}}
	}
	drained := func(victims, pods int) steps {
		drain := started("both/drain", "drain", 40, pods)
		drain.Fault = &result.Fault{Victims: victims, Pods: &pods}
		return steps{started("both", "parallel", 40, pods), drain, started("after", "wait", 40, pods)}
	}
	repeated := func(count int, each float64, times int) steps {
		all := steps{started("cycle", "repeat", 4, 4*count)}
		all[0].Seconds, all[0].Times = float64(count)*each, times
		for i := range count {
			all = append(all, started(fmt.Sprintf("cycle/%d/up", i), "apply", 4, 4))
			all[i+1].Start = float64(i) * each
		}
		return all
	}
	notAwaited := func(says bool, ready, total int) steps {
		apply := started("web", "apply", ready, ready)
		apply.NoWait = says
		if !says {
			apply.Pods.Pending = 1
		}
		return steps{apply, started("all", "wait", total, total-ready)}
	}
	web := func(pods, samples int) steps { return steps{started("web", "apply", pods, samples)} }
	preempted := web(40, 50)
	preempted[0].Workloads = &result.Workloads{WorkloadStats: result.WorkloadStats{Preemptions: 10}}
	other := func(step result.Step) steps { step.Name, step.Seconds = "other", 1; return steps{step} }
	// The probe counts all the run's pods, of which some have completed by then.
	probed := func(prefix, verb string, jobs, done int) steps {
		apply, probe := started(prefix+"jobs", "apply", 0, jobs), started(prefix+"probe", verb, jobs-done, done+1)
		apply.Pods.Completed, probe.Pods.Completed = jobs, done
		return steps{{Name: "both", Verb: "parallel", Seconds: 1}, apply, probe}
	}
	for name, test := range map[string]struct {
		runs       int
		base, head steps
		refusal    string
	}{
		"another branch's pods":    {5, probed("both/", "exec", 8, 8), probed("both/", "exec", 8, 0), ""},
		"waiting beside it":        {5, probed("both/", "wait", 8, 8), probed("both/", "wait", 8, 2), ""},
		"an earlier step's Jobs":   {5, probed("", "hold", 8, 8), probed("", "hold", 8, 0), ""},
		"a branch's own pods":      {5, probed("both/", "exec", 8, 0), probed("both/", "exec", 4, 0), "both/jobs did different work"},
		"fewer pods held":          {5, other(started("", "hold", 40, 1)), other(started("", "hold", 4, 1)), "40 pods"},
		"fewer pods":               {1, web(40, 40), web(4, 4), "40 pods in base, 4 in head"},
		"more pods":                {1, web(4, 4), web(40, 40), "4 pods in base, 40 in head"},
		"fewer samples":            {1, web(40, 40), web(40, 4), "40 latency samples"},
		"one pod fewer, once":      {1, web(40, 40), web(39, 39), ""},
		"one pod fewer, each time": {5, web(40, 40), web(39, 39), "40 pods"},
		"pods started again":       {1, web(40, 40), preempted, ""},
		"fewer completed":          {1, other(result.Step{Verb: "wait", Pods: result.Pods{Completed: 9}}), other(result.Step{Verb: "wait", Pods: result.Pods{Completed: 3}}), "9 completed pods"},
		"fewer objects scaled":     {1, other(result.Step{Verb: "scale", Objects: 9}), other(result.Step{Verb: "scale", Objects: 3}), "9 objects"},
		"fewer victims":            {1, drained(2, 10), drained(1, 10), "2 victims"},
		"other pods hit":           {5, drained(2, 10), drained(2, 3), ""},
		"fewer iterations":         {1, repeated(3, 1, 3), repeated(2, 1.1, 2), "3 iterations in base, 2 iterations in head"},
		"fewer in an older result": {1, repeated(10, 1, 0), repeated(5, 1, 0), "10 iterations"},
		"as many as fit":           {5, repeated(10, 1, 0), repeated(20, 0.5, 0), ""},
		"not awaited":              {1, notAwaited(true, 3, 40), notAwaited(true, 20, 40), ""},
		"not awaited, older":       {1, notAwaited(false, 3, 40), notAwaited(false, 20, 40), ""},
		"not awaited, and fewer":   {1, notAwaited(true, 3, 40), notAwaited(true, 3, 4), "step all did different work"},
	} {
		t.Run(name, func(t *testing.T) {
			having := func(folder string, list steps) []result.Stored {
				for i := range list {
					list[i].Verdict = result.Passed
				}
				return side(folder, test.runs, func(_ int, r *result.Result) { r.Steps = list })
			}
			c := Compare(having("base", test.base), having("head", test.head), Options{})
			if (c.Outcome == Incomparable) != (test.refusal != "") || !strings.Contains(strings.Join(c.Reasons, "\n"), test.refusal) {
				t.Errorf("got %s: %q, want the refusal %q", c.Outcome, c.Reasons, test.refusal)
			}
		})
	}
}
