package observe

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/state"
)

// These tests are of the bookkeeping alone, which they feed with events in
// orders that a real server produces too rarely to test against.

func offline(t *testing.T) *Observer {
	return newObserver(t.Context(), Options{Rules: state.Builtin(), Start: time.Now(), SkipOwners: true})
}

func ownedBy(uid string) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "example.com/v1", Kind: "Thing", Name: uid, UID: types.UID(uid)}}
}

func thing(uid, owner string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion("example.com/v1")
	object.SetKind("Thing")
	object.SetUID(types.UID(uid))
	object.SetResourceVersion("1")
	if owner != "" {
		object.SetOwnerReferences(ownedBy(owner))
	}
	return object
}

// podIn says Ready=True in every phase after Pending, as KWOK's own stages do.
func podIn(phase corev1.PodPhase, uid, owner string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Name: "reused", OwnerReferences: ownedBy(owner)}}
	if pod.Status.Phase = phase; phase != corev1.PodPending {
		pod.Spec.NodeName = "node"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return pod
}

func TestCountsDoNotDependOnTheOrderOfWatches(t *testing.T) {
	for seed := range uint64(300) {
		o, group := offline(t), &Group{}
		now := func() arrival { return arrival{at: o.Now()} }
		life := func(uid, owner string, deleted bool, phases ...corev1.PodPhase) (events []func()) {
			for _, phase := range phases {
				events = append(events, func() { o.updatePod(podIn(phase, uid, owner), now()) })
			}
			if deleted {
				events = append(events, func() { o.removePod(types.UID(uid), now()) })
			}
			return events
		}
		asObject := thing("ready", "lower")
		// Events of one object come in order; nothing else does.
		streams := [][]func(){
			{func() { o.Track(group, kube.Resource{Kind: "Thing"}, thing("root", ""), "", 0) }},
			{func() { o.updateObject(kube.Resource{}, thing("upper", "root"), now()) }},
			{func() { o.updateObject(kube.Resource{}, thing("lower", "upper"), now()) }},
			{func() { o.updateObject(kube.Resource{Kind: "Pod"}, asObject, now()) }},
			life("ready", "lower", false, corev1.PodPending, corev1.PodRunning),
			life("pending", "upper", false, corev1.PodPending),
			life("deleted", "lower", true, corev1.PodPending, corev1.PodRunning),
			life("done", "root", false, corev1.PodSucceeded),
			life("done-and-deleted", "lower", true, corev1.PodRunning, corev1.PodSucceeded),
			life("stranger", "elsewhere", false, corev1.PodRunning),
		}
		for random := rand.New(rand.NewPCG(seed, 0)); len(streams) > 0; {
			i := random.IntN(len(streams))
			streams[i][0]()
			if streams[i] = streams[i][1:]; len(streams[i]) == 0 {
				streams = append(streams[:i], streams[i+1:]...)
			}
		}
		want := Counts{Exist: 3, Bound: 2, Pending: 1, Ready: 1, Completed: 2}
		if group.Pods != want || o.All.Pods != want {
			t.Fatalf("seed %d: got %+v and %+v, want %+v", seed, group.Pods, o.All.Pods, want)
		}
		if first, again := len(o.TakeSamples(group).Started), o.TakeSamples(group).Len(); first != 4 || again != 0 {
			t.Fatalf("seed %d: %d samples, and %d of them again", seed, first, again)
		}
	}
}

func TestARelistFindsDeletionsAndMarksSamples(t *testing.T) {
	o, group := offline(t), &Group{}
	pods := &feed[*corev1.Pod]{Observer: o, update: o.updatePod, remove: o.removePod, synced: make(chan struct{})}
	o.Track(group, kube.Resource{}, thing("root", ""), "", 0)
	for _, err := range []error{
		pods.Replace([]any{podIn(corev1.PodRunning, "before", "root")}, ""),
		pods.Add(podIn(corev1.PodRunning, "seen", "root")),
		pods.Replace([]any{podIn(corev1.PodRunning, "seen", "root"), podIn(corev1.PodRunning, "missed", "root")}, ""),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	ready := o.TakeSamples(group).Latency().PodReady
	if got := fmt.Sprint(o.Gaps, group.Pods.Ready, ready.Count, ready.Late); got != "1 2 2 1" {
		t.Errorf("gaps, Ready, samples and late ones: %s", got)
	}
}

func TestASoakLeavesNothingBehind(t *testing.T) {
	o := offline(t)
	for i := range 50 {
		group, root, child, pod := &Group{}, fmt.Sprint("root", i), fmt.Sprint("child", i), fmt.Sprint("pod", i)
		if i%2 == 0 {
			o.SelectPods(group, nil, func(*Pod) bool { return true })
		}
		o.Track(group, kube.Resource{}, thing(root, ""), "", o.Now())
		o.updateObject(kube.Resource{}, thing(child, root), arrival{at: o.Now()}).watched = true
		o.updatePod(podIn(corev1.PodRunning, pod, child), arrival{at: o.Now()})
		if group.Pods.Ready != 1 || o.All.Pods.Ready != 1 {
			t.Fatalf("cycle %d: %+v and %+v", i, group.Pods, o.All.Pods)
		}
		o.removePod(types.UID(pod), arrival{at: o.Now()})
		o.removeObject(types.UID(child), arrival{})
		o.removeObject(types.UID(root), arrival{})
		o.Forget(group)
		o.Prune()
	}
	if left := len(o.pods) + len(o.objects) + len(o.selections) + len(o.All.Objects) + len(o.All.passive) + o.All.Gone; left != 0 || o.All.Pods != (Counts{}) {
		t.Errorf("%d entries are left, and counts %+v", left, o.All.Pods)
	}
}

func TestALongStepShedsOnlyWhatNoStepNeeds(t *testing.T) {
	o, churned, sibling := offline(t), &Group{}, &Group{}
	o.Track(churned, kube.Resource{}, thing("churned", ""), "", 0)
	o.Track(sibling, kube.Resource{}, thing("sibling", ""), "", 0)
	live := func(uid, owner string) {
		o.updatePod(podIn(corev1.PodRunning, uid, owner), arrival{at: o.Now()})
		o.removePod(types.UID(uid), arrival{at: o.Now()})
	}
	live("unsampled", "sibling")
	samples := 0
	for i := range 100 {
		o.Start = o.Start.Add(-shedInterval)
		live(fmt.Sprint("pod", i), "churned")
		live(fmt.Sprint("stranger", i), fmt.Sprint("elsewhere", i))
		samples += len(o.TakeSamples(churned).Started)
		o.Shed()
	}
	// The last stranger stays, since its owner may yet turn out to be the run's.
	if got := fmt.Sprint(samples, len(o.pods), len(o.objects), len(o.TakeSamples(sibling).Started)); got != "100 2 3 1" {
		t.Errorf("samples, pods and objects kept, and the other step's samples: %s", got)
	}
}

func TestABriefStateIsRemembered(t *testing.T) {
	object := Object{History: []Transition{{state.Initializing, 0}, {state.Running, 5}, {state.Completed, 6}}}
	if !object.WasIn(state.Running, 2) || !object.WasIn(state.Initializing, 2) || object.WasIn(state.Running, 7) {
		t.Error("a state counts if and only if it held at or after the time")
	}
}
