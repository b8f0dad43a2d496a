package check

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Criteria are what a step's objects and pods have to reach.
type Criteria struct {
	Group  *world.Group
	Expect plan.Expect
	// Outer is what a step around this one will check. What that expects to fall short need not be waited for.
	Outer plan.Expect
	// State or Condition replaces each object's own goal.
	State     state.State
	Condition string
	// Step stands for that condition in the timeline.
	Step timeline.ID
	// Count, if set, is exactly how many objects must be at the goal.
	Count *int
	// Requested says that the step's own requests set the objects going.
	Requested bool
	// Rested says that the objects' autoscalers have done all that they will.
	Rested bool
	// Insists holds objects to their goals even if an earlier step accepted less.
	Insists bool
	// AllowsStarting lets a workload pass whose missing pods all have their nodes.
	AllowsStarting bool
	// CountsOnly awaits the expected counts, and not the objects' goals.
	CountsOnly bool
	// Earlier holds the pods of objects that steps inside this one have deleted.
	// That they were there, and that some failed, still counts.
	Earlier world.Counts
	// Bystanders are the workloads that a fault has not touched, and that other steps answer for.
	Bystanders map[*world.Object]bool
	// Before holds, for a recovery, how each workload stood.
	Before map[*world.Object]world.Standing
}

// Goal follows criteria. Each event costs it one look at the objects that changed.
type Goal struct {
	Criteria
	world *world.World
	began time.Duration

	outage bool
	dirty  map[*world.Object]struct{}
	stands map[*world.Object]standing
	// stale objects may be waiting for a change in their selection's pods.
	stale map[*world.Object]struct{}
	// objects counts the group's objects by standing; selections are not objects.
	objects        [standings]int
	shortSelection int
}

// NewGoal starts to follow criteria for a step that began at some time. Close ends that.
func NewGoal(w *world.World, criteria Criteria, began time.Duration) *Goal {
	criteria.State = cmp.Or(criteria.State, criteria.Expect.State)
	g := &Goal{
		Criteria: criteria, world: w, began: began, outage: w.Outage(),
		dirty: map[*world.Object]struct{}{}, stale: map[*world.Object]struct{}{}, stands: map[*world.Object]standing{},
	}
	g.Changed(criteria.Group.Workloads())
	w.Listen(g)
	return g
}

// Close stops following.
func (g *Goal) Close() { g.world.Unlisten(g) }

// Changed implements world.Listener.
func (g *Goal) Changed(objects []*world.Object) {
	for _, object := range objects {
		g.dirty[object] = struct{}{}
		if object.IsSelection() {
			maps.Copy(g.dirty, g.stale)
		}
	}
}

func (g *Goal) count(object *world.Object, s standing, sign int) {
	if !object.IsSelection() {
		g.objects[s] += sign
	} else if s != there {
		g.shortSelection += sign
	}
}

func (g *Goal) update() {
	if g.outage != g.world.Outage() {
		g.outage = g.world.Outage()
		g.Changed(g.Group.Workloads())
	}
	if len(g.dirty) == 0 {
		return
	}
	for object := range g.dirty {
		if before, counted := g.stands[object]; counted {
			g.count(object, before, -1)
			delete(g.stands, object)
		}
		if g.Group.Has(object) {
			g.stands[object] = g.ReasonFor(object).standing()
			g.count(object, g.stands[object], 1)
		}
		delete(g.stale, object)
		if g.stands[object] != there && object.Stale && g.Expect.HasPodCounts() {
			g.stale[object] = struct{}{}
		}
	}
	g.dirty = map[*world.Object]struct{}{} // clearing one that was once large is not cheap
}

func (g *Goal) total() int {
	return g.objects[short] + g.objects[there] + g.objects[unknown] + g.objects[lost]
}

func (g *Goal) wanted() int {
	if g.Count != nil {
		return *g.Count
	}
	return g.total()
}

// Reached implements Wait.
func (g *Goal) Reached() bool {
	g.update()
	if g.objects[there] != g.wanted() || !g.countsMatch() {
		return false
	}
	if g.Count == nil {
		return g.shortSelection == 0
	}
	// A count of 0 is about all the objects: each must be known not to match, or else be gone.
	asks := g.State != "" || g.Condition != ""
	return *g.Count > 0 || g.objects[unknown] == 0 && (asks || g.total() == 0)
}

// Lasting says whether a goal that is reached ought to stay so. Others may be a moment in passing.
func (g *Goal) Lasting() bool {
	return g.State == "" && g.Condition == "" && g.Count == nil && !g.CountsOnly
}

func (g *Goal) pods() world.Counts {
	return g.Group.Pods.Plus(world.Counts{Failed: g.Earlier.Failed, Seen: g.Earlier.Seen, Removed: g.Earlier.Seen})
}

func (g *Goal) countsMatch() bool {
	pods := g.pods()
	if !allMatch(tallies(g.Expect, pods, g.Group.States)) {
		return false
	}
	if g.Expect.PodsPending == nil {
		return true
	}
	// Every pod must have had its turn, with the nodes that there are now.
	return (pods.Blocked == pods.Pending || *g.Expect.PodsPending == 0 && !g.CountsOnly) && !g.awaitsRetry()
}

// awaitsRetry looks for a refusal that the scheduler made before the latest node came.
func (g *Goal) awaitsRetry() (awaits bool) {
	if w := g.world; g.Group.Pods.Blocked > 0 && w.HasNewNode() {
		g.Group.EachPod(func(pod *world.Pod, _ *world.Object) {
			awaits = awaits || pod.Live() && pod.Blocker == timeline.Unschedulable && pod.Refused < w.LastNode
		})
	}
	return awaits
}

// Hopeless implements Wait.
func (g *Goal) Hopeless() bool {
	g.update()
	// Failed pods stay so for as long as their objects are the run's.
	if want := g.Expect.PodsFailed; want != nil && g.Earlier.Failed > *want {
		return true
	}
	if g.CountsOnly {
		return false
	}
	for _, final := range []state.State{state.Failed, state.Completed} {
		if want, counted := g.Expect.States[final]; counted && g.Group.States[final] > want {
			return true
		}
	}
	return g.objects[lost] > 0 && g.wanted() >= g.total()
}

// Checks records every expectation but placement as it stands.
func (g *Goal) Checks() []result.Check {
	g.update()
	checks := countChecks(g.world, g.Expect, g.Group, g.pods())
	if g.State == "" && g.Condition == "" && g.Count == nil {
		return checks
	}
	f := finding{
		name: "objects", want: text.Number(g.wanted()), got: text.Number(g.objects[there]),
		holds: g.objects[there] == g.wanted(), saw: g.total() - g.objects[unknown],
	}
	if g.State != "" {
		f.name, f.want, f.got = "state", f.want+" "+string(g.State), f.got+" "+string(g.State)
	}
	switch {
	case g.objects[unknown] > 0 && g.objects[there] == 0:
		f.noEvidence = text.Plural(g.objects[unknown], "object") + " cannot be judged"
	case g.Condition != "" && g.Count == nil && g.total() == 0:
		f.noEvidence = "there is no object to ask"
	case g.State != "" && g.Count == nil && withStates(g.Group) == 0 && (g.total() == 0 || g.Group == g.world.All):
		f.noEvidence = "no object has a state"
	}
	return append(checks, f.check())
}

// Accept settles the past: the step has passed with the workloads as they are.
func (g *Goal) Accept(by *world.Requester) {
	for _, object := range g.Group.Workloads() {
		if g.Before != nil && g.ReasonFor(object) == RunsAgain {
			g.world.Resume(object, g.Before[object])
			continue
		}
		atGoal := object.Passive || object.State == object.Goal && podsReason(object, 0, g.outage) == AtGoal
		if object.IsSelection() {
			atGoal = object.Pods.Seen > 0 && object.Pods.Active() == object.Pods.Ready
		}
		// A step that only counts, or waits for some, has not looked at what was left on its way.
		glanced := g.CountsOnly || g.stands[object] != there
		onItsWay := object.Unawaited() != nil && !atGoal && object.Pods.Blocked == 0 && !object.Finished()
		// Nor does a count that says nothing of missing pods expect that a workload has fallen short.
		unforeseen := g.CountsOnly && !g.Expect.AllowsShortfall() && !g.Outer.AllowsShortfall() && object.Reached && !atGoal
		if !object.DeleteRequested && !g.standsBy(object) && !unforeseen && (!glanced || !onItsWay) {
			g.world.Accept(object, atGoal, by)
		}
	}
}

// Patience is how long its slowest kind may go without progress.
func (g *Goal) Patience() (patience time.Duration) {
	for _, object := range g.Group.Objects() {
		patience = max(patience, object.Rules.Timeout)
	}
	return patience
}

// Progress counts pods where their number is known, and otherwise objects.
func (g *Goal) Progress() Progress {
	g.update()
	if g.Condition == "" && g.Count == nil && len(g.Expect.States) == 0 {
		if pods, known := g.podProgress(); known {
			return pods
		}
	}
	noun := "objects ready"
	if g.Condition != "" {
		noun = fmt.Sprintf("objects meet %q", g.Condition)
	} else if g.State != "" {
		noun = "objects " + string(g.State)
	}
	if g.Count == nil && g.shortSelection > 0 {
		return Progress{g.objects[there], g.wanted() + g.shortSelection, "objects and podSelectors ready"}
	}
	return Progress{g.objects[there], g.wanted(), noun}
}

func (g *Goal) podProgress() (p Progress, known bool) {
	p, known = Progress{Done: g.Group.Pods.Ready, Noun: "pods Ready"}, true
	completes := false
	for _, object := range g.Group.Workloads() {
		if outdated := object.Outdated(); outdated > 0 && object.Selection == nil && !positive(g.Expect.PodsPending) {
			p.Done, p.Noun = p.Done-outdated, "pods updated and Ready"
		}
		n, ok := expectedPods(object)
		p.Total, known = p.Total+n, known && (ok || object.Passive && !object.IsSelection())
		completes = completes || object.Goal == state.Completed
	}
	if g.Expect.PodsReady != nil && g.Expect.PodsCompleted == nil {
		return Progress{p.Done, *g.Expect.PodsReady, p.Noun}, true
	}
	if completes {
		p.Noun = "pods Ready or Completed"
	}
	p.Done += g.Group.Pods.Completed
	return p, known && p.Total > 0
}
