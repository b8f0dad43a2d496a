package check

import (
	"testing"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestALimitThatADoubtMayHaveDecidedIsNotShown(t *testing.T) {
	wait := &result.Distribution{Count: 1, Max: 100}
	step := &result.Step{
		Fault: &result.Fault{Availability: new(90.0)}, Seconds: 10, API: []result.ClientCost{{Client: "op"}}, Components: []result.Usage{{Name: "op", PeakMemoryBytes: 1}},
		Workloads:   &result.Workloads{TimeScale: 100, WorkloadStats: result.WorkloadStats{Count: 1, Wait: wait, ControllerLatency: &result.Distribution{Count: 1, Max: 40}}},
		Controllers: []result.Controller{{Process: "op", Name: "node", Time: &result.Percentiles{Count: 1, P99: result.Estimate{Value: 3, Above: 2, AtMost: new(4.0)}}}},
	}
	slowed, idle, scaled := Slowed("slow"), Idle("op", step.Components[0]), Scaled(step.Workloads)
	for name, test := range map[string]struct {
		doubt Doubt
		limit plan.Limit
		want  result.Verdict
	}{
		"a time that passes though slowed":      {slowed, plan.Limit{Metric: "duration", Value: 20}, result.Passed},
		"one that may have failed for it":       {slowed, plan.Limit{Metric: "duration", Value: 5}, result.Error},
		"a lower bound that it may have helped": {slowed, plan.Limit{Metric: "duration", Value: 5, Lower: true}, result.Error},
		"a count, which it leaves alone":        {slowed, plan.Limit{Metric: "api.op.writes", Value: 1, Lower: true}, result.Failed},
		"a pass at too low a rate":              {Eased("late"), plan.Limit{Metric: "duration", Value: 20}, result.Error},
		"a failure even at that rate":           {Eased("late"), plan.Limit{Metric: "duration", Value: 5}, result.Failed},
		"a time that a busy machine explains":   {Crowded("busy", 60), plan.Limit{Metric: "duration", Value: 5}, result.Error},
		"one that it cannot":                    {Crowded("busy", 60), plan.Limit{Metric: "duration", Value: 3}, result.Failed},
		"one that is met in spite of it":        {Crowded("busy", 60), plan.Limit{Metric: "duration", Value: 11}, result.Passed},
		"a time that a backlog explains":        {Backlogged("busy"), plan.Limit{Metric: "duration", Value: 0.1}, result.Error},
		"a reconcile that waited for it":        {slowed, plan.Limit{Metric: "controller.op.node.time.p99", Value: 1}, result.Error},
		"availability across a gap":             {Missed("gap"), plan.Limit{Metric: "availability", Value: 80, Lower: true}, result.Error},
		"too little even so":                    {Missed("gap"), plan.Limit{Metric: "availability", Value: 95, Lower: true}, result.Failed},
		"a wait that a late trace shortened":    {Lagged("late", 30), plan.Limit{Metric: "wait.max", Value: 120}, result.Error},
		"one that is short enough even so":      {Lagged("late", 30), plan.Limit{Metric: "wait.max", Value: 140}, result.Passed},
		"the writes of an idle process":         {idle, plan.Limit{Metric: "api.op.writes", Value: 5}, result.Failed},
		"its memory":                            {idle, plan.Limit{Metric: "memory.op", Value: 5}, result.Failed},
		"the memory of one that only serves":    {Idle("op", result.Usage{CPUSeconds: 1}), plan.Limit{Metric: "memory.op", Value: 5}, result.Passed},
		"a wait that the time scale decides":    {scaled, plan.Limit{Metric: "wait.max", Value: 80}, result.Error},
		"one that is too long at any scale":     {scaled, plan.Limit{Metric: "wait.max", Value: 50}, result.Failed},
		"one that is short enough at this one":  {scaled, plan.Limit{Metric: "wait.max", Value: 120}, result.Passed},
	} {
		checks := Limits(step, []plan.Limit{test.limit}, []Doubt{test.doubt})
		if checks[0].Verdict() != test.want || outcome.VerdictOf(Outcome(checks)) != test.want {
			t.Errorf("%s: %v", name, Outcome(checks))
		}
	}
}
