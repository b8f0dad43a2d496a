package check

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
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func (s *testCluster) takeDown(name string) {
	s.SetFaulted([]*world.Node{s.Nodes[name]}, true)
	s.see(&corev1.Node{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{names.Owner: "me"}}})
}

func (s *testCluster) refuse(name, message string) {
	owner, _, _ := strings.Cut(name, "-")
	events := podEvents(name, owner, "Refused", "")
	events[0].(*corev1.Pod).Status.Conditions[0].Message = message
	s.see(events...)
}

func TestEachWorkloadOfAFaultHasAVerdict(t *testing.T) {
	lose := func(s *testCluster) { s.takeDown("a1"); s.pod("w-0", "Deleting", "a1") }
	refused := func(message string) func(*testCluster) {
		return func(s *testCluster) { lose(s); s.refuse("w-1", message) }
	}
	for name, c := range map[string]struct {
		kind, tolerations string
		history           func(*testCluster)
		failure           *outcome.Failure
		want              string
	}{
		"recovered": {history: func(s *testCluster) {
			lose(s)
			s.wait(5 * time.Second)
			s.pod("w-1", "Ready", "b1")
			s.wait(time.Minute)
		}, want: "true after 5s [] map[]"},
		"no room":  {history: refused("1 Insufficient cpu, 1 Insufficient memory."), want: "false [no room] map[cpu:2 memory:1Gi]"},
		"a volume": {history: refused("1 Insufficient cpu, 2 node(s) didn't match PersistentVolume's node affinity."), want: "false [" + result.VolumeLost + "] map[]"},
		"a spread": {history: refused("2 node(s) didn't match pod topology spread constraints."), want: "false [" + result.PlacementRules + "] map[]"},
		"no node left": {history: func(s *testCluster) {
			for _, node := range []string{"a2", "b1", "c1"} {
				s.takeDown(node)
			}
			refused("4 node(s) had untolerated taint(s).")(s)
		}, want: "false [no room] map[]"},
		"a StatefulSet": {kind: "StatefulSet", history: lose, want: "false [" + result.HeldOnDeadNode + "] map[]"},
		"a toleration":  {tolerations: `{"operator":"Exists"}`, history: func(s *testCluster) { s.takeDown("a1"); s.pod("w-0", "Running", "a1") }, want: "false [" + result.Tolerates + "] map[]"},
		"a budget":      {history: func(*testCluster) {}, failure: &outcome.Failure{Causes: []result.Cause{{Kind: notEvicted.label}}}, want: "false [" + result.Budget + "] map[]"},
		"no effect yet": {history: func(*testCluster) {}, want: "false [] map[]"},
	} {
		s := newCluster()
		if name != "no node left" {
			s.web("bystander", "c1")
		}
		if c.kind == "" {
			c.kind = "Deployment"
		}
		w := s.apply(c.kind, "w", `{"replicas":1,"template":{"spec":{"tolerations":[`+c.tolerations+`],"containers":[{"resources":{"requests":{"cpu":"2","memory":"1Gi"}}}]}}}`)
		s.pod("w-0", "Ready", "a1")
		s.status("w", available(1, 1, 1))
		s.next(Criteria{})
		criteria := Recovery(s.All, plan.Expect{}, false)
		recoveries := NewRecoveries(s.World, criteria)
		w.EachPod(recoveries.Hit)
		c.history(s)
		verdicts, _ := recoveries.Close(alone, c.failure)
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
		if d := s.goal(criteria).Explain(alone); len(v.Reasons) > 0 && c.failure == nil && !d.Final(time.Minute, Environment{}) {
			t.Errorf("%s: the step would wait for its timeout", name)
		}
	}
}

func TestARequestIncludesTheRuntimesOverhead(t *testing.T) {
	s := newCluster()
	w := s.apply("Deployment", "w", `{"replicas":1,"template":{"spec":{"runtimeClassName":"kata","containers":[{"resources":{"requests":{"cpu":"1"}}}]}}}`)
	events := podEvents("w-0", "w", "Ready", "a1")
	spec := &events[0].(*corev1.Pod).Spec
	spec.Containers, spec.Overhead = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: w.Template.Requests}}}, corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("2")}
	s.see(events...)
	if got := requestOf(w, corev1.ResourceCPU); got.String() != "3" {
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
		s := newCluster()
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
		l, err := NewLikeness(s.World, plan.Source{PodCounts: plan.PodCounts{Running: 3, Pending: 1}, Short: map[string]plan.PodCounts{"Deployment/web": {Running: 1, Pending: 1}}}, "", s.Now)
		if err != nil {
			t.Fatal(err)
		}
		like := c.want == ""
		if l.Reached() != like || (l.Check().Verdict() == result.Passed) != like || like && result.Differences(l.Totals()) != "" {
			t.Errorf("%s: reached %t, %+v, %+v", name, l.Reached(), l.Check(), l.Totals())
		}
		d := l.Explain(alone)
		if causes := d.Failure("").Causes; !like && !slices.ContainsFunc(causes, func(cause result.Cause) bool { return cause.Kind == c.want }) {
			t.Errorf("%s: causes %v, want %s", name, causes, c.want)
		}
		if settled := Settled(s.All).Reached(); settled == strings.HasPrefix(c.want, "Deployment with") {
			t.Errorf("%s: settled is %t", name, settled)
		}
	}
}

func TestLikenessNeedsEvidence(t *testing.T) {
	s := newCluster()
	if _, err := NewLikeness(s.World, plan.Source{Short: map[string]plan.PodCounts{"Deployment/typo": {}}}, "", s.Now); err == nil {
		t.Error("a workload that is not there was taken as short")
	}
	l, _ := NewLikeness(s.World, plan.Source{PodCounts: plan.PodCounts{Running: 3}}, "", s.Now)
	if check := l.Check(); check.Verdict() == result.Passed || result.Differences(l.Totals()) != "podsRunning (0 against 3)" {
		t.Errorf("an empty copy gave %+v and %+v", check, l.Totals())
	}
}
