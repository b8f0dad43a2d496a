package manifests

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/kwok/pkg/apis/internalversion"
	"sigs.k8s.io/kwok/pkg/apis/v1alpha1"
	"sigs.k8s.io/kwok/pkg/utils/lifecycle"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/names"
)

// What the stages do to objects is tested on a real cluster, in internal/fakenode/kwok.

func decode[T any](t *testing.T, bundle []byte, kind string) (objects []T) {
	t.Helper()
	for document := range strings.SplitSeq(string(bundle), "\n---\n") {
		if strings.Contains(document+"\n", "\nkind: "+kind+"\n") {
			var object T
			if err := yaml.UnmarshalStrict([]byte(document), &object); err != nil {
				t.Fatal(err)
			}
			objects = append(objects, object)
		}
	}
	return objects
}

func TestControllerStaysOffFakeNodes(t *testing.T) {
	deployment := decode[appsv1.Deployment](t, KWOK(), "Deployment")[0]
	want := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{
		{Key: "type", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"kwok"}},
		{Key: names.Node, Operator: corev1.NodeSelectorOpDoesNotExist},
	}}}
	got := deployment.Spec.Template.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDefaultsHaveUpstreamsNamesAndNoWeight(t *testing.T) {
	var defaults []string
	for _, s := range decode[v1alpha1.Stage](t, Stages(), "Stage") {
		if !strings.HasPrefix(s.Name, "scalesim-") && s.Spec.Weight == 0 {
			defaults = append(defaults, s.Name)
		}
	}
	if diff := cmp.Diff([]string{"node-initialize", "node-heartbeat-with-lease", "pod-ready", "pod-complete", "pod-delete"}, defaults); diff != "" {
		t.Error(diff)
	}
}

func compiled(t *testing.T, name string) *lifecycle.Stage {
	t.Helper()
	all := decode[v1alpha1.Stage](t, Stages(), "Stage")
	internal, err := internalversion.ConvertToInternalStage(&all[slices.IndexFunc(all, func(s v1alpha1.Stage) bool { return s.Name == name })])
	if err != nil {
		t.Fatal(err)
	}
	return lifecycle.NewStage(internal)
}

func TestAStageWithNoWeightBeatsTheDefaults(t *testing.T) {
	users := lifecycle.NewStage(&internalversion.Stage{Spec: internalversion.StageSpec{Selector: &internalversion.StageSelector{}}})
	for name, object := range map[string]any{
		"node-heartbeat-with-lease": &corev1.Node{Status: corev1.NodeStatus{
			Phase: corev1.NodeRunning, Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		}},
		"pod-ready": &corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodPending}},
	} {
		installed := compiled(t, name)
		for want, stages := range map[*lifecycle.Stage]lifecycle.Lifecycle{installed: {installed}, users: {installed, users}} {
			if got, err := stages.ListAllPossible(t.Context(), &lifecycle.Event{Data: object}); err != nil || !slices.Equal(got, []*lifecycle.Stage{want}) {
				t.Errorf("%s among %d stages: %v may win, error %v", name, len(stages), got, err)
			}
		}
	}
}

func TestWeightedStagesLeaveOthersPodsAlone(t *testing.T) {
	var weighted lifecycle.Lifecycle
	for _, s := range behaviourStages() {
		if s.Spec.Weight > 0 {
			weighted = append(weighted, compiled(t, s.Metadata.Name))
		}
	}
	for _, phase := range []corev1.PodPhase{corev1.PodPending, corev1.PodRunning, corev1.PodSucceeded} {
		for _, ready := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse} {
			pod := &corev1.Pod{Status: corev1.PodStatus{Phase: phase, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}}}
			if stage, err := weighted.Match(t.Context(), &lifecycle.Event{Data: pod}); stage != nil || err != nil {
				t.Errorf("%s pod with Ready=%s: matched %v, error %v", phase, ready, stage, err)
			}
		}
	}
}

func TestDelaysAreSpreadAndCountFromTheStart(t *testing.T) {
	for _, c := range []struct {
		stage, low, high string
		phase            corev1.PodPhase
	}{
		{"scalesim-pod-start", names.StartDelay, names.StartDelayMax, corev1.PodPending},
		{"scalesim-pod-exit", names.RunTime, names.RunTimeMax, corev1.PodRunning},
	} {
		stage := compiled(t, c.stage)
		random := rand.New(rand.NewPCG(1, 2))
		var quarters [4]int
		for range 200 {
			uid := fmt.Sprintf("%08x-%04x-4000-8000-%012x", random.Uint32(), random.IntN(1<<16), random.Int64N(1<<48))
			event := &lifecycle.Event{Data: &corev1.Pod{
				ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Annotations: map[string]string{
					c.low: "200h", c.high: "600h", SinceAnnotation: time.Now().Add(-99 * time.Hour).Format(time.RFC3339Nano),
				}},
				Status: corev1.PodStatus{Phase: c.phase, StartTime: new(metav1.Now())},
			}}
			if _, err := (lifecycle.Lifecycle{stage}).Match(t.Context(), event); err != nil {
				t.Fatal(err)
			}
			delay, _, err := stage.Delay(t.Context(), event, time.Now())
			if err != nil || delay < 100*time.Hour || delay > 501*time.Hour {
				t.Fatalf("%s: delay %v, error %v", c.stage, delay, err)
			}
			quarters[(delay-101*time.Hour)/(100*time.Hour)]++
		}
		if slices.Min(quarters[:]) < 30 {
			t.Errorf("%s: the quarters of the range hold %v pods", c.stage, quarters)
		}
	}
}

func TestAStopDelayCountsFromTheDeletion(t *testing.T) {
	stage := compiled(t, "pod-delete")
	for name, c := range map[string]struct{ since, grace, want time.Duration }{
		"at the deletion":      {0, 100 * time.Hour, 10 * time.Hour},
		"at a later update":    {7 * time.Hour, 100 * time.Hour, 3 * time.Hour},
		"with a shorter grace": {time.Hour, 5 * time.Hour, 4 * time.Hour},
	} {
		event := &lifecycle.Event{Data: &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				Annotations:       map[string]string{stopDelays[0]: "10h"},
				DeletionTimestamp: &metav1.Time{Time: time.Now().Add(c.grace - c.since)}, DeletionGracePeriodSeconds: new(int64(c.grace.Seconds())),
			},
			Status: corev1.PodStatus{Phase: corev1.PodRunning},
		}}
		if _, err := (lifecycle.Lifecycle{stage}).Match(t.Context(), event); err != nil {
			t.Fatal(err)
		}
		if delay, _, err := stage.Delay(t.Context(), event, time.Now()); err != nil || delay.Round(time.Hour) != c.want {
			t.Errorf("%s: delay %v, error %v, want %v", name, delay, err, c.want)
		}
	}
}
