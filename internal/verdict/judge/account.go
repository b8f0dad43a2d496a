package judge

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// awaitOthers is the check that nobody has to write: each workload that has reached its goal is still at
// it when a step ends, unless a step has caused or expected less. It is not part of the step's time.
func (s *step) awaitOthers(runEnds bool) {
	s.excuse()
	// A step around it, or the one that waits for what it has started, answers for all that is under way.
	later := s.judge.branches > 0 || s.spec.NoWait && !runEnds || s.in.owner.orOuter(func(s *step) bool { return s.spec.Expect.AllowsShortfall() })
	if s.err != nil || later {
		return
	}
	w := s.world
	s.ended = cmp.Or(s.ended, w.Now)
	account := func() {
		s.excuse()
		if fallen := check.Account(w, runEnds); len(fallen) > 0 {
			shortfall := check.NewShortfall(w, fallen, runEnds)
			s.await(&waiting{Wait: shortfall, group: shortfall.Group, closed: shortfall.Close, blame: blameShortfall})
		}
	}
	scaled := func(object *world.Object) bool { return w.AutoscalerOf(object) != nil && object.Pods.Ready > 0 }
	if runEnds && s.judge.run.Metrics && slices.ContainsFunc(w.All.Workloads(), scaled) {
		// What an autoscaler is about to ask for is part of the goal too.
		s.awaitAutoscalers(w.All, nil, func() { s.require(Barrier, w.Now, account) })
	} else {
		s.require(Barrier, s.ended, account)
	}
}

// excuse lets off the workloads whose shortfall the step, or one around it, has caused or expects.
func (s *step) excuse() {
	j, letOff := s.judge, func(group *world.Group) {
		for _, object := range group.Workloads() {
			object.Reached = false
		}
	}
	s.orOuter(func(s *step) bool {
		for _, target := range s.spec.Expect.MayFallShort {
			letOff(cmp.Or(s.in.target(target), &world.Group{}))
		}
		return false
	})
	if s.spec.Traits.Has(plan.Throughout) && s.spec.Expect.AllowsShortfall() {
		letOff(s.group)
	}
	for _, object := range s.world.All.Workloads() {
		// A delete takes with it what depends on its objects, such as all that is in a namespace.
		going := object.Gone || object.State == state.Terminating
		if s.spec.Traits.Has(plan.Removes) && going || object.Namespace != "" && !j.namespaces.Has(object.Namespace) {
			object.Reached = false
		}
	}
}

func blameShortfall(failure *outcome.Failure) error {
	failure.Reason = "workloads of earlier steps are no longer at their goals: " + failure.Reason
	failure.Hint = strings.TrimSpace(failure.Hint + "\n  if that is meant, name their apply step in this one's expect.mayFallShort")
	return failure
}

// awaitAutoscalers waits until those of a group's pods have done all that a load on some resources makes them do, since
// until then a count may be one in passing. With no load, it only gives them the time to ask for more pods.
func (s *step) awaitAutoscalers(group *world.Group, load []corev1.ResourceName, then func()) {
	s.autoscalers = &check.Autoscalers{World: s.world, Group: group, Load: load, Began: s.world.Now}
	s.await(&waiting{Wait: s.autoscalers, group: group, polls: true, reached: func() {
		s.endWait()
		then()
	}})
	s.pollAutoscalers()
}

func (s *step) pollAutoscalers() {
	if s.wait != nil {
		s.require(Autoscalers, s.world.Now, func() { s.need = Time })
	}
}
