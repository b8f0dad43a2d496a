package judge

import (
	"cmp"
	"fmt"
	"maps"
	"time"

	"github.com/scalesim/scalesim/internal/judge/world"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

// Hold judges expectations after every single event, so that a dip of a
// millisecond breaks it. Without any, each workload's counts must stay as they were.
type Hold struct {
	world  *world.World
	group  *world.Group
	expect scenario.Expect
	began  time.Duration
	// leaving holds what an earlier step deleted, whose pods may go meanwhile.
	leaving map[*world.Object]bool
	// first and now hold the other workloads' pods, and were and are their sums.
	first, now map[*world.Object]world.Counts
	were, are  world.Counts

	checks []result.Check
	// Broken is set when an expectation stops holding. Its reason says which.
	Broken   *outcome.Failure
	BrokenAt time.Duration
}

// NewHold starts to hold. Close ends that.
func NewHold(w *world.World, group *world.Group, expect scenario.Expect) *Hold {
	h := &Hold{world: w, group: group, expect: expect, began: w.Now, leaving: map[*world.Object]bool{}, now: map[*world.Object]world.Counts{}}
	for _, object := range group.Workloads() {
		if object.Dismissed {
			h.leaving[object] = true
		} else {
			h.now[object], h.are = object.Counted(), h.are.Plus(object.Counted())
		}
	}
	h.first, h.were = maps.Clone(h.now), h.are
	h.Changed(nil)
	w.Listen(h)
	return h
}

func (h *Hold) unchanging() bool { return !h.expect.HasCounts() && h.expect.State == "" }

func visible(c world.Counts) [4]int { return [4]int{c.Ready, c.Completed, c.Failed, c.Pending} }

// Changed implements world.Listener.
func (h *Hold) Changed(objects []*world.Object) {
	if h.Broken != nil {
		return
	}
	moved := false
	for _, object := range objects {
		var pods world.Counts
		if h.group.Has(object) && !h.leaving[object] {
			pods = object.Counted()
		}
		if before := h.now[object]; pods != before {
			h.now[object], h.are = pods, h.are.Plus(pods).Minus(before)
		}
		moved = moved || visible(pods) != visible(h.first[object])
	}
	if h.unchanging() && moved || !allMatch(tallies(h.expect, h.are, h.group.States)) || !h.inState() {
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
		were, are := h.were, h.are
		if are.Seen == 0 {
			return nil // with no pods, it only lets time pass
		}
		are.Held = are.Pending
		return countChecks(scenario.Expect{PodsReady: &were.Ready, PodsCompleted: &were.Completed, PodsFailed: &were.Failed, PodsPending: &were.Pending}, h.group, are)
	}
	checks := countChecks(h.expect, h.group, h.are)
	if s := h.expect.State; s != "" {
		f := finding{
			name: "state", want: fmt.Sprintf("%d %s", withStates(h.group), s), got: fmt.Sprintf("%d %s, %d deleted", h.group.States[s], s, h.group.Lost),
			holds: h.inState(), saw: withStates(h.group),
		}
		if f.saw == 0 {
			f.noEvidence = "no object has a state"
		}
		checks = append(checks, f.check())
	}
	return checks
}

func (h *Hold) explain() (d Diagnosis) {
	for _, object := range h.group.Workloads() {
		if now, first := h.now[object].Working(), h.first[object].Working(); now < first && object.Kind != "Pod" {
			d.short = append(d.short, result.Shortfall{Workload: object.String(), Working: now, Wanted: first})
		}
		if s := h.expect.State; s != "" && object.State != s && !object.Passive && !h.leaving[object] {
			d.add(1, cause{subject: object.Kind + " " + string(object.State), message: object.Reason}, object.Name, 0)
		}
	}
	h.group.EachPod(func(pod *world.Pod, object *world.Object) {
		switch {
		case h.leaving[object] || pod.Down < h.began && pod.Created < h.began:
		case pod.Down < h.began:
			d.add(1, cause{class: createdMeanwhile}, pod.Name, 0)
		case pod.Deleting:
			d.add(1, cause{class: deleted}, pod.Name, 0)
		case pod.Ended():
			d.add(1, cause{subject: string(pod.Phase)}, pod.Name, 0)
		default:
			d.add(1, cause{class: stoppedBeingReady, message: pod.Message}, pod.Name, 0)
		}
	})
	return d
}
