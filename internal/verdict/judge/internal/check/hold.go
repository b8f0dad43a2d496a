package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Hold judges expectations after every single event, so that a dip of a
// millisecond breaks it. Without any, each workload's counts must stay as they
// were, and a custom object that was Running must not stop being so.
type Hold struct {
	world  *world.World
	group  *world.Group
	expect plan.Expect
	held   Held
	began  time.Duration
	// Until is when it has lasted long enough.
	Until time.Duration
	// leaving holds what an earlier step deleted, whose pods may go meanwhile.
	leaving map[*world.Object]bool
	// first and now hold the other workloads' pods, and were and are their sums.
	first, now map[*world.Object]world.Counts
	were, are  world.Counts
	// running holds the custom objects that were, and fell counts those that no longer are.
	running map[*world.Object]bool
	fell    int
	// vanished says that all of a target went, and that no step expected it.
	vanished bool

	checks []result.Check
	// Broken is set when an expectation stops holding. Its reason says which.
	Broken   *outcome.Failure
	BrokenAt time.Duration
}

// NewHold starts to hold. Close ends that.
func NewHold(w *world.World, group *world.Group, expect plan.Expect, duration time.Duration) *Hold {
	return NewHoldOf(w, group, expect, duration, Held{})
}

// NewHoldOf also holds a condition.
func NewHoldOf(w *world.World, group *world.Group, expect plan.Expect, duration time.Duration, held Held) *Hold {
	h := &Hold{
		world: w, group: group, expect: expect, held: held, began: w.Now, leaving: map[*world.Object]bool{}, now: map[*world.Object]world.Counts{},
		running: map[*world.Object]bool{}, Until: w.Now + duration,
	}
	for _, object := range group.Workloads() {
		if object.DeleteRequested {
			h.leaving[object] = true
		} else {
			h.now[object], h.are = object.Counted(), h.are.Plus(object.Counted())
			if !object.BuiltIn && !object.Passive && object.State == state.Running && object.Goal == state.Running {
				h.running[object] = true
			}
		}
	}
	h.vanished = group != w.All && group.Lost > 0 && group.Lost == withStates(group) &&
		!slices.ContainsFunc(group.Workloads(), func(object *world.Object) bool { return object.Accepted })
	h.first, h.were = maps.Clone(h.now), h.are
	h.Changed(cmp.Or(held.Objects, &world.Group{}).Objects())
	w.Listen(h)
	return h
}

// SecondsHeld is the noun of a hold's progress.
const SecondsHeld = "seconds held"

// Reached implements Wait: there is nothing more to wait for once it has broken.
func (h *Hold) Reached() bool { return h.Broken != nil || h.world.Now >= h.Until }

// Hopeless implements Wait.
func (h *Hold) Hopeless() bool { return false }

// Patience implements Wait.
func (h *Hold) Patience() time.Duration { return 0 }

// Progress implements Wait.
func (h *Hold) Progress() Progress {
	return Progress{int((h.world.Now - h.began).Seconds()), int((h.Until - h.began).Seconds()), SecondsHeld}
}

// Explain implements Wait. Only time stands in the way.
func (h *Hold) Explain(Environment) Diagnosis { return Diagnosis{} }

func (h *Hold) unchanging() bool {
	return !h.expect.HasCounts() && h.expect.State == "" && h.held.Objects == nil
}

func visible(c world.Counts) [4]int { return [4]int{c.Ready, c.Completed, c.Failed, c.Pending} }

// Changed implements world.Listener.
func (h *Hold) Changed(objects []*world.Object) {
	if h.Broken != nil {
		return
	}
	moved := h.vanished
	for _, object := range objects {
		var pods world.Counts
		if h.group.Has(object) && !h.leaving[object] {
			pods = object.Counted()
		}
		if before := h.now[object]; pods != before {
			h.now[object], h.are = pods, h.are.Plus(pods).Minus(before)
		}
		if h.unchanging() && h.running[object] && (object.Gone || object.State != state.Running) {
			h.fell++
		}
		moved = moved || visible(pods) != visible(h.first[object]) || h.fell > 0
	}
	if h.unchanging() && moved || !allMatch(tallies(h.expect, h.are, h.group.States)) || !h.inState() || slices.ContainsFunc(objects, h.conditionBreaks) {
		h.checks = h.judge()
		d := h.explain()
		h.Broken, h.BrokenAt = d.Failure(cmp.Or(Faults(h.checks), "pods changed")), h.world.Now
	}
}

func (h *Hold) inState() bool {
	s := h.expect.State
	return s == "" || h.group.Lost == 0 && h.group.States[s] > 0 && h.group.States[s] == withStates(h.group)
}

// Close stops holding, and returns the checks as they were when it broke, or else are now.
func (h *Hold) Close() []result.Check {
	h.world.Unlisten(h)
	if h.Broken != nil {
		return h.checks
	}
	// "No pod is Ready" can only be about the pods that were deleted.
	if h.expect.PodsReady != nil && *h.expect.PodsReady == 0 {
		h.are.Ready = h.group.Pods.Ready
	}
	return h.judge()
}

func (h *Hold) judge() []result.Check {
	if h.unchanging() {
		return h.judgeUnchanged()
	}
	checks := countChecks(h.world, h.expect, h.group, h.are)
	if h.held.Objects != nil {
		checks = append(checks, h.judgeCondition())
	}
	if i := slices.IndexFunc(h.group.Workloads(), (*world.Object).StatusPredatesFault); i >= 0 && (h.expect.State != "" || len(h.expect.States) > 0) {
		return append(checks, finding{name: "state", want: "a current status", noEvidence: fmt.Sprintf("the status of %s is from before the fault", h.group.Workloads()[i])}.check())
	}
	if s := h.expect.State; s != "" {
		f := finding{
			name: "state", want: fmt.Sprintf("%d %s", withStates(h.group), s), got: fmt.Sprintf("%d %s, %d deleted", h.group.States[s], s, h.group.Lost),
			holds: h.inState(), saw: withStates(h.group),
		}
		if f.saw == 0 {
			f.noEvidence = "no object has a state"
		} else if i := slices.IndexFunc(h.group.Workloads(), func(object *world.Object) bool { return isStale(object, h.expect) }); i >= 0 && f.holds {
			f.noEvidence = fmt.Sprintf("the status of %s is from before its change", h.group.Workloads()[i])
		}
		checks = append(checks, f.check())
	}
	return checks
}

// judgeUnchanged has no checks if there is nothing to hold.
func (h *Hold) judgeUnchanged() (checks []result.Check) {
	if h.vanished {
		return []result.Check{finding{name: "objects", want: "as they were", noEvidence: "the target's workloads were gone before the hold began"}.check()}
	}
	if were, are := h.were, h.are; are.Seen > 0 {
		are.Blocked = are.Pending // here, any pod that has not started counts
		unchanged := plan.Expect{PodsReady: &were.Ready, PodsCompleted: &were.Completed, PodsFailed: &were.Failed, PodsPending: &were.Pending}
		checks = countChecks(h.world, unchanged, h.group, are)
	}
	if n := len(h.running); n > 0 {
		checks = append(checks, finding{name: "state", want: fmt.Sprint(n, " Running"), got: fmt.Sprint(max(0, n-h.fell), " Running"), holds: h.fell == 0, saw: n}.check())
	}
	return checks
}

func (h *Hold) explain() Diagnosis {
	d := &explainer{world: h.world}
	if h.held.Objects != nil {
		h.explainCondition(d)
	}
	for _, object := range h.group.Workloads() {
		if now, first := h.now[object].Working(), h.first[object].Working(); now < first && object.Kind != "Pod" {
			d.short = append(d.short, result.Shortfall{Workload: object.String(), Working: now, Wanted: first})
		}
		if object.State != cmp.Or(h.expect.State, object.Goal) && !object.Passive && !h.leaving[object] && (h.expect.State != "" || !object.Accepted) {
			d.add(1, cause{subject: object.Kind + " " + string(object.State), message: object.Reason}, object.Name, 0)
		}
	}
	h.group.EachPod(func(pod *world.Pod, object *world.Object) {
		switch {
		case h.leaving[object]:
		case pod.Live() && (pod.Blocker != timeline.Unblocked || pod.Lost && pod.Down < h.began):
			d.pod(pod)
		case pod.Down < h.began && pod.Created < h.began:
		case pod.Down < h.began:
			d.add(1, cause{class: createdMeanwhile}, pod.Name, 0)
		case pod.Deleting:
			d.add(1, cause{class: deleted, message: forcedOut[pod.Disruption]}, pod.Name, 0)
		case pod.Lost || h.world.Nodes[pod.Node] != nil && !h.world.Nodes[pod.Node].Ready:
			d.add(1, cause{class: stoppedBeingReady, message: "node " + pod.Node + " is down"}, pod.Name, 0)
		case pod.Ended():
			d.add(1, cause{subject: string(pod.Phase)}, pod.Name, 0)
		default:
			d.add(1, cause{class: stoppedBeingReady, message: pod.Message}, pod.Name, 0)
		}
	})
	return d.Diagnosis
}

// NothingHeld is the check of a hold that had no other.
func NothingHeld() result.Check {
	return finding{name: "objects", want: "as they were", noEvidence: "there is no pod or Running object to hold; to let time pass, use sleep"}.check()
}
