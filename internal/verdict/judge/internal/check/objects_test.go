package check

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// heldFor holds a condition on all that a history applies.
func heldFor(condition string, history func(*testCluster)) func() result.Check {
	return func() result.Check {
		s := newCluster()
		history(s)
		held := Held{s.All, s.goal(Criteria{Condition: condition}).Step}
		return named("objects", NewHoldOf(s.World, s.All, plan.Expect{Condition: condition}, time.Hour, held).Close())
	}
}

func stableAfter(history func(*testCluster)) func() result.Check {
	return func() result.Check {
		s := &testCluster{World: world.New(world.Options{Owner: "me"})}
		stable := NewStableNodes(s.World, alone, time.Minute)
		s.wait(time.Hour)
		history(s)
		return stable.Check()
	}
}

// objectProofs are those of the checks that no field of the plan asks for by itself.
func objectProofs() map[string]proof {
	up, nothing := func(s *testCluster) { s.web("web", "a1") }, func(*testCluster) {}
	each := func(source string) Criteria { return Criteria{Condition: source} }
	const one, two = "self.spec.replicas == 1", "self.spec.replicas == 2"
	return map[string]proof{
		"expect.condition": {judged("objects", each(one), up), judged("objects", each(two), up), judged("objects", each(one), nothing)},
		"a held condition": {heldFor(one, up), heldFor(two, up), heldFor(one, nothing)},
		"nodesStableFor": {
			stableAfter(func(s *testCluster) { s.node("a1"); s.wait(time.Minute); s.node("a1") }),
			stableAfter(func(s *testCluster) {
				s.node("a1")
				s.wait(time.Minute)
				s.see(timeline.NodeGone{UID: "a1", Name: "a1"})
			}),
			stableAfter(nothing),
		},
	}
}

func TestAHeldConditionBreaksOnABriefLapse(t *testing.T) {
	s := newCluster()
	s.web("web", "a1")
	held := Held{s.All, s.goal(Criteria{Condition: "self.count('status.readyReplicas') == 1"}).Step}
	h := NewHoldOf(s.World, s.All, plan.Expect{}, time.Hour, held)
	s.pod("web-9", "Ready", "a1")
	if h.Broken != nil {
		t.Fatalf("a pod broke it: %v", h.Broken)
	}
	s.status("web", available(1, 1, 0))
	s.status("web", available(1, 1, 1))
	if h.Broken == nil || !strings.Contains(h.Broken.Error(), "1 Deployment without the condition") {
		t.Errorf("got %v", h.Broken)
	}
}

func TestAnObjectIsTimedFromItsRequestToAFreshStatus(t *testing.T) {
	const ready = `{"conditions":[{"type":"Ready","status":"True"}]`
	s := newCluster()
	take := func() (arrived, unfinished []metric.Arrival) {
		return s.TakeArrivals(s.All, world.ObjectSampler{Requester: s.step})
	}
	s.apply("Widget", "w", "{}")
	s.apply("ConfigMap", "settings", "{}")
	s.apply("Gadget", "statusless", "{}")
	s.wait(time.Second)
	if arrived, unfinished := take(); len(arrived) != 0 || len(unfinished) != 1 {
		t.Fatalf("before any status: %+v, %+v", arrived, unfinished)
	}
	s.status("w", ready+"}")
	s.next(Criteria{})

	s.apply("Widget", "w", `{"size":2}`)
	s.wait(2 * time.Second)
	s.status("w", ready+`,"size":2}`)
	s.wait(time.Hour)
	if arrived, _ := take(); len(arrived) != 1 || arrived[0].Ready-arrived[0].Requested != 2010*time.Millisecond {
		t.Errorf("after a change: %+v", arrived)
	}
	if arrived, _ := take(); len(arrived) != 0 {
		t.Errorf("a second time: %+v", arrived)
	}
}

func TestAnObjectThatArrivedBeforeAStepIsNotItsSample(t *testing.T) {
	s := newCluster()
	s.apply("Widget", "w", "{}")
	s.next(Criteria{CountsOnly: true})
	during := s.Now
	s.status("w", `{"conditions":[{"type":"Ready","status":"True"}]}`)
	s.wait(time.Second)
	for _, test := range []struct {
		began time.Duration
		want  int
	}{{s.Now, 0}, {during, 1}} {
		if arrived, _ := s.TakeArrivals(s.All, world.ObjectSampler{Requester: s.step, Began: test.began, Awaits: true}); len(arrived) != test.want {
			t.Errorf("a step that began at %s has %+v", test.began, arrived)
		}
	}
}

func TestAnObjectOnItsWayCountsWithItsTimeSoFar(t *testing.T) {
	samples := metric.Samples{Arrived: []metric.Arrival{{Subject: metric.Subject{Name: "quick"}, Ready: time.Second}}}
	spec := plan.Step{Limits: []plan.Limit{{Metric: "objectReady.max", Value: 5}}}
	unfinished := UnfinishedObjects(samples, []metric.Arrival{{Ready: time.Minute}}, spec)
	wantSays(t, Limits(&result.Step{Latency: samples.Latency()}, spec.Limits, nil, unfinished), "1 object still not at the goal")
}

func TestALimitInsideABucketIsNotShown(t *testing.T) {
	closed, open := metric.Histogram{{Above: 1, AtMost: 10, Count: 5}}.Percentiles(), &result.Percentiles{Count: 1, P50: result.Estimate{Value: 10, Above: 10}}
	doubled := metric.Histogram{{Above: 0.001 * 512, AtMost: math.Nextafter(1.024, 2), Count: 5}}.Percentiles()
	for _, test := range []struct {
		of    *result.Percentiles
		bound plan.Limit
		want  string
	}{
		{closed, plan.Limit{Value: 10}, "passed 5.50s"}, {closed, plan.Limit{Value: 1, Lower: true, Strict: true}, "passed"},
		{closed, plan.Limit{Value: 1}, "failed 5.50s"}, {closed, plan.Limit{Value: 10, Lower: true}, "failed 5.50s"},
		{closed, plan.Limit{Value: 6}, "failed not shown: it is between 1.00s and 10.00s"}, {closed, plan.Limit{Value: 2, Lower: true}, "failed not shown"},
		// The bound that the message names can be used as it stands.
		{doubled, plan.Limit{Value: 1}, "failed not shown: it is between 512ms and 1.024s"}, {doubled, plan.Limit{Value: (1024 * time.Millisecond).Seconds()}, "passed"},
		{open, plan.Limit{Value: 60}, "failed not shown: it is above 10.00s"}, {open, plan.Limit{Value: 10}, "failed over 10.00s"},
	} {
		test.bound.Metric = "scheduler.attempt.p50"
		c := Limits(&result.Step{ControlPlane: result.ControlPlane{Attempts: test.of}}, []plan.Limit{test.bound}, nil)[0]
		if got := string(c.Verdict()) + " " + c.Got(); !strings.HasPrefix(got, test.want) {
			t.Errorf("%s: got %q, want %q", c.Want(), got, test.want)
		}
	}
}
