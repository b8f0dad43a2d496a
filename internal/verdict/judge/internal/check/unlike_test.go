package check

import (
	"strings"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestACopyThatDiffersIsNotShown(t *testing.T) {
	for want, source := range map[string]plan.Source{
		"1": {PodCounts: plan.PodCounts{Running: 1}},
		"not shown: the copy differs from its source in podsRunning (1 against 2)": {PodCounts: plan.PodCounts{Running: 2}},
		"not shown: the copy has lost 1 pod of its source: /web-9":                 {NoTotals: true},
	} {
		s := newCluster()
		s.web("web", "a1")
		l, _ := NewLikeness(s.World, source, "", s.Now)
		if source.NoTotals {
			s.pod("web-9", "Ready", "b1")
			l.Restored = []*world.Pod{s.Pod("web-9")}
			s.pod("web-9", "Gone", "b1")
		}
		if check := l.Check(); check.Got() != want || (check.Verdict() == result.Passed) == strings.HasPrefix(want, "not shown") {
			t.Errorf("got %+v, want %s", check, want)
		}
	}
}

func TestADifferenceBearsOnlyOnWhatIsAsked(t *testing.T) {
	s := newCluster()
	scaled, hit := s.web("scaled", "a1"), s.web("hit", "b1")
	s.web("idle", "c1")
	differences := []plan.Unlike{
		{Why: "all"}, {Why: "some", Workloads: []string{"Deployment/scaled", "Deployment/idle", "Deployment/absent"}},
		{Why: "faults", Workloads: []string{"Deployment/scaled", "Deployment/hit"}, FaultsOnly: true},
	}
	matched := s.Now
	expect := func(inFault bool, want string) {
		t.Helper()
		if got := Bearing(s.World, differences, "", matched, inFault); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	s.wait(time.Second)
	expect(false, "")
	expect(true, "all")
	s.Ask(scaled, world.Request{At: s.Now, By: &world.Requester{}})
	expect(false, "all; some: Deployment/scaled")
	s.Ask(hit, world.Request{At: s.Now, By: &world.Requester{Fault: true}})
	expect(true, "all; some: Deployment/scaled; faults: Deployment/hit")
}

func TestSomeFailuresAreTheSourcesToo(t *testing.T) {
	because := func(reasons ...string) *result.Fault {
		return &result.Fault{Workloads: []result.Recovery{{Reasons: reasons}}}
	}
	noPlace, refusal := &outcome.Failure{Causes: []result.Cause{{Kind: unschedulable.label}}}, &outcome.Failure{Causes: []result.Cause{{Kind: neverCreated.label}}}
	if Certain(noPlace, nil) || Certain(noPlace, because(result.NoRoom)) || !Certain(noPlace, because(result.VolumeLost, result.HeldOnDeadNode)) || !Certain(refusal, nil) {
		t.Error("only a lack of a place may be the copy's own")
	}
}

func TestARefusalAfterAFaultIsFinal(t *testing.T) {
	for message, final := range map[string]bool{"maximum cpu usage per Container is 1": true, "exceeded quota": false} {
		s := newCluster()
		web := s.web("web", "a1")
		s.next(Criteria{})
		goal := s.goal(Recovery(s.All, plan.Expect{}, false))
		s.pod("web-0", "Gone", "a1")
		s.see(timeline.Refused{UID: web.UID, Message: message})
		if d := goal.Explain(alone); d.Final(time.Minute, alone) != final {
			t.Errorf("%s: final is %t", message, !final)
		}
	}
}
