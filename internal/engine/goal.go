package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/words"
)

// goal is what a step's objects and pods have to reach. Its methods are called
// under the observer's lock.
type goal struct {
	*step
	// requested says that this step's own requests set the objects going.
	requested bool
	// countsOnly awaits the expected counts and not the objects' states.
	countsOnly bool
	// state or condition replaces each object's own goal.
	state     state.State
	condition *state.Condition
	// count, if set, is exactly how many objects must be at the goal.
	count *int
	// before holds, for a recovery, how many pods each object had working.
	before map[*observe.Object]int
	// outage says that nodes are down, where pods can neither run nor stop.
	outage bool

	// cursor is the object that was not ready last time. Starting there keeps
	// the look after each event from going through every object.
	cursor int
}

func (g *goal) expect() scenario.Expect { return g.spec.Expect }

func positive(n *int) bool { return n != nil && *n > 0 }

func (g *goal) reached() bool {
	if g.count != nil {
		return g.objectsReady() == *g.count && (*g.count > 0 || len(g.group.Objects) == 0 || g.state != "" || g.condition != nil) && g.countsMatch()
	}
	return g.countsMatch() && g.allReady()
}

func (g *goal) allReady() bool {
	objects := g.group.Objects
	for range objects {
		if g.cursor %= len(objects); !g.ready(objects[g.cursor]) {
			return false
		}
		g.cursor++
	}
	return !g.group.Selects() || g.countsOnly || g.selectedPodsAgree()
}

// selectedPodsAgree stands in for podsAgree where no pod belongs to one object.
func (g *goal) selectedPodsAgree() bool {
	pods := g.group.Pods
	mayBeHeld := positive(g.expect().PodsPending) || g.state != "" || g.condition != nil
	return pods.Pending == pods.Held && (pods.Held == 0 || mayBeHeld) && !g.selectsNothing()
}

// selectsNothing keeps a mistyped podSelector from passing.
func (g *goal) selectsNothing() bool {
	pods, expect := g.group.Pods, g.expect()
	return g.group.Selects() && g.spec.Verb == "apply" && g.state == "" && pods.Exist+pods.Completed+pods.Failed == 0 &&
		cmp.Or(expect.PodsReady, expect.PodsCompleted, expect.PodsPending, expect.PodsFailed) == nil
}

func (g *goal) objectsReady() (n int) {
	for _, object := range g.group.Objects {
		if g.ready(object) {
			n++
		}
	}
	return n
}

// ready says whether an object, and the pods below it, are where they should be.
func (g *goal) ready(object *observe.Object) bool {
	switch {
	case g.countsOnly:
		return true
	case g.condition != nil:
		holds, _ := g.condition.Holds(object.Content.Object) // the diagnosis shows the error
		return holds && !object.Gone
	case object.Passive:
		return true
	case object.Gone && !finished(object):
		return false
	case g.outage && object.Kind == "DaemonSet":
		return true
	case g.state != "" && g.state != object.Goal:
		// A state on the way to the goal counts however briefly it lasted.
		return object.WasIn(g.state, max(g.began, object.LastRequest()))
	case g.state == "" && positive(g.expect().PodsPending):
		// The goal is out of reach by design; every pod must still have had its turn.
		want, known := wantedPods(object)
		return object.State == object.Goal && g.podsAgree(object) ||
			object.Pods.Pending > 0 && object.Pods.Unready+object.Pods.Terminating == 0 && (!known || object.Pods.Active() >= want)
	case object.State != object.Goal && !g.allows(object.State):
		return false
	}
	return g.podsAgree(object)
}

func finished(object *observe.Object) bool {
	return object.State == state.Completed || object.State == state.Failed
}

// allows says whether the step expects objects to end in a state other than their goal.
func (g *goal) allows(s state.State) bool {
	return g.expect().States[s] > 0 || g.state == s || s == state.Failed && positive(g.expect().PodsFailed)
}

// podsAgree checks an object's status against the pods themselves. The two come
// by separate watches, and a status can call a scale-down or a rollout done
// while old pods are still there.
func (g *goal) podsAgree(object *observe.Object) bool {
	pods := object.Pods
	if g.group.Selects() {
		return true
	}
	switch object.State {
	case state.Completed, state.Failed:
		if object.Resource.Group != "batch" && object.Kind != "Pod" {
			return pods.Pending == pods.Held
		}
		ended := object.Kind != "Pod" || pods.Completed+pods.Failed > 0
		return ended && pods.Active()+pods.Terminating == 0 && pods.Completed >= number(object, 0, "status", "succeeded")
	case state.Suspended:
		return object.Kind != "Job" || pods.Active()+pods.Terminating == 0
	case state.Running:
	default:
		return true
	}
	// On a node that is down, pods stay as they are until it is back.
	if pods.Pending > 0 || !g.outage && pods.Unready+pods.Terminating > 0 {
		return false
	}
	want, known := wantedPods(object)
	if !known {
		return pods.Ready+pods.Completed >= g.before[object]
	}
	return pods.Ready == want && (g.outage || object.Outdated() == 0)
}

// wantedPods is how many Ready pods an object stands for, where its kind says so.
func wantedPods(object *observe.Object) (n int, known bool) {
	switch object.Resource.GroupResource().String() {
	case "pods":
		return 1, true
	case "deployments.apps", "replicasets.apps", "statefulsets.apps", "replicationcontrollers":
		return number(object, 1, "spec", "replicas"), true
	case "daemonsets.apps":
		return number(object, 0, "status", "desiredNumberScheduled"), true
	}
	return 0, false
}

// expectedPods is wantedPods for messages and progress, where a Job counts too.
func expectedPods(object *observe.Object) (n int, known bool) {
	if object.Resource.GroupResource().String() != "jobs.batch" {
		return wantedPods(object)
	}
	parallelism := number(object, 1, "spec", "parallelism")
	completions := number(object, parallelism, "spec", "completions")
	if object.Goal == state.Running {
		return min(parallelism, completions), true
	}
	return completions, object.Goal == state.Completed
}

func number(object *observe.Object, absent int, path ...string) int {
	if n, ok, _ := unstructured.NestedInt64(object.Content.Object, path...); ok {
		return int(n)
	}
	return absent
}

// hopeless finds an object that can no longer reach the goal.
func (g *goal) hopeless() bool {
	if g.countsOnly || g.condition != nil || g.count != nil && *g.count < len(g.group.Objects) {
		return false
	}
	for s, want := range g.expect().States {
		if (s == state.Failed || s == state.Completed) && g.group.States[s] > want {
			return true
		}
	}
	if g.group.States[state.Failed] > 0 && !g.allows(state.Failed) && g.before == nil {
		return true
	}
	return g.group.Gone > 0 && slices.ContainsFunc(g.group.Objects, func(object *observe.Object) bool {
		return object.Gone && !finished(object) && !object.Passive
	})
}

// tally is one expected count beside the count as it stands.
type tally struct {
	name      string
	want, got int
}

// tallies compares the step's expected counts with the group's. A pod counts as
// pending only once it is held, because every new pod is Pending for a moment.
func (g *goal) tallies() []tally {
	var tallies []tally
	add := func(name string, want *int, got int) {
		if want != nil {
			tallies = append(tallies, tally{name, *want, got})
		}
	}
	expect, pods := g.expect(), g.group.Pods
	add("podsReady", expect.PodsReady, pods.Ready)
	add("podsCompleted", expect.PodsCompleted, pods.Completed)
	add("podsFailed", expect.PodsFailed, pods.Failed)
	add("podsPending", expect.PodsPending, pods.Pending)
	for _, s := range slices.Sorted(maps.Keys(expect.States)) {
		add("states."+string(s), new(expect.States[s]), g.group.States[s])
	}
	return tallies
}

func (g *goal) talliesMatch() bool {
	return !slices.ContainsFunc(g.tallies(), func(t tally) bool { return t.got != t.want })
}

func (g *goal) countsMatch() bool {
	pods := g.group.Pods
	// Another scheduler may leave a pod alone without a word, so silence counts too.
	pendingSettled := !positive(g.expect().PodsPending) || pods.Held == pods.Pending ||
		g.observer.Quiet() > schedulerBackoff && g.onlyOthersPending()
	return g.talliesMatch() && pendingSettled
}

func (g *goal) onlyOthersPending() bool {
	only := true
	g.observer.EachPodIn(g.group, func(pod *observe.Pod, _ *observe.Object) {
		if pod.Gone == observe.Never && pod.Phase == "Pending" && pod.Hold == "" && (pod.Scheduler == "" || pod.Node != "") {
			only = false
		}
	})
	return only
}

// checks records every expectation as it stands.
func (g *goal) checks() []result.Check {
	var checks []result.Check
	count := func(name string, want, got int, suffix string) {
		checks = append(checks, measure.NewCheck(measure.Expectation, name, words.Number(want)+suffix, words.Number(got)+suffix, got == want))
	}
	for _, t := range g.tallies() {
		count(t.name, t.want, t.got, "")
	}
	if g.state != "" {
		count("state", g.objectsWanted(), g.objectsReady(), " "+string(g.state))
	} else if g.condition != nil || g.count != nil {
		count("objects", g.objectsWanted(), g.objectsReady(), "")
	}
	for _, placement := range g.expect().Placement {
		checks = append(checks, g.checkPlacement(placement)...)
	}
	return checks
}

func (g *goal) objectsWanted() int {
	if g.count != nil {
		return *g.count
	}
	return len(g.group.Objects)
}

func (g *goal) checkPlacement(placement scenario.Placement) []result.Check {
	var pods []measure.Placed
	g.observer.EachPodIn(g.group, func(pod *observe.Pod, object *observe.Object) {
		group, grouped := pod.Labels[placement.GroupBy]
		if placement.GroupBy == "" && object != nil {
			group, grouped = object.Namespace+"/"+object.Name, true
		}
		if grouped && pod.Gone == observe.Never && !pod.Deleting {
			pods = append(pods, measure.Placed{Group: group, Node: pod.Node})
		}
	})
	nodes := map[string]map[string]string{}
	for _, node := range g.fleetNodes() {
		nodes[node.Name] = node.Labels
	}
	return measure.CheckPlacement(placement, pods, nodes)
}

// progress counts pods where their number is known, and otherwise objects.
func (g *goal) progress() (done, total int, noun string) {
	expect, pods := g.expect(), g.group.Pods
	if g.condition == nil && g.count == nil && len(expect.States) == 0 {
		noun, known := "pods Ready", true
		for _, object := range g.group.Objects {
			if outdated := object.Outdated(); outdated > 0 && !g.group.Selects() && !positive(expect.PodsPending) {
				pods.Ready, noun = pods.Ready-outdated, "pods updated and Ready"
			}
		}
		if expect.PodsReady != nil && expect.PodsCompleted == nil {
			return pods.Ready, *expect.PodsReady, noun
		}
		for _, object := range g.group.Objects {
			n, ok := expectedPods(object)
			total, known = total+n, known && (ok || object.Passive)
			if object.Goal == state.Completed {
				noun = "pods Ready or Completed"
			}
		}
		if known && total > 0 && !g.group.Selects() {
			return pods.Ready + pods.Completed, total, noun
		}
	}
	noun = "objects ready"
	if g.condition != nil {
		noun = fmt.Sprintf("objects meet %q", g.condition)
	} else if g.state != "" {
		noun = "objects " + string(g.state)
	}
	return g.objectsReady(), g.objectsWanted(), noun
}
