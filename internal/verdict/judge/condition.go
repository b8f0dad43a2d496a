package judge

import (
	"cmp"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// subjects is the objects that a step's condition and objectReady are about.
type subjects struct {
	// apart is set if they are not those whose pods the step counts, as nodes never are. gathered says that it is the step's own.
	apart    *world.Group
	gathered bool
	// nodeTargets are the groups that the nodes which it creates or changes join.
	nodeTargets []*world.Group
	// asks is its own condition, and milestone what it has timed its objects to.
	asks      timeline.ID
	milestone world.Milestone
	// asked says that its expect.condition has been dealt with.
	asked bool
	// ofInner holds the objects of the steps inside it, if it has a condition, and whether they were seen to meet that.
	ofInner map[*world.Object]bool
}

func (s *step) objects() *world.Group { return cmp.Or(s.apart, s.group) }

func (s *step) trackNodes() {
	for q := range s.in.outward {
		q.targets[s.spec.Name] = cmp.Or(q.targets[s.spec.Name], &world.Group{OfNodes: true})
		s.nodeTargets = append(s.nodeTargets, q.targets[s.spec.Name])
	}
	s.apart = s.nodeTargets[0]
}

// outerAsker is the nearest step around this one that has a condition, or nil.
func (s *step) outerAsker() *step {
	outer := s.in.owner
	for outer != nil && outer.spec.Expect.Condition == "" {
		outer = outer.in.owner
	}
	return outer
}

// withCondition gives a verb's goal the condition that takes its place: the
// verb's own, the step's, or that of a step around it which ends with this one.
func (s *step) withCondition(criteria check.Criteria) check.Criteria {
	criteria.Step = s.asks
	switch {
	case criteria.Condition != "" || criteria.State != "":
	case s.spec.Expect.Condition != "":
		criteria.Condition = s.spec.Expect.Condition
	case s.outerExpect().Condition != "":
		criteria.Condition, criteria.Step = s.outerExpect().Condition, s.outerAsker().asks
	}
	s.asked, s.milestone = true, world.Milestone{State: cmp.Or(criteria.State, s.spec.Expect.State, s.outerExpect().State)}
	if criteria.Condition == "" {
		return criteria
	}
	s.milestone = world.Milestone{Condition: criteria.Step}
	if criteria.Requested {
		// It is not asked of those that the step's labels or kind have passed over.
		criteria.Bystanders = map[*world.Object]bool{}
		for _, object := range s.objects().Objects() {
			criteria.Bystanders[object] = !object.RequestedBy(s.requester)
		}
	}
	return criteria
}

// gather finds the objects of a step that has none of its own: those of the steps inside it, or else all the run's.
func (s *step) gather() {
	if s.apart != nil || s.group != s.world.All {
		return
	}
	deleted := func(object *world.Object) bool { return object.DeleteRequested }
	objects := slices.DeleteFunc(slices.Collect(maps.Keys(s.ofInner)), deleted)
	if len(objects) == 0 {
		objects = append(s.world.TrackedNodes.Objects(), slices.DeleteFunc(s.world.All.Objects(), deleted)...)
	}
	s.apart, s.gathered = s.world.GroupOf(objects), true
}

// awaitCondition is for a verb that has not looked at the step's condition.
func (s *step) awaitCondition(then func()) {
	s.gather()
	criteria := s.withCondition(check.Criteria{})
	// One that a step inside has seen to meet it need not meet it still.
	criteria.Bystanders = s.ofInner
	s.awaitObjects(criteria, then)
}

// awaitObjects waits for something of the step's objects alone, and leaves its other expectations for afterwards.
func (s *step) awaitObjects(criteria check.Criteria, then func()) {
	if s.spec.NoWait || criteria.Condition == "" && criteria.State == "" && criteria.Count == nil {
		return
	}
	criteria.Group = s.objects()
	goal := check.NewGoal(s.world, criteria, s.began)
	s.ended = 0
	s.await(&waiting{
		Wait: goal, group: criteria.Group,
		reached: func() {
			s.ended = s.world.Now
			s.endWait()
			then()
		},
		closed: func() {
			s.checks = append(s.checks, goal.Checks()...)
			goal.Close()
		},
	})
}

// takeArrivals moves to the step the samples of objects that are its own.
func (s *step) takeArrivals() {
	traits := s.spec.Traits
	if s.spec.NoWait || s.overflowed || !traits.Has(plan.TimesPods|plan.Nests) || traits.Has(plan.Fault|plan.Removes) {
		return
	}
	retimes := traits.Has(plan.OnlyWaits) && s.objects() != s.world.All || s.spec.Expect.Condition != ""
	sampler := world.ObjectSampler{
		Requester: s.requester, Milestone: s.milestone, Began: s.began, Retimes: retimes,
		Awaits: retimes || s.orOuter(func(s *step) bool { return metric.Limited(s.spec.Limits, metric.Objects) }),
	}
	arrived, unfinished := s.world.TakeArrivals(s.objects(), sampler)
	s.samples.Arrived, s.unarrived = append(s.samples.Arrived, arrived...), unfinished
}

// offerObjects tells a step around this one that has a condition which objects this one was about.
func (s *step) offerObjects() {
	outer := s.outerAsker()
	if outer == nil || s.spec.Traits.Has(plan.Removes) {
		return
	}
	if outer.ofInner == nil {
		outer.ofInner = map[*world.Object]bool{}
	}
	maps.DeleteFunc(outer.ofInner, func(object *world.Object, _ bool) bool { return object.DeleteRequested })
	maps.Copy(outer.ofInner, s.ofInner)
	met := s.err == nil && !s.spec.NoWait && s.milestone.Condition == outer.asks
	for _, object := range s.objects().Objects() {
		_, ofInner := s.ofInner[object]
		if ofInner || object.RequestedBy(s.requester) || s.changes == nil && s.objects() != s.world.All && (met || !s.queried) {
			outer.ofInner[object] = met
		}
	}
}

// noteObjectsServed counts the objects that the step's requests are divided by: those that reached their goal meanwhile.
func (s *step) noteObjectsServed(cost timeline.Metered) {
	for _, arrival := range s.samples.Arrivals() {
		if cost.API != nil && arrival.Ready >= cost.From {
			s.result.APIObjects++
		}
	}
}
