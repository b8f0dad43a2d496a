package judge

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func (s *stage) takeDown(name string) {
	s.SetFaulted([]*world.Node{s.Nodes[name]}, true)
	s.see(world.NodeSeen{Node: &corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{names.Owner: "me"}}}})
}

func (s *stage) refuse(name, message string) {
	owner, _, _ := strings.Cut(name, "-")
	events := podEvents(name, owner, "Refused", "")
	events[0].(world.PodSeen).Status.Conditions[0].Message = message
	s.see(events...)
}

func TestEachWorkloadOfAFaultHasAVerdict(t *testing.T) {
	lose := func(s *stage) { s.takeDown("a1"); s.pod("w-0", "Deleting", "a1") }
	refused := func(message string) func(*stage) {
		return func(s *stage) { lose(s); s.refuse("w-1", message) }
	}
	for name, c := range map[string]struct {
		kind, tolerations string
		history           func(*stage)
		failure           *outcome.Failure
		want              string
	}{
		"recovered": {history: func(s *stage) { lose(s); s.wait(5 * time.Second); s.pod("w-1", "Ready", "b1"); s.wait(time.Minute) }, want: "true after 5s [] map[]"},
		"no room":   {history: refused("1 Insufficient cpu, 1 Insufficient memory."), want: "false [no room] map[cpu:2 memory:1Gi]"},
		"a volume":  {history: refused("1 Insufficient cpu, 2 node(s) didn't match PersistentVolume's node affinity."), want: "false [" + result.VolumeLost + "] map[]"},
		"a spread":  {history: refused("2 node(s) didn't match pod topology spread constraints."), want: "false [" + result.PlacementRules + "] map[]"},
		"no node left": {history: func(s *stage) {
			for _, node := range []string{"a2", "b1", "c1"} {
				s.takeDown(node)
			}
			refused("4 node(s) had untolerated taint(s).")(s)
		}, want: "false [no room] map[]"},
		"a StatefulSet": {kind: "StatefulSet", history: lose, want: "false [" + result.HeldOnDeadNode + "] map[]"},
		"a toleration":  {tolerations: `{"operator":"Exists"}`, history: func(s *stage) { s.takeDown("a1"); s.pod("w-0", "Running", "a1") }, want: "false [" + result.Tolerates + "] map[]"},
		"a budget":      {history: func(*stage) {}, failure: &outcome.Failure{Causes: []result.Cause{{Kind: notEvicted.label}}}, want: "false [" + result.Budget + "] map[]"},
		"no effect yet": {history: func(*stage) {}, want: "false [] map[]"},
	} {
		s := newStage()
		s.web("bystander", "c1")
		if c.kind == "" {
			c.kind = "Deployment"
		}
		w := s.apply(c.kind, "w", `{"replicas":1,"template":{"spec":{"tolerations":[`+c.tolerations+`],"containers":[{"resources":{"requests":{"cpu":"2","memory":"1Gi"}}}]}}}`)
		s.pod("w-0", "Ready", "a1")
		s.status("w", available(1, 1, 1))
		s.next(Aim{})
		aim := Recovery(s.All, scenario.Expect{}, false)
		recoveries := NewRecoveries(s.World, aim)
		w.EachPod(recoveries.Hit)
		c.history(s)
		verdicts, _ := recoveries.Close(Scene{Alone: true}, c.failure)
		if len(verdicts) != 1 {
			t.Fatalf("%s: got %+v", name, verdicts)
		}
		v, after := verdicts[0], ""
		if v.Seconds != nil {
			after = fmt.Sprintf(" after %.0fs", *v.Seconds)
		}
		if got := fmt.Sprintf("%t%s %v %v", v.Recovered, after, v.Reasons, v.Lacks); got != c.want || v.Hit != 1 || v.Recovered != (len(v.Causes) == 0) {
			t.Errorf("%s: got %s, want %s: %+v", name, got, c.want, v)
		}
		if d := s.goal(aim).Explain(Scene{Alone: true}); len(v.Reasons) > 0 && c.failure == nil && !d.Final(time.Minute, Scene{}) {
			t.Errorf("%s: the step would wait for its timeout", name)
		}
	}
}

func TestARequestIncludesTheRuntimesOverhead(t *testing.T) {
	s := newStage()
	w := s.apply("Deployment", "w", `{"replicas":1,"template":{"spec":{"runtimeClassName":"kata","containers":[{"resources":{"requests":{"cpu":"1"}}}]}}}`)
	events := podEvents("w-0", "w", "Ready", "a1")
	spec := &events[0].(world.PodSeen).Spec
	spec.Containers, spec.Overhead = podSpecOf(w).Containers, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	s.see(events...)
	if got := requestOf(w, podSpecOf(w), corev1.ResourceCPU); got.String() != "3" {
		t.Errorf("got %s cpu, want 3", &got)
	}
}

func TestLikeness(t *testing.T) {
	for name, c := range map[string]struct {
		// web and api want two pods each, and in the source one of web's was Pending.
		web, api []string
		want     string
	}{
		"as in the source":           {[]string{"Ready", "Refused"}, []string{"Ready", "Ready"}, ""},
		"the Pending pod runs":       {[]string{"Ready", "Ready"}, []string{"Ready", "Ready"}, "running that did not run in the source"},
		"another took its place":     {[]string{"Ready", "Ready"}, []string{"Ready", "Refused"}, "unschedulable"},
		"fewer run":                  {[]string{"Refused", "Refused"}, []string{"Ready", "Ready"}, "unschedulable"},
		"the scheduler has yet to":   {[]string{"Ready", "Pending"}, []string{"Ready", "Ready"}, "Deployment with pods on their way"},
		"the Pending one is missing": {[]string{"Ready"}, []string{"Ready", "Ready"}, "Deployment with pods that are not created yet"},
	} {
		s := newStage()
		for workload, lives := range map[string][]string{"web": c.web, "api": c.api} {
			s.apply("Deployment", workload, `{"replicas":2}`)
			ready := 0
			for i, life := range lives {
				node := ""
				if life == "Ready" {
					node, ready = "a1", ready+1
				}
				s.pod(fmt.Sprint(workload, "-", i), life, node)
			}
			s.status(workload, available(1, len(lives), ready))
		}
		l, err := NewLikeness(s.World, Original{PodCounts: PodCounts{3, 1}, Short: map[string]PodCounts{"Deployment/web": {1, 1}}}, "", s.Now)
		if err != nil {
			t.Fatal(err)
		}
		like := c.want == ""
		if l.Reached() != like || (l.Check().Verdict == result.Passed) != like || like && result.Differences(l.Totals()) != "" {
			t.Errorf("%s: reached %t, %+v, %+v", name, l.Reached(), l.Check(), l.Totals())
		}
		d := l.Explain(Scene{Alone: true})
		if causes := d.Failure("").Causes; !like && !slices.ContainsFunc(causes, func(cause result.Cause) bool { return cause.Kind == c.want }) {
			t.Errorf("%s: causes %v, want %s", name, causes, c.want)
		}
		if settled := Settled(s.All).Reached(); settled == strings.HasPrefix(c.want, "Deployment with") {
			t.Errorf("%s: settled is %t", name, settled)
		}
	}
}

func TestLikenessNeedsEvidence(t *testing.T) {
	s := newStage()
	if _, err := NewLikeness(s.World, Original{Short: map[string]PodCounts{"Deployment/typo": {}}}, "", s.Now); err == nil {
		t.Error("a workload that is not there was taken as short")
	}
	l, _ := NewLikeness(s.World, Original{PodCounts: PodCounts{Running: 3}}, "", s.Now)
	if check := l.Check(); check.Verdict == result.Passed || result.Differences(l.Totals()) != "podsRunning (0 against 3)" {
		t.Errorf("an empty copy gave %+v and %+v", check, l.Totals())
	}
}
