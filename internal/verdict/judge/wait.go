package judge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// applyWait reports whether an event starts a wait.
func (s *step) applyWait(event timeline.Event) bool {
	w := s.world
	nodePatience := check.DefaultPatience + s.judge.run.NodeGracePeriod
	switch e := event.(type) {
	case timeline.AwaitGoal:
		s.awaitVerbsGoal(e)
	case timeline.AwaitExpectations:
		s.awaitExpectations()
	case timeline.AwaitNodes:
		wait := &waiting{Wait: check.NodesChanged(w, e.Nodes, e.Change, nodePatience)}
		if e.Change == timeline.NodesAdded {
			// New nodes are scalesim's own work, so their failing is no verdict on the user's.
			wait.blame = func(failure *outcome.Failure) error { return errors.New("nodes: " + failure.Error()) }
		}
		if e.Change == timeline.NodesPatched {
			// A node looks the same before the patch as after Kubernetes' answer to it.
			s.require(Barrier, w.Now, func() { s.await(wait) })
		} else {
			s.await(wait)
		}
	case timeline.AwaitTaintEvictions:
		s.await(&waiting{Wait: check.TaintEvictions(w, s.pods(e.Pods))})
	case timeline.AwaitPodsDown:
		patience := time.Minute
		if len(s.nodes) > 0 {
			patience = nodePatience
		}
		s.await(&waiting{Wait: check.PodsDown(w, s.pods(e.Pods), s.began, patience)})
	case timeline.AwaitPodsGone:
		s.await(&waiting{Wait: check.PodsGone(s.pods(e.Pods))})
	case timeline.AwaitEvictions:
		return s.awaitEvictions(e.Pods)
	case timeline.AwaitOthers:
		s.accounting = true
		s.awaitOthers(s.last && s.in.owner == nil)
	case timeline.AwaitDeletion:
		if !s.spec.NoWait {
			s.await(&waiting{Wait: check.NewDeletion(w, s.group, s.before.Exist), reached: s.awaitLeftovers})
		}
	case timeline.AwaitDropped:
		s.awaitDropped(e.Objects)
	case timeline.AwaitRestored:
		s.awaitRestored(e.Pods)
	case timeline.AwaitMatch:
		s.awaitMatch(e.Source)
	case timeline.AwaitHold:
		s.hold(e.Duration)
	case timeline.AwaitStableNodes:
		s.awaitStableNodes(e.For)
	default:
		return false
	}
	return true
}

func (s *step) awaitVerbsGoal(e timeline.AwaitGoal) {
	criteria := check.Criteria{State: e.State, Condition: e.Condition, Count: e.Count, Requested: e.Requested, Insists: e.Insists}
	if s.fault == nil {
		criteria = s.withCondition(criteria)
	}
	switch {
	case s.fault != nil:
		criteria = s.fault.recovery
	case s.apart != nil:
		s.awaitObjects(criteria, func() {})
		return
	case e.Some:
		criteria.Before = s.untouched
	case s.autoscalers != nil:
		criteria.Rested = s.autoscalers.Read.Count > 0
	case !e.Requested && e.State == "" && e.Condition == "" && e.Count == nil:
		if load := takeLoad(s.group); load != nil {
			s.awaitAutoscalers(s.group, load, func() { s.awaitVerbsGoal(e) })
			return
		}
	}
	found := len(s.group.Objects())
	s.awaitGoal(criteria, func() {
		if e.Requested && !e.Some {
			s.warnOfPods()
		}
		// After a delete, finding nothing is the point.
		if found+len(s.group.Objects()) == 0 && s.world.Retired.Seen == 0 && (criteria.State != "" || criteria.Condition != "") {
			s.checks = append(s.checks, check.NothingFound(cmp.Or(e.Kind, "object")))
		}
		// The quiet that showed the autoscalers to be at rest is not part of the step's time.
		if s.autoscalers != nil && s.world.LastChange > s.began {
			s.ended = min(s.ended, s.world.LastChange)
		}
	})
}

// takeLoad lists the resources of the loads on a group that no step has waited for yet.
func takeLoad(group *world.Group) (load []corev1.ResourceName) {
	for _, object := range group.Workloads() {
		load, object.Loaded = append(load, object.Loaded...), nil
	}
	slices.Sort(load)
	return slices.Compact(load)
}

// awaitGoal waits, unless the step has wait: false, until its objects meet some criteria
// and its expectations come true, and records those. If they do, it calls passed.
func (s *step) awaitGoal(criteria check.Criteria, passed func()) {
	if s.spec.NoWait {
		return
	}
	w := s.world
	criteria.Group, criteria.Expect, criteria.Outer = s.group, s.spec.Expect, s.outerExpect()
	if s.spec.Traits.Has(plan.Nests) {
		criteria.Earlier = w.Retired.Minus(s.retired)
	}
	goal := check.NewGoal(w, criteria, s.began)
	var checks []result.Check
	var pods world.Counts
	note := func() { checks, pods = goal.Checks(), s.group.Pods }
	confirm := func() {
		// Watches that lag by different amounts can show a state that there never was, so
		// the goal must still hold. A step beside this one, though, may well have moved things on.
		if goal.Lasting() && !s.environment().Siblings {
			if !goal.Reached() {
				s.ended = 0
				s.watch()
				return
			}
			if pods != s.group.Pods {
				s.ended = max(s.ended, w.LastChange) // the last pods were seen late
			}
			note()
		} else if criteria.Condition != "" && !s.spec.Expect.HasCounts() {
			pods = s.group.Pods // the status that met it may have been seen before the pods that it counts
		}
		s.placed = s.placement().Checks(s.spec.Expect.Placement)
		goal.Accept(s.requester)
		s.endWait()
		passed()
	}
	s.ended = 0
	s.await(&waiting{
		Wait: goal, blame: s.blameAutoscalers,
		reached: func() {
			if s.ended = w.Now; s.fault != nil {
				s.fault.whole = goal.Whole()
			}
			note()
			s.require(Barrier, w.Now, confirm)
		},
		closed: func() {
			if s.err != nil {
				note()
			}
			goal.Close()
			s.record(pods, checks)
		},
	})
}

// record notes the step's verdict on its expectations.
func (s *step) record(pods world.Counts, checks []result.Check) {
	s.judged, s.checks = true, append(s.checks, checks...)
	s.countPods(pods)
}

func (s *step) blameAutoscalers(failure *outcome.Failure) error {
	if s.autoscalers != nil && len(s.autoscalers.Read.Capped) > 0 {
		failure.Hint = strings.TrimSpace(failure.Hint + "\n  HorizontalPodAutoscaler " + text.Few(s.autoscalers.Read.Capped) + " wants more than its maxReplicas")
	}
	return failure
}

// warnOfPods points out what a goal that has been reached can hide.
func (s *step) warnOfPods() {
	var refused, idle []string
	s.group.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.Rejection != "" {
			refused = append(refused, pod.Name+" ("+pod.Rejection+")")
		}
	})
	if slices.Sort(refused); len(refused) > 0 {
		s.judge.warn("nodes refused %s that had been bound to them: %s", text.Plural(len(refused), "pod"), text.Few(refused))
	}
	for _, object := range s.group.Workloads() {
		// One that fits no node is Running.
		if object.Kind == "DaemonSet" && object.Pods.Exist == 0 {
			idle = append(idle, object.Name)
		}
	}
	if len(idle) > 0 {
		s.judge.warn("no fake node matches DaemonSet %s, so it has no pods", text.Few(idle))
	}
}

func (s *step) awaitExpectations() {
	expect := s.spec.Expect
	expect.Condition = ""
	switch {
	case s.spec.Settles:
		s.await(&waiting{Wait: check.Settled(s.group)})
	case !s.asked && s.spec.Expect.Condition != "" && s.err == nil:
		s.require(Barrier, s.world.Now, func() { s.awaitCondition(s.awaitExpectations) })
	case !s.judged && expect.Any() && s.err == nil:
		// The verb has not looked at what its writes did, and some may be another program's.
		s.require(Barrier, s.world.Now, func() {
			s.awaitGoal(check.Criteria{CountsOnly: expect.HasCounts() && expect.State == ""}, func() {})
		})
	}
}

func (s *step) awaitEvictions(uids []types.UID) bool {
	if s.fault == nil {
		return false
	}
	e := s.fault.evictions
	e.Goal, e.Total, e.Left = check.NewGoal(s.world, check.Criteria{Group: s.group}, s.began), len(uids), map[types.UID]*world.Pod{}
	for _, pod := range s.pods(uids) {
		if !s.fault.evicted.Has(pod.UID) {
			e.Left[pod.UID] = pod
		}
	}
	s.await(&waiting{Wait: e, closed: e.Close})
	return true
}

// awaitLeftovers follows a delete, whose objects and pods are gone. It waits for dependants of every
// other kind, and fails for those that stay. Nothing can watch all kinds cheaply, so they
// are listed; the list that finds nothing is not counted into the step's time.
func (s *step) awaitLeftovers() {
	w := s.world
	s.collect()
	leftovers := &check.Leftovers{Deleted: map[types.UID]bool{}, Baseline: s.judge.baseline}
	for _, object := range s.group.Objects() {
		object.Walk(func(below *world.Object) { leftovers.Deleted[below.UID] = true })
	}
	s.record(world.Counts{}, check.Emptied(w, s.spec.Expect))
	w.Forget(s.group)
	emptied := w.Now
	var look func()
	look = func() {
		s.ended = s.listed.Since
		switch failure, final := leftovers.Judge(w, s.listed.Objects, s.environment()); {
		case failure == nil:
			s.endWait()
		case final:
			s.fail(failure)
		default:
			s.wait.late = failure
			s.require(Inventory, w.Now+min((w.Now-emptied)/2, time.Second/2), look)
		}
	}
	s.require(Inventory, w.Now, look)
}

func (s *step) hold(duration time.Duration) {
	w := s.world
	var held check.Held
	if s.asked = true; s.spec.Expect.Condition != "" {
		s.gather()
		held = check.Held{Objects: s.objects(), ID: s.asks}
	}
	hold := check.NewHoldOf(w, s.group, s.spec.Expect, duration, held)
	s.await(&waiting{
		Wait: hold, timed: true,
		reached: func() {
			s.ended = min(w.Now, hold.Until)
			// Events from the last moments may still be on their way.
			s.require(Barrier, w.Now, s.endWait)
		},
		closed: func() {
			s.record(s.group.Pods, hold.Close())
			s.placed = s.placement().Checks(s.spec.Expect.Placement)
			// That processes under test have stayed up is something seen too.
			if len(s.checks)+len(s.placed)+len(s.spec.Limits) == 0 && (s.group != w.All || !s.judge.run.Operators) {
				s.checks = append(s.checks, check.NothingHeld())
			}
			if failure := hold.Broken; failure != nil {
				failure.Reason = fmt.Sprintf("held for %s of %s: %s", (hold.BrokenAt - s.began).Round(time.Millisecond), duration, failure.Reason)
				s.err = failure
			}
		},
	})
}

func (s *step) placement() check.Placement {
	return check.Placement{World: s.world, Group: s.group, Environment: s.environment(), Began: s.began, Throughout: s.spec.Traits.Has(plan.Throughout)}
}

// confirmGangs sees out a binding that the step ended in the middle of, outside the step's time.
func (s *step) confirmGangs() {
	wanted := s.spec.Expect.Placement
	if s.err != nil || check.Faults(s.checks)+check.Faults(s.placed) != "" || !s.placement().Binding(wanted) {
		return
	}
	s.require(Barrier, s.world.Now+check.BindingMoment, func() {
		if unbound := s.placement().Unbound(wanted); len(unbound) > 0 {
			s.placed = append(slices.DeleteFunc(s.placed, func(c result.Check) bool { return c.Name() == unbound[0].Name() }), unbound...)
		}
	})
}
