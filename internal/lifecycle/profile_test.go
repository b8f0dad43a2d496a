package lifecycle

import (
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestTheDefaultIsTheFastestProfileThatCanAnswer(t *testing.T) {
	limiting := func(metric string) *scenario.Plan {
		return &scenario.Plan{Steps: []plan.Step{{Name: "a", Limits: []plan.Limit{{Metric: metric}}}}}
	}
	flagged := func(component string) *scenario.Plan {
		return &scenario.Plan{Cluster: scenario.Cluster{Flags: map[string]map[string]string{component: {"v": "5"}}}}
	}
	plain := &scenario.Plan{}
	for name, c := range map[string]struct {
		given, baseline string
		plans           []*scenario.Plan
		want, why       string
	}{
		"nothing special":          {plans: []*scenario.Plan{plain}, want: "turbo"},
		"a component's CPU":        {plans: []*scenario.Plan{limiting("cpu.etcd")}, want: "fast", why: "step a limits cpu.etcd"},
		"the whole's memory":       {plans: []*scenario.Plan{limiting("memory.kube-control-plane")}, want: "turbo"},
		"an operator's memory":     {plans: []*scenario.Plan{limiting("memory.manager")}, want: "turbo"},
		"a shard of KWOK":          {plans: []*scenario.Plan{limiting("memory.kwok-1")}, want: "fast", why: "step a limits memory.kwok-1"},
		"the API server's logging": {plans: []*scenario.Plan{flagged(controlplane.APIServer)}, want: "turbo"},
		"the other side's flag":    {plans: []*scenario.Plan{plain, flagged(controlplane.Scheduler)}, want: "fast", why: "the flag v of kube-scheduler acts on a whole process"},
		"a baseline of fast":       {plans: []*scenario.Plan{plain}, baseline: "fast", want: "fast", why: "the baseline has it"},
		"a baseline of turbo":      {plans: []*scenario.Plan{plain}, baseline: "turbo", want: "turbo"},
		"the user's choice":        {given: "stock", plans: []*scenario.Plan{limiting("cpu.etcd")}, baseline: "fast", want: "stock"},
	} {
		var baseline []result.Stored
		if c.baseline != "" {
			baseline = []result.Stored{{Result: &result.Result{Environment: result.Environment{Profile: c.baseline}}}}
		}
		if got, why := (Target{Profile: c.given}).ForComparison(c.plans, baseline).profileFor(c.plans[0]); got != c.want || why != c.why {
			t.Errorf("%s: %s because %q, want %s because %q", name, got, why, c.want, c.why)
		}
	}
}
