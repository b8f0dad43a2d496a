package check

import (
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestAPodIsTimedFromWhatCausedIt(t *testing.T) {
	rescale := func(s *testCluster) {
		s.see(s.write("Deployment", "web", "spec", `{"replicas":2}`))
	}
	for name, test := range map[string]struct {
		// history comes a minute after the apply, and a second before a new pod on the node.
		history     func(*testCluster)
		owner, node string
		want        time.Duration
	}{
		"somebody scales":            {rescale, "ReplicaSet", "a1", time.Second},
		"somebody deletes a pod":     {func(s *testCluster) { s.pod("web-0", "Gone", "a1") }, "ReplicaSet", "a1", time.Second},
		"nothing shows a cause":      {func(*testCluster) {}, "ReplicaSet", "a1", 0},
		"a daemon on a new node":     {func(s *testCluster) { s.node("d1") }, "DaemonSet", "d1", time.Second},
		"the workload was not whole": {func(s *testCluster) { s.All.Objects()[0].Accepted = true; rescale(s) }, "ReplicaSet", "a1", 61 * time.Second},
	} {
		s := newCluster()
		web := s.web("web", "a1")
		s.TakeSamples(s.All, world.Sampler{Requester: s.step})
		s.next(Criteria{})
		s.wait(time.Minute)
		test.history(s)
		s.wait(time.Second)
		web.Kind = test.owner
		s.pod("web-1", "Ready", test.node)
		// A step passes before it takes its samples.
		s.Accept(web, true, &world.Requester{})
		started := s.TakeSamples(s.All, world.Sampler{Requester: s.step, OnlyWaits: true}).Started
		if len(started) != 1 || (started[0].Ready-started[0].Requested).Round(time.Second) != test.want {
			t.Errorf("%s: want one sample of %s, got %+v", name, test.want, started)
		}
	}
}

func TestAHoldNeedsItsTarget(t *testing.T) {
	for name, test := range map[string]struct{ targeted, expected, broken bool }{
		"its target is gone":       {targeted: true, broken: true},
		"a step has expected that": {targeted: true, expected: true},
		"it is about the run":      {},
	} {
		s, group := newCluster(), &world.Group{}
		web := s.apply("Deployment", "web", `{"replicas":1}`, group)
		s.pod("web-0", "Ready", "a1")
		s.pod("web-0", "Gone", "a1")
		s.see(timeline.ObjectGone{UID: web.UID})
		web.Accepted = test.expected
		if !test.targeted {
			group = s.All
		}
		if h := NewHold(s.World, group, plan.Expect{}, time.Hour); (h.Broken != nil) != test.broken {
			t.Errorf("%s: broken is %v", name, h.Broken)
		}
	}
}

func TestABindingThatAStepEndsInIsSeenOut(t *testing.T) {
	wanted := []plan.Placement{{AllOrNothing: true}}
	for _, completes := range []bool{true, false} {
		s := newCluster()
		p := Placement{World: s.World, Group: s.All, Began: s.Now}
		s.apply("Job", "job", `{"parallelism":3}`)
		s.pod("job-0", "Ready", "a1")
		s.pod("job-1", "Ready", "a1")
		if p.Checks(wanted)[0].Verdict() != result.Passed || !p.Binding(wanted) {
			t.Fatalf("a binding that has just begun is not in doubt: %+v", p.Checks(wanted))
		}
		if completes {
			s.pod("job-2", "Ready", "a1")
		}
		s.wait(BindingMoment)
		if failed := p.Unbound(wanted); (len(failed) == 0) != completes || p.Binding(wanted) == completes {
			t.Errorf("the last pod is bound: %v; got %+v", completes, failed)
		}
	}
}

func TestAWaitIsNotFooledByPodsOnALostNode(t *testing.T) {
	for _, deleted := range []bool{true, false} {
		s := newCluster()
		web := s.web("web", "a1", "b1")
		s.next(Criteria{})
		s.Ask(web, world.Request{At: s.Now + 1, By: &world.Requester{Fault: true, NoWait: true, Over: true}})
		s.SetFaulted([]*world.Node{s.Nodes["a1"]}, true)
		if deleted {
			s.see(timeline.NodeGone{UID: "a1", Name: "a1"})
		}
		g := s.goal(Criteria{Insists: true})
		wantReached(t, g, false, "before the loss shows")
		d := g.Explain(alone)
		if says := d.Failure("").Error(); !strings.Contains(says, "1 on a lost node") || d.Final(time.Minute, Environment{}) || g.Progress().Done != 1 {
			t.Errorf("got %+v: %s", g.Progress(), says)
		}
		s.pod("web-0", "Gone", "a1")
		s.pod("web-2", "Ready", "c1")
		wantReached(t, g, true, "after the replacement")
	}
}

func TestAnUnmetConditionNamesThePodsThatAreStuck(t *testing.T) {
	s := newCluster()
	s.apply("Deployment", "web", `{"replicas":2}`)
	s.pod("web-0", "Ready", "a1")
	s.pod("web-1", "Refused", "")
	s.status("web", available(1, 2, 1))
	d := s.goal(Criteria{Condition: "self.count('status.readyReplicas') == 2"}).Explain(Environment{})
	if text := d.Failure("").Error(); !strings.Contains(text, "Insufficient cpu") || !strings.Contains(text, "without the condition") {
		t.Errorf("the diagnosis is %s", text)
	}
}

func TestAConditionThatAFailedJobLacksIsADeadEnd(t *testing.T) {
	s := newCluster()
	s.apply("Job", "task", `{}`)
	s.status("task", `{"conditions":[{"type":"Failed","status":"True","reason":"BackoffLimitExceeded"}]}`)
	alone := Environment{Environment: timeline.Environment{Alone: true}}
	d := s.goal(Criteria{Condition: "self.isTrue('Complete')"}).Explain(alone)
	if text := d.Failure("").Error(); !strings.Contains(text, "BackoffLimitExceeded") || !d.Final(5*time.Second, alone) {
		t.Errorf("final: %v, with the diagnosis %s", d.Final(5*time.Second, alone), text)
	}
}
