package world

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// These tests are of the bookkeeping alone. The judge's play whole histories.

func newWorld() *World { return New(Options{}) }

// see plays events a second after the last.
func (w *World) see(events ...timeline.Event) {
	w.play(timeline.Entry{At: w.Now + time.Second}, events...)
}

func (w *World) play(entry timeline.Entry, events ...timeline.Event) {
	w.Now = max(w.Now, entry.At)
	for _, event := range events {
		w.Apply(entry, event)
	}
}

func read(resource timeline.Resource, content *unstructured.Unstructured) timeline.Object {
	return timeline.ObjectOf(resource, resource.Kind == "Pod", content, state.Builtin(), timeline.Object{})
}

func ownerSeen(content *unstructured.Unstructured) timeline.Event {
	return timeline.OwnerSeen{Metadata: timeline.MetadataOf("Thing", content)}
}

func podGone(uid string) timeline.Event { return timeline.PodGone{UID: types.UID(uid)} }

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

func (w *World) create(uid string, by *Requester, groups ...*Group) *Object {
	w.Track(Answer{Request: Request{w.Now, by}, Object: read(timeline.Resource{}, thing(uid, ""))}, groups...)
	return w.objects[types.UID(uid)]
}

// podIn says Ready=True in every phase after Pending, as KWOK's own stages do.
func podIn(phase corev1.PodPhase, uid, owner string) timeline.PodSeen {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid), Name: "reused", OwnerReferences: ownedBy(owner)}}
	pod.Spec.SchedulerName, pod.Status.Phase = corev1.DefaultSchedulerName, phase
	if phase != corev1.PodPending {
		pod.Spec.NodeName = "node"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	}
	return timeline.PodOf(pod)
}

func TestAPodThatItsDeletionEndsNeitherCompletesNorFails(t *testing.T) {
	for _, phase := range []corev1.PodPhase{corev1.PodSucceeded, corev1.PodFailed} {
		w, group := newWorld(), &Group{}
		w.create("root", &Requester{}, group)
		w.see(podIn(corev1.PodRunning, "watched", "root"))
		// The other lived during a gap in the watch.
		for _, uid := range []string{"watched", "missed"} {
			ended := podIn(phase, uid, "root")
			ended.Deleting = true
			w.see(ended)
		}
		if got := group.Pods; got.Terminating != 2 || got.Completed+got.Failed+got.Ready != 0 {
			t.Errorf("%s: %+v", phase, got)
		}
	}
}

func TestCountsDoNotDependOnTheOrderOfWatches(t *testing.T) {
	for seed := range uint64(300) {
		w, group, claim := newWorld(), &Group{}, &Requester{}
		life := func(uid, owner string, deleted bool, phases ...corev1.PodPhase) (events []func()) {
			for _, phase := range phases {
				events = append(events, func() { w.see(podIn(phase, uid, owner)) })
			}
			if deleted {
				events = append(events, func() { w.see(podGone(uid)) })
			}
			return events
		}
		// Events of one object come in order; nothing else does.
		streams := [][]func(){
			{func() {
				w.Track(Answer{Request: Request{0, claim}, Object: read(timeline.Resource{}, thing("root", ""))}, group)
			}},
			{func() { w.see(ownerSeen(thing("upper", "root"))) }},
			{func() { w.see(ownerSeen(thing("lower", "upper"))) }},
			{func() {
				w.see(timeline.ObjectSeen{Object: read(timeline.Resource{Kind: "Pod"}, thing("ready", "lower"))})
			}},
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
			streams[i] = streams[i][1:]
			streams = slices.DeleteFunc(streams, func(s []func()) bool { return len(s) == 0 })
		}
		want := Counts{Exist: 3, Bound: 2, Pending: 1, Moving: 1, Unbound: 1, Ready: 1, Completed: 2, Seen: 5, Started: 4, Removed: 2}
		if group.Pods != want || w.All.Pods != want {
			t.Fatalf("seed %d: got %+v and %+v, want %+v", seed, group.Pods, w.All.Pods, want)
		}
		sampler := Sampler{Requester: claim}
		if first, again := len(w.TakeSamples(group, sampler).Started), w.TakeSamples(group, sampler).Len(); first != 4 || again != 0 {
			t.Fatalf("seed %d: %d samples, and %d of them again", seed, first, again)
		}
	}
}

func TestASampleBelongsToOneStep(t *testing.T) {
	for name, test := range map[string]struct {
		cause   Requester
		sampler Sampler
		takes   bool
	}{
		"a step that is still running keeps it":       {Requester{}, Sampler{Awaits: true, OnlyWaits: true}, false},
		"wait: false leaves it to a step that waits":  {Requester{NoWait: true, Over: true}, Sampler{Awaits: true}, true},
		"and not to one that merely comes next":       {Requester{NoWait: true, Over: true}, Sampler{}, false},
		"a step takes what it made room for":          {Requester{Over: true}, Sampler{}, true},
		"but not what was Ready before it began":      {Requester{Over: true}, Sampler{Began: time.Hour}, false},
		"unless it only waits for what is on its way": {Requester{Over: true}, Sampler{Began: time.Hour, OnlyWaits: true}, true},
	} {
		w := newWorld()
		w.create("root", &test.cause)
		w.see(podIn(corev1.PodRunning, "pod", "root"))
		test.sampler.Requester = &Requester{}
		if took := w.TakeSamples(w.All, test.sampler).Len() == 1; took != test.takes {
			t.Errorf("%s: taken is %v", name, took)
		}
	}
}

func TestSamplesOutliveLaterRequestsAndTheirPods(t *testing.T) {
	w := newWorld()
	root := w.create("root", &Requester{NoWait: true, Over: true})
	w.see(podIn(corev1.PodRunning, "first", "root"), podGone("first"))
	w.Advance(time.Minute)
	w.Ask(root, Request{w.Now, &Requester{NoWait: true, Over: true}})
	w.Prune()
	if got := w.TakeSamples(w.All, Sampler{Requester: &Requester{}, Awaits: true}).Started; len(got) != 1 || got[0].Requested != 0 {
		t.Errorf("got %+v, want one sample from the first request", got)
	}
}

func TestAReplacementThatLagsIsTimedFromItsOwnVictim(t *testing.T) {
	w, churn := newWorld(), &Requester{Fault: true}
	w.create("root", &Requester{})
	for _, victim := range []string{"a", "b"} {
		w.see(podIn(corev1.PodRunning, victim, "root"))
	}
	w.see()
	for _, victim := range []types.UID{"a", "b"} {
		w.Remove(w.pods[victim], Request{w.Now, churn})
		w.see(podGone(string(victim)))
	}
	w.see(podIn(corev1.PodRunning, "c", "root"))
	w.see(podIn(corev1.PodRunning, "d", "root"))
	if d := w.TakeSamples(w.All, Sampler{Requester: churn}).Latency().PodReady; d.Count != 2 || d.Min != 3 || d.Max != 3 {
		t.Errorf("got %+v, want two samples of 3 s", d)
	}
}

func TestARelistMarksSamples(t *testing.T) {
	w, claim := newWorld(), &Requester{}
	w.create("root", claim)
	w.play(timeline.Entry{Initial: true}, podIn(corev1.PodRunning, "before", "root"))
	w.see(podIn(corev1.PodRunning, "seen", "root"))
	w.play(timeline.Entry{At: w.Now, Late: true}, podIn(corev1.PodRunning, "missed", "root"), podGone("before"))
	ready := w.TakeSamples(w.All, Sampler{Requester: claim}).Latency().PodReady
	if got := fmt.Sprint(w.All.Pods.Ready, ready.Count, ready.Late); got != "2 2 1" {
		t.Errorf("Ready, samples and late ones: %s", got)
	}
}

func TestASoakLeavesNothingBehind(t *testing.T) {
	w, everyIteration := newWorld(), &Group{}
	for i := range 50 {
		group, root, child, pod := &Group{}, fmt.Sprint("root", i), fmt.Sprint("child", i), fmt.Sprint("pod", i)
		answer := Answer{Request: Request{w.Now, &Requester{}}, Object: read(timeline.Resource{}, thing(root, ""))}
		if i%2 == 0 {
			answer.Selection = w.Select("step", func(*Pod) bool { return true }, group, everyIteration)
		}
		w.Track(answer, group, everyIteration)
		w.see(ownerSeen(thing(child, root)), podIn(corev1.PodRunning, pod, child))
		if group.Pods.Ready != 1 || w.All.Pods.Ready != 1 {
			t.Fatalf("cycle %d: %+v and %+v", i, group.Pods, w.All.Pods)
		}
		deletion := &Requester{NoWait: i%3 == 0}
		w.RequestDelete(w.objects[types.UID(root)], Request{w.Now, deletion})
		w.see(podGone(pod), timeline.ObjectGone{UID: types.UID(child)}, timeline.ObjectGone{UID: types.UID(root)})
		if !deletion.NoWait {
			w.Forget(group)
		}
		w.Prune()
	}
	left := len(w.pods) + len(w.objects) + len(w.selections) + len(w.All.Workloads()) + len(everyIteration.members)/3 + w.All.Lost
	if left != 0 || w.All.Pods != (Counts{}) || w.Ever().Started != 50 {
		t.Errorf("%d entries are left, and counts %+v of %+v", left, w.All.Pods, w.Ever())
	}
}

func TestALongStepShedsOnlyWhatNoStepNeeds(t *testing.T) {
	w, churned, sibling, churn, other := newWorld(), &Group{}, &Group{}, &Requester{Fault: true}, &Requester{}
	w.create("churned", churn, churned)
	w.create("sibling", other, sibling)
	w.see(podIn(corev1.PodRunning, "unsampled", "sibling"), podGone("unsampled"))
	samples := 0
	for i := range 100 {
		w.Advance(w.Now + pruneInterval)
		pod, stranger := fmt.Sprint("pod", i), fmt.Sprint("stranger", i)
		w.see(podIn(corev1.PodRunning, pod, "churned"), podIn(corev1.PodRunning, stranger, fmt.Sprint("elsewhere", i)))
		w.Remove(w.pods[types.UID(pod)], Request{w.Now, churn})
		w.see(podGone(pod), podGone(stranger))
		samples += len(w.TakeSamples(churned, Sampler{Requester: churn}).Started)
		w.PruneWhileRunning()
	}
	// The last two stay, since a stranger's owner may yet turn out to be the run's.
	if got := fmt.Sprint(samples, len(w.pods), len(w.objects), len(w.TakeSamples(sibling, Sampler{Requester: other}).Started)); got != "100 3 3 1" {
		t.Errorf("samples, pods and objects kept, and the other step's samples: %s", got)
	}
}

func TestABriefStateIsRemembered(t *testing.T) {
	object := Object{History: []Transition{{state.Initializing, 0}, {state.Running, 5}, {state.Completed, 6}}}
	if !object.WasIn(state.Running, 2) || !object.WasIn(state.Initializing, 2) || object.WasIn(state.Running, 7) {
		t.Error("a state counts if and only if it held at or after the time")
	}
}
