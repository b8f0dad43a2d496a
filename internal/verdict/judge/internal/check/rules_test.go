package check

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func wantReached(t *testing.T, g *Goal, want bool, when string) {
	t.Helper()
	if g.Reached() != want {
		d := g.Explain(Environment{})
		t.Errorf("%s: reached is %v\n%v", when, !want, d.Failure(""))
	}
}

func wantSays(t *testing.T, got any, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(fmt.Sprintf("%+v", got), text) {
			t.Errorf("no %q in:\n%+v", text, got)
		}
	}
}

func diagnose(w Wait) error {
	d := w.Explain(alone)
	return d.Failure("")
}

const ready = `{"conditions":[{"type":"Ready","status":"True"}]}`

func TestAStatusFromBeforeTheChangeIsNoEvidence(t *testing.T) {
	scaled := func(expect plan.Expect) (*testCluster, *Goal) {
		s := newCluster()
		s.apply("Widget", "w", `{"size":0}`)
		s.status("w", ready)
		s.apply("Widget", "w", `{"size":1}`)
		g := s.goal(Criteria{Expect: expect})
		wantReached(t, g, false, "with the old status")
		return s, g
	}
	s, g := scaled(plan.Expect{})
	wantSays(t, diagnose(g), "Widget not followed up", "from before the change")
	s.pod("w-0", "Ready", "a1")
	wantReached(t, g, false, "with a pod that may be the first of many")
	s.status("w", `{"size":1,"conditions":[{"type":"Ready","status":"True"}]}`)
	wantReached(t, g, true, "with a new status")

	s, g = scaled(plan.Expect{PodsReady: new(1)})
	s.pod("w-0", "Ready", "a1")
	wantReached(t, g, true, "with the expected pods")
}

func TestPendingMeansHeld(t *testing.T) {
	one := Criteria{Expect: plan.Expect{PodsPending: new(1)}}
	for life, at := range map[string]time.Duration{"Refused": 0, "Claiming": 6 * time.Second, "Pending": world.Never} {
		s := newCluster()
		s.apply("Deployment", "web", "{}")
		s.pod("web-0", life, "")
		g := s.goal(one)
		wantReached(t, g, at == 0, life+" at first")
		s.wait(6 * time.Second)
		wantReached(t, g, at != world.Never, life+" later")
	}

	s := newCluster()
	s.apply("Deployment", "web", "{}")
	s.pod("web-0", "Refused", "")
	s.node("d1")
	g := s.goal(one)
	wantReached(t, g, false, "before the scheduler has tried the new node")
	s.wait(world.SchedulerBackoff)
	wantReached(t, g, true, "when it has had the time to")
}

func TestCountsAreNotJudgedBeforeTheControllersHaveActed(t *testing.T) {
	s := newCluster()
	s.web("web", "a1")
	s.see(s.write("Deployment", "web", "spec", `{"replicas":2}`))
	g := s.goal(Criteria{CountsOnly: true, Expect: plan.Expect{PodsReady: new(1)}})
	wantReached(t, g, false, "after somebody's scale-up")
	s.status("web", available(2, 2, 1))
	wantReached(t, g, false, "before its pod exists")
	s.pod("web-1", "Pending", "")
	wantReached(t, g, false, "before it has been tried")
	s.pod("web-1", "Refused", "")
	wantReached(t, g, true, "when it does not fit")
}

func TestACollectedPodHasNotFailed(t *testing.T) {
	s := newCluster()
	s.web("web", "a1")
	s.pod("web-0", "Collected", "a1")
	s.pod("web-0", "Gone", "a1")
	if pods := s.All.Pods; pods.Failed != 0 || pods.Exist != 0 {
		t.Errorf("got %+v", pods)
	}
}

func TestThePastIsSettled(t *testing.T) {
	for name, past := range map[string]func(*testCluster){
		"a Job that was expected to fail": func(s *testCluster) {
			s.apply("Job", "job", "{}")
			s.pod("job-0", "Failed", "b1")
			s.status("job", `{"conditions":[{"type":"Failed","status":"True"}]}`)
			s.next(Criteria{Expect: plan.Expect{PodsFailed: new(1)}})
		},
		"a Job that was expected to go on running": func(s *testCluster) {
			s.apply("Job", "job", "{}")
			s.pod("job-0", "Ready", "b1")
			s.status("job", `{"active":1,"ready":1}`)
			s.next(Criteria{State: state.Running})
		},
		"a pod that was expected not to fit": func(s *testCluster) {
			s.apply("Deployment", "big", "{}")
			s.pod("big-0", "Refused", "")
			s.next(Criteria{Expect: plan.Expect{PodsPending: new(1)}})
		},
		"a delete that did not wait": func(s *testCluster) {
			s.RequestDelete(s.web("old", "b1"), world.Request{At: s.Now, By: &world.Requester{NoWait: true}})
			s.see(timeline.ObjectGone{UID: "old"})
		},
	} {
		s := newCluster()
		past(s)
		s.web("web", "a1")
		g := s.goal(Recovery(s.All, plan.Expect{}, false))
		s.pod("web-0", "Gone", "a1")
		wantReached(t, g, false, name+", during the fault")
		s.pod("web-1", "Ready", "a2")
		wantReached(t, g, true, name+", after it")
	}
}

func TestAPatchDoesNotReopenAnExpectedFailure(t *testing.T) {
	s := newCluster()
	s.apply("Job", "job", "{}")
	s.status("job", `{"conditions":[{"type":"Failed","status":"True"}]}`)
	s.next(Criteria{Expect: plan.Expect{States: map[state.State]int{state.Failed: 1}}})
	s.apply("Job", "job", `{"ttlSecondsAfterFinished":60}`)
	wantReached(t, s.goal(Criteria{Requested: true}), true, "after a patch")
	wantReached(t, s.goal(Criteria{Insists: true}), false, "for a wait")
}

func TestAWaitForAKindOutlastsOneOfItsObjects(t *testing.T) {
	s := newCluster()
	group := s.NewQuery(1)
	s.Apply(timeline.Entry{At: s.Now, Step: 1}, timeline.ObjectSeen{Object: read(s.write("Widget", "w", "status", "{}"))})
	g := s.goal(Criteria{Group: group, Count: new(1)})
	s.see(timeline.ObjectGone{UID: "w"})
	if g.Hopeless() {
		t.Error("its successor is not waited for")
	}
}

func TestAHealMustUndoTheOutageThatWasExpected(t *testing.T) {
	s := newCluster()
	s.web("web", "a1")
	s.next(Criteria{})
	down := []*world.Node{s.Nodes["a1"]}
	s.SetFaulted(down, true)
	s.pod("web-0", "Gone", "a1")
	s.pod("web-1", "Refused", "")
	s.next(Criteria{Expect: plan.Expect{PodsPending: new(1)}})
	g := s.goal(Recovery(s.All, plan.Expect{}, true))
	s.SetFaulted(down, false)
	wantReached(t, g, false, "with the pod still waiting")
	s.pod("web-1", "Ready", "a1")
	wantReached(t, g, true, "with it back")
}

func TestOnlyAnExpectedOutageEndsTheWaitForRecovery(t *testing.T) {
	for _, test := range []struct {
		expect plan.Expect
		outage bool
	}{
		{plan.Expect{}, false},
		{plan.Expect{PodsFailed: new(0)}, false},
		{plan.Expect{PodsReady: new(2)}, false},
		{plan.Expect{States: map[state.State]int{state.Running: 1}}, false},
		{plan.Expect{PodsReady: new(1)}, true},
		{plan.Expect{PodsPending: new(1)}, true},
		{plan.Expect{States: map[state.State]int{state.Degraded: 1}}, true},
	} {
		s := newCluster()
		s.web("web", "a1", "b1")
		if got := Recovery(s.All, test.expect, false).CountsOnly; got != test.outage {
			t.Errorf("%+v: taken for an outage is %v", test.expect, got)
		}
	}
}

func TestOneWorkloadsGainIsNotAnothers(t *testing.T) {
	s := newCluster()
	s.web("web", "a1", "a2")
	s.apply("Job", "job", "{}")
	s.pod("job-0", "Ready", "b1")
	s.pod("job-1", "Ready", "b1")
	a := NewAvailability(s.World, s.All)
	job := func(object *world.Object) bool { return object.Kind == "Job" }
	for i := range 10 {
		s.pod(fmt.Sprint("job-", i), "Succeeded", "b1")
		s.pod(fmt.Sprint("job-", i+2), "Ready", "b1")
	}
	s.pod("web-0", "Running", "a1")
	s.pod("web-1", "Running", "a2")
	s.pod("job-10", "Gone", "b1") // nor do its own earlier completions make up for this
	if all, own := *a.Close(everything), *a.Close(job); all != 0 || own != 50 {
		t.Errorf("availability is %v%%, and the Job's own %v%%; want 0%% and 50%%", all, own)
	}
	if NewAvailability(s.World, &world.Group{}).Close(everything) != nil {
		t.Error("no pods have an availability")
	}
}

func TestVictimsAreDownAtOneMoment(t *testing.T) {
	s := newCluster()
	s.web("web", "a1", "a1", "a2", "b1")
	var victims []*world.Pod
	s.All.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.Node != "b1" {
			victims = append(victims, pod)
		}
	})
	a := NewAvailability(s.World, s.All)
	for _, pod := range victims {
		s.pod(pod.Name, "Running", pod.Node)
		s.pod(pod.Name, "Ready", pod.Node)
	}
	seen := *a.Close(everything)
	a.HitAtOnce(victims)
	if got := *a.Close(everything); seen != 75 || got != 25 {
		t.Errorf("availability is %v%% in turn and %v%% at once, want 75%% and 25%%", seen, got)
	}
}

func TestAHoldIgnoresOnlyWhatWasDeletedBeforeIt(t *testing.T) {
	for _, before := range []bool{true, false} {
		s := newCluster()
		s.web("web", "a1")
		old, deletion := s.web("old", "b1"), world.Request{At: s.Now, By: &world.Requester{NoWait: true}}
		if before {
			s.RequestDelete(old, deletion)
		}
		h := NewHold(s.World, s.All, plan.Expect{}, time.Hour)
		s.RequestDelete(old, deletion)
		s.pod("old-0", "Gone", "b1")
		if broken := h.Broken != nil; broken == before {
			t.Errorf("deleted before the hold: %v; broken: %v", before, h.Broken)
		}
	}
}

func TestGangs(t *testing.T) {
	type move struct{ pod, life, node string }
	both := []move{{"0", "Pending", ""}, {"1", "Pending", ""}, {"0", "Ready", "a1"}}
	pause := move{}
	for name, test := range map[string]struct {
		moves []move
		fault string
	}{
		"binding takes a moment":   {append(both, move{"1", "Ready", "a1"}), ""},
		"neither is bound":         {[]move{{"0", "Refused", ""}, {"1", "Refused", ""}}, ""},
		"rolled back in time":      {append(both, move{"0", "Gone", "a1"}, pause), ""},
		"one after the other":      {append(both, move{"0", "Succeeded", "a1"}, move{"1", "Ready", "a1"}), "1 of 2 bound when job-0 ended"},
		"never even created along": {[]move{{"0", "Ready", "a1"}, {"0", "Succeeded", "a1"}, {"1", "Ready", "a1"}}, "1 of 2 bound when job-0 ended"},
		"too slowly":               {append(both, pause, move{"1", "Ready", "a1"}), "1 of 2 bound for over 5s"},
		"half, for good":           {append(both, move{"1", "Refused", ""}), "has 1 of 2 bound"},
		"a narrower second wave": {append(both, move{"1", "Ready", "a1"}, move{"0", "Succeeded", "a1"}, move{"2", "Pending", ""},
			move{"1", "Succeeded", "a1"}, move{"2", "Ready", "a1"}, move{"2", "Succeeded", "a1"}), ""},
	} {
		s := newCluster()
		check := s.placement(false, plan.Placement{AllOrNothing: true, BindWithin: 5 * time.Second})
		s.apply("Job", "job", `{"parallelism":2}`)
		for _, m := range test.moves {
			if m == pause {
				s.wait(6 * time.Second)
			} else {
				s.pod("job-"+m.pod, m.life, m.node)
			}
		}
		if c := check(); (c.Verdict() == result.Passed) != (test.fault == "") || !strings.Contains(c.Got(), test.fault) {
			t.Errorf("%s: %+v", name, c)
		}
	}
}

func TestPlacementCoversTheWholeTime(t *testing.T) {
	within, spread := plan.Placement{Within: "zone"}, plan.Placement{Spread: "zone", MaxSkew: 1}
	s := newCluster()
	s.apply("Job", "job", "{}")
	for i, node := range []string{"a1", "b1"} {
		s.pod(fmt.Sprint("job-", i), "Succeeded", node)
		s.pod(fmt.Sprint("job-", i), "Gone", node)
	}
	s.see(timeline.NodeGone{UID: "b1", Name: "b1"})
	s.next(Criteria{})
	wantSays(t, s.placement(false, within)(), "spans 2", "failed")

	for throughout, verdict := range map[bool]string{true: "failed", false: "passed"} {
		s := newCluster()
		s.web("web", "a1", "a2", "b1")
		check := s.placement(throughout, spread)
		s.pod("web-0", "Deleting", "a1")
		wantSays(t, check(), verdict)
	}

	s = newCluster()
	s.web("web", "a1", "a2")
	s.wait(time.Second)
	moved := s.placement(false, within)
	for i, old := range []string{"a1", "a2"} {
		s.pod(fmt.Sprint("web-new", i), "Ready", "b1")
		s.pod(fmt.Sprint("web-", i), "Gone", old)
	}
	wantSays(t, moved(), "passed")
	wantSays(t, s.placement(false, plan.Placement{Spread: "region"})(), "no evidence", "1 value")
	wantSays(t, s.placement(false, plan.Placement{Within: "rack"})(), "has no such label")
	wantSays(t, s.placement(false, plan.Placement{Within: "zone", GroupBy: "typo"})(), "no evidence")
}

func TestTheRightBlame(t *testing.T) {
	s := newCluster()
	s.web("api", "a1", "b1")
	s.apply("StatefulSet", "db", `{"replicas":3}`)
	s.pod("db-0", "Gated", "a1")
	s.apply("Deployment", "web", `{"replicas":2}`)
	owner := &metav1.ObjectMeta{UID: "set", OwnerReferences: []metav1.OwnerReference{{UID: "web"}}}
	s.see(timeline.OwnerSeen{Metadata: timeline.MetadataOf("ReplicaSet", owner)}, timeline.Refused{UID: "set", Message: "no such account"})
	failure := diagnose(s.goal(Criteria{Expect: plan.Expect{PodsReady: new(10)}}))
	wantSays(t, failure, "StatefulSet/db falls short: it has 0 of 3 pods", "Deployment/web falls short", "readiness gate example.com/lb",
		"2 not created yet: they wait", "2 never created: no such account", "3 never created: the step expects 10 pods")
	if strings.Contains(failure.Error(), "api") {
		t.Errorf("a healthy workload is blamed:\n%v", failure)
	}
}

func TestADeadEndNeedsThatNothingCanHelp(t *testing.T) {
	s := newCluster()
	s.apply("Deployment", "web", "{}")
	s.pod("web-0", "Refused", "")
	for want, scenes := range map[bool][]Environment{true: {{}}, false: {{Environment: timeline.Environment{Operators: true}}, {Siblings: true}}} {
		for _, env := range scenes {
			if d := s.goal(Criteria{}).Explain(env); d.Final(time.Minute, env) != want {
				t.Errorf("%+v: final is %v", env, !want)
			}
		}
	}
}

func TestTheEnvironmentsShare(t *testing.T) {
	for _, test := range []struct {
		silence, step time.Duration
		disturbs      bool
	}{{time.Second, time.Second, false}, {4 * time.Second, 8 * time.Second, true}, {4 * time.Second, time.Minute, false}, {11 * time.Second, time.Hour, true}} {
		if Disturbs(test.silence, test.step) != test.disturbs {
			t.Errorf("%+v", test)
		}
	}
	for spent, want := range map[timeline.MachineTime]bool{
		{Total: 20, Ours: 3}: true, {Total: 20, Ours: 19}: false, {Total: 640, Idle: 200, Ours: 3}: false, {}: false,
	} {
		if _, starved := Starved(spent, 10*time.Second); starved != want {
			t.Errorf("%+v: starved is %v", spent, starved)
		}
	}
}

func TestNeitherAHoldNorAConditionTrustsAnOldStatus(t *testing.T) {
	s := newCluster()
	s.apply("Widget", "w", `{"size":0}`)
	s.status("w", ready)
	s.apply("Widget", "w", `{"size":1}`)
	wantSays(t, NewHold(s.World, s.All, plan.Expect{State: state.Running}, time.Hour).Close(), "no evidence: the status of Widget/w")
	onStatus := s.goal(Criteria{Condition: "self.isTrue('Ready')"})
	wantReached(t, onStatus, false, "a condition on the status")
	wantSays(t, diagnose(onStatus), "from before the change")
	wantReached(t, s.goal(Criteria{Condition: "self.spec.size == 1"}), true, "a condition on the spec")
}

func TestAPlainHoldNoticesACustomObjectThatStopsRunning(t *testing.T) {
	s := newCluster()
	s.apply("Widget", "w", "{}")
	s.status("w", ready)
	h := NewHold(s.World, s.All, plan.Expect{}, time.Hour)
	s.status("w", `{"conditions":[{"type":"Ready","status":"False"}]}`)
	s.status("w", ready)
	wantSays(t, h.Broken, "state: want 1 Running, got 0 Running", "Widget Initializing")
}

func TestASelectorNeedsAPodThatStarted(t *testing.T) {
	s := newCluster()
	s.Select("step", func(*world.Pod) bool { return true })
	g := s.goal(Criteria{})
	s.pod("x-0", "Refused", "")
	s.pod("x-0", "Gone", "")
	wantReached(t, g, false, "with a pod that never started")
	wantSays(t, diagnose(g), "without having been Ready")
	s.pod("x-1", "Ready", "a1")
	wantReached(t, g, true, "with one that did")
}

func TestAFailedPodCountsAfterAStepInsideHasDeletedIt(t *testing.T) {
	s := newCluster()
	none := Criteria{CountsOnly: true, Expect: plan.Expect{PodsFailed: new(0)}}
	wantSays(t, s.goal(none).Checks(), "no evidence")
	s.apply("Job", "job", "{}")
	s.pod("job-0", "Failed", "a1")
	s.Forget(s.All)
	wantSays(t, s.goal(none).Checks(), "passed")
	none.Earlier = s.Retired
	if g := s.goal(none); g.Reached() || !g.Hopeless() {
		t.Errorf("got %+v", g.Checks())
	}
}

func TestALimitMindsPodsThatAreNotReadyYet(t *testing.T) {
	for name, test := range map[string]struct {
		life   string
		after  time.Duration
		expect plan.Expect
		want   result.Verdict
	}{
		"one that may yet be in time": {"Pending", time.Second, plan.Expect{}, result.Passed},
		"one that is late already":    {"Pending", 6 * time.Second, plan.Expect{}, result.Failed},
		"one that is held":            {"Refused", time.Second, plan.Expect{}, result.Failed},
		"one that is expected to be":  {"Refused", time.Minute, plan.Expect{PodsPending: new(1)}, result.Passed},
	} {
		s := newCluster()
		s.web("web", "a1")
		s.pod("web-1", test.life, "")
		s.wait(test.after)
		step := plan.Step{Expect: test.expect, Limits: []plan.Limit{{Metric: "podReady.max", Value: 5}}}
		samples := s.TakeSamples(s.All, world.Sampler{Requester: s.step})
		checks := Limits(&result.Step{Latency: samples.Latency()}, step.Limits, nil, UnfinishedPods(samples, Stragglers(s.World, s.All, step, s.step, 0)))
		if checks[0].Verdict() != test.want {
			t.Errorf("%s: %+v", name, checks[0])
		}
	}
}
