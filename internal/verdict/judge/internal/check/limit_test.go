package check

import (
	"fmt"
	"testing"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestLimits(t *testing.T) {
	step := &result.Step{Seconds: 2, PodsPerSecond: 50}
	for _, test := range []struct {
		limit plan.Limit
		want  result.Verdict
	}{
		{plan.Limit{Metric: "duration", Value: 2}, result.Passed},
		{plan.Limit{Metric: "duration", Value: 2, Strict: true}, result.Failed},
		{plan.Limit{Metric: "duration", Value: 1.9}, result.Failed},
		{plan.Limit{Metric: "podsPerSecond", Value: 49, Lower: true}, result.Passed},
		{plan.Limit{Metric: "podsPerSecond", Value: 51, Lower: true}, result.Failed},
		{plan.Limit{Metric: "podReady.p99", Value: 1e9}, result.Failed},
		{plan.Limit{Metric: "api.operator.writes", Value: 1e9}, result.Failed},
	} {
		if got := Limits(step, []plan.Limit{test.limit}, nil)[0]; got.Verdict() != test.want {
			t.Errorf("%+v gave %+v", test.limit, got)
		}
	}
}

func TestAProcessThatWasDownPassesNoLimit(t *testing.T) {
	step := &result.Step{
		Components: []result.Usage{{Name: "down", Down: true}, {Name: "up", PeakMemoryBytes: 1}},
		API:        []result.ClientCost{{Client: "down"}, {Client: "up"}},
	}
	for _, name := range []string{"cpu.%s", "memory.%s", "api.%s.writes"} {
		got := Limits(step, []plan.Limit{{Metric: fmt.Sprintf(name, "down"), Value: 1}, {Metric: fmt.Sprintf(name, "up"), Value: 1}}, nil)
		if got[0].Verdict() != result.Failed || got[0].Got() != "no evidence: process down was down throughout the step" || got[1].Verdict() != result.Passed {
			t.Errorf("%s gave %+v", name, got)
		}
	}
}

func TestSoak(t *testing.T) {
	for want, change := range map[string]func(i int, c *result.Cycle){
		"[]": func(i int, c *result.Cycle) { // a slow warm-up, and one odd late cycle
			if i == 0 || i == 8 {
				c.Seconds, c.Objects, c.MemoryBytes["operator"] = 100, 500, 1<<30
			}
		},
		"[soak.slowdown]":              func(i int, c *result.Cycle) { c.Seconds += float64(i) },
		"[soak.memoryGrowth.operator]": func(i int, c *result.Cycle) { c.MemoryBytes["operator"] += uint64(i) * 10 << 20 },
		"[soak.leakedObjects]":         func(i int, c *result.Cycle) { c.Objects += i },
	} {
		cycles := make([]result.Cycle, 10)
		for i := range cycles {
			cycles[i] = result.Cycle{Seconds: 2, Objects: 50, MemoryBytes: map[string]uint64{"operator": 50 << 20}}
			change(i, &cycles[i])
		}
		failed := []string{}
		for _, check := range Soak(plan.Soak{MaxSlowdown: 50, MaxMemoryGrowth: 25}, cycles, []string{"operator"}) {
			if check.Verdict() != result.Passed {
				failed = append(failed, check.Name())
			}
		}
		if fmt.Sprint(failed) != want {
			t.Errorf("failed %v, want %s", failed, want)
		}
	}
	if checks := Soak(plan.Soak{}, make([]result.Cycle, 3), nil); checks[0].Verdict() != result.Failed {
		t.Errorf("three cycles gave %+v", checks)
	}
}
