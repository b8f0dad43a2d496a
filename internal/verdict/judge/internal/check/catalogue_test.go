package check

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/internal/sealed"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// proof is what every check needs: a way to pass, a way to fail, and a way to have nothing to go on.
type proof struct{ passes, fails, blind func() result.Check }

func named(name string, checks []result.Check) result.Check {
	if i := slices.IndexFunc(checks, func(c result.Check) bool { return c.Name() == name }); i >= 0 {
		return checks[i]
	}
	return result.NewCheck(sealed.Check{Got: "no check is named " + name, Saw: new(0)})
}

// judged plays a history and judges one of its checks at the end.
func judged(name string, criteria Criteria, history func(*testCluster)) func() result.Check {
	return func() result.Check {
		s := newCluster()
		history(s)
		return named(name, s.goal(criteria).Checks())
	}
}

func podsIn(lives ...string) func(*testCluster) {
	return func(s *testCluster) {
		s.apply("Widget", "w", "{}")
		for i, life := range lives {
			s.pod(fmt.Sprint("w-", i), life, "")
		}
	}
}

func countProof(name, life string, field func(*plan.Expect) **int) proof {
	expecting := func(n int) (criteria Criteria) {
		*field(&criteria.Expect) = &n
		return criteria
	}
	p := proof{judged(name, expecting(1), podsIn(life)), judged(name, expecting(1), podsIn(life, life)), judged(name, expecting(0), podsIn())}
	if name == "podsReady" { // for which 0 is itself the statement that there are no pods
		p.blind = judged(name, expecting(1), podsIn())
	}
	return p
}

func placed(want plan.Placement, nodes ...string) func() result.Check {
	return func() result.Check {
		s := newCluster()
		check := s.placement(false, want)
		s.apply("Widget", "w", "{}")
		for i, node := range nodes {
			s.pod(fmt.Sprint("w-", i), map[bool]string{true: "Refused", false: "Ready"}[node == ""], node)
		}
		return check()
	}
}

func soakProof(name string, worsen func(*result.Cycle, int)) proof {
	soak := func(cycle result.Cycle, worsens bool) func() result.Check {
		return func() result.Check {
			cycles := slices.Repeat([]result.Cycle{cycle}, 7)
			for i := range cycles {
				if worsens {
					worsen(&cycles[i], i)
				}
			}
			return named(name, Soak(plan.Soak{}, cycles, []string{"op"}))
		}
	}
	steady := result.Cycle{Seconds: 1, Objects: 5, MemoryBytes: map[string]uint64{"op": 1 << 20}}
	return proof{soak(steady, false), soak(steady, true), soak(result.Cycle{}, false)}
}

// proofs is keyed by the field of the plan that asks for the check.
func proofs() map[string]proof {
	up := func(s *testCluster) { s.web("web", "a1") }
	starting := func(s *testCluster) { s.apply("Deployment", "web", "{}") }
	gadget := func(s *testCluster) { s.apply("Gadget", "g", "{}") }
	running, noneFailed := Criteria{State: state.Running}, Criteria{Expect: plan.Expect{States: map[state.State]int{state.Initializing: 0}}}
	none := func(source string) Criteria { return Criteria{Condition: source, Count: new(0)} }
	gang, within, spread := plan.Placement{AllOrNothing: true}, plan.Placement{Within: "zone"}, plan.Placement{Spread: "zone", MaxSkew: 1}
	return map[string]proof{
		"PodsReady":     countProof("podsReady", "Ready", func(e *plan.Expect) **int { return &e.PodsReady }),
		"PodsCompleted": countProof("podsCompleted", "Succeeded", func(e *plan.Expect) **int { return &e.PodsCompleted }),
		"PodsFailed":    countProof("podsFailed", "Failed", func(e *plan.Expect) **int { return &e.PodsFailed }),
		"PodsPending":   countProof("podsPending", "Refused", func(e *plan.Expect) **int { return &e.PodsPending }),
		"State":         {judged("state", running, up), judged("state", running, starting), judged("state", running, gadget)},
		"States": {
			judged("states.Initializing", noneFailed, up), judged("states.Initializing", noneFailed, starting), judged("states.Initializing", noneFailed, gadget),
		},
		"Condition": {
			judged("objects", none("self.spec.replicas == 2"), up), judged("objects", none("self.spec.replicas == 1"), up),
			judged("objects", none("self.spec.Replicas == 1"), up),
		},
		"AllOrNothing": {placed(gang, "a1", "b1"), placed(gang, "a1", ""), placed(gang, "a1")},
		"Within":       {placed(within, "a1", "a2"), placed(within, "a1", "b1"), placed(within, "a1")},
		"Spread":       {placed(spread, "a1", "a2", "b1", "c1"), placed(spread, "a1", "a2", "b1", "b1"), placed(spread, "a1")},
		"MaxSlowdown":  soakProof("soak.slowdown", func(c *result.Cycle, i int) { c.Seconds += float64(i) }),
		"MaxMemoryGrowth": soakProof("soak.memoryGrowth.op", func(c *result.Cycle, i int) {
			c.MemoryBytes = map[string]uint64{"op": uint64(i+1) << 30}
		}),
		"MaxLeakedObjects": soakProof("soak.leakedObjects", func(c *result.Cycle, i int) { c.Objects += i }),
	}
}

// measuredStep has a value for every metric. A new metric fails the test below until it has one here.
func measuredStep() *result.Step {
	d := &result.Distribution{Count: 2, P50: 1, P90: 1, P99: 1, Max: 1}
	one, times := map[string]float64{"op": 1}, &result.Distribution{Count: 2, Mean: 1, P50: 1, P90: 1, P99: 1, Max: 1}
	stats := result.WorkloadStats{
		Count: 2, Wait: times, Completion: times, ControllerLatency: times, Preemptions: 1, Evictions: 1,
		Wasted: one, Share: one, QueueDepth: result.QueueDepth{Mean: 1, Max: 1},
	}
	bucketed := metric.Histogram{{Above: 1, AtMost: 2, Count: 2}}.Percentiles()
	return &result.Step{
		Groups: map[string]result.Latency{"op": {ObjectReady: d}}, APIObjects: 1, Pools: map[string]result.Pool{"op": {Utilization: one}},
		Histograms:   []result.Histogram{{Process: "op", Name: "op", Percentiles: *bucketed}},
		ControlPlane: result.ControlPlane{Writes: bucketed, Reads: bucketed, Lists: bucketed, Attempts: bucketed, Webhooks: map[string]*result.Percentiles{"op": bucketed}},

		Workloads:   &result.Workloads{WorkloadStats: stats, Groups: map[string]result.WorkloadStats{"op": stats}},
		Utilization: one, IdleWhileWaiting: one,
		Seconds: 1, PodsPerSecond: 1, Latency: result.Latency{PodCreated: d, PodBound: d, PodStarted: d, PodReady: d, PodDeleted: d, ObjectReady: d},
		Fault:      &result.Fault{Pods: new(2), Detection: new(1.0), Recovery: new(1.0), Availability: new(1.0)},
		API:        []result.ClientCost{{Client: "op", Requests: 1, Writes: 1, Conflicts: 1, Errors: 1}},
		NodeUse:    result.NodeUse{PeakNodes: new(1), NodeHours: new(1.0)},
		Components: []result.Usage{{Name: "op", CPUSeconds: 1, PeakMemoryBytes: 1, MeanCores: new(1.0), PeakCores: new(1.0), MeanMemoryBytes: new(1.0)}},
		Scraped:    []result.Scraped{{Process: "op", Name: "op", Value: 1}},

		Controllers: []result.Controller{{Process: "op", Name: "op", Reconciles: new(1.0), Errors: new(1.0), Seconds: new(1.0), QueueDepth: new(1.0), Time: bucketed, QueueWait: bucketed}},
	}
}

func limitProof(entry *metric.Entry) proof {
	under := func(step *result.Step, bound float64) func() result.Check {
		return func() result.Check {
			return Limits(step, []plan.Limit{{Metric: entry.NameFor("op", "op"), Value: bound}}, nil)[0]
		}
	}
	// Every step has a duration, which says nothing only of a fault that hit nothing.
	blind := &result.Step{}
	if entry.Needs == 0 {
		blind.Fault = &result.Fault{Pods: new(0)}
	}
	return proof{under(measuredStep(), 1e9), under(measuredStep(), 1e-9), under(blind, 1e9)}
}

func TestEveryCheckCanFailAndNeedsEvidence(t *testing.T) {
	all := proofs()
	maps.Copy(all, objectProofs())
	// These only qualify other checks.
	qualifiers := []string{"Placement", "GroupBy", "BindWithin", "MaxSkew", "MayFallShort"}
	for _, asks := range []any{plan.Expect{}, plan.Placement{}, plan.Soak{}} {
		for field := range reflect.TypeOf(asks).Fields() {
			if _, proved := all[field.Name]; !proved && !slices.Contains(qualifiers, field.Name) {
				t.Errorf("%T.%s has no proof", asks, field.Name)
			}
		}
	}
	for _, entry := range metric.Catalogue() {
		all[entry.Name] = limitProof(entry)
	}
	for name, p := range all {
		if c := p.passes(); c.Verdict() != result.Passed || *c.Saw() == 0 {
			t.Errorf("%s does not pass, or not on something that it saw: %+v", name, c)
		}
		if c := p.fails(); c.Verdict() != result.Failed || *c.Saw() == 0 || strings.HasPrefix(c.Got(), "no evidence") {
			t.Errorf("%s does not fail on what it saw: %+v", name, c)
		}
		if c := p.blind(); c.Verdict() != result.Failed || *c.Saw() > 0 && !strings.HasPrefix(c.Got(), "no evidence") {
			t.Errorf("%s does not fail for want of evidence: %+v", name, c)
		}
	}
}
