package check

import (
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestWhatHasFallenShortIsAccountedFor(t *testing.T) {
	preempted := func(s *testCluster) {
		s.pod("web-0", "Gone", "a1")
		s.pod("web-2", "Refused", "")
	}
	starting := func(s *testCluster) {
		s.pod("web-0", "Gone", "a1")
		s.pod("web-2", "Pending", "a1")
	}
	for name, test := range map[string]struct {
		then            func(*testCluster)
		runEnds, fallen bool
	}{
		"nothing happens":               {then: func(*testCluster) {}, runEnds: true},
		"a pod finds no room again":     {then: preempted, fallen: true},
		"a pod is starting again":       {then: starting},
		"one is, when the run ends":     {then: starting, runEnds: true, fallen: true},
		"a node is lost":                {then: func(s *testCluster) { s.SetFaulted([]*world.Node{s.Nodes["a1"]}, true) }, fallen: true},
		"somebody else deletes it":      {then: func(s *testCluster) { s.see(timeline.ObjectGone{UID: "web"}) }, fallen: true},
		"a command deletes a pod of it": {then: func(s *testCluster) { s.Commands++; preempted(s) }},
		"a step expects pods to pend": {then: func(s *testCluster) {
			preempted(s)
			s.next(Criteria{CountsOnly: true, Expect: plan.Expect{PodsPending: new(1)}})
		}},
		"a step expects that none fails": {then: func(s *testCluster) {
			preempted(s)
			s.next(Criteria{CountsOnly: true, Expect: plan.Expect{PodsFailed: new(0)}})
		}, fallen: true},
		"a step with wait: false hits it": {then: func(s *testCluster) {
			s.Ask(s.Object("web"), world.Request{At: s.Now, By: &world.Requester{Fault: true, NoWait: true}})
			preempted(s)
		}},
		"its autoscaler's minimum is more": {fallen: true, then: func(s *testCluster) {
			s.apply("HorizontalPodAutoscaler", "scaler", `{"scaleTargetRef":{"kind":"Deployment","name":"web"},"minReplicas":4,"maxReplicas":9}`)
		}},
	} {
		s := newCluster()
		s.web("web", "a1", "b1")
		s.next(Criteria{})
		if fallen := Account(s.World, false); len(fallen) > 0 {
			t.Fatalf("%v has fallen short at once", fallen)
		}
		test.then(s)
		if fallen := Account(s.World, test.runEnds); len(fallen) > 0 != test.fallen {
			t.Errorf("%s: %v has fallen short", name, fallen)
		}
	}
}

func TestAStatusFromBeforeAFaultIsNoEvidence(t *testing.T) {
	s := newCluster()
	web := s.web("web", "a1", "b1")
	s.next(Criteria{})
	s.Ask(web, world.Request{At: s.Now, By: &world.Requester{Fault: true, NoWait: true}})
	s.pod("web-0", "Gone", "a1")
	g := s.goal(Criteria{Condition: "self.status.readyReplicas == 2"})
	if reason := g.ReasonFor(web); reason != ConditionUnknown {
		t.Errorf("the old status gives %s", reason)
	}
	wantSays(t, NewHold(s.World, s.All, plan.Expect{State: state.Running}, time.Hour).Close(), "from before the fault")
	s.pod("web-2", "Ready", "a1")
	if reason := g.ReasonFor(web); reason != ConditionMet {
		t.Errorf("a status that is true again gives %s", reason)
	}
}
