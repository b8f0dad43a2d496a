package judge

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// requests is what a step has asked of objects.
type requests struct {
	// creates are the groups that its new objects join, and selection what stands for their pods.
	creates   []*world.Group
	selection *world.Object
	queried   bool
	// commands counts its programs, whose effects may show until it ends.
	commands int
	// changes holds the requests that have no answer yet.
	changes map[types.UID]change
	// untouched holds how the accepted objects stood that it has not changed.
	untouched map[*world.Object]world.Standing
}

type change struct {
	world.Request
	// asked is the state that the object's spec asked for until then.
	asked state.State
}

func (s *step) request() world.Request { return world.Request{At: s.world.Now, By: s.requester} }

// applyRequest reports whether an event is about what a verb does with objects.
func (s *step) applyRequest(event timeline.Event) bool {
	w := s.world
	switch e := event.(type) {
	case timeline.Targeted:
		s.target(e.Target)
	case timeline.Creating:
		s.create(e.PodSelector)
	case timeline.TrackingNodes:
		s.trackNodes()
	case timeline.NodeWritten:
		w.TrackNode(world.Answer{Request: world.Request{At: e.Requested, By: s.requester}, Object: e.Object}, s.nodeTargets...)
	case timeline.Querying:
		s.group, s.queried = w.NewQuery(s.id), true
	case timeline.ActsOn:
		s.result.Objects = e.Objects
	case timeline.Created:
		w.Track(world.Answer{Request: world.Request{At: e.Requested, By: s.requester}, Object: e.Object, Goal: e.Goal, Selection: s.selection}, s.creates...)
	case timeline.Changing:
		s.change(w.Object(e.UID))
	case timeline.Changed:
		asked, known := s.changes[e.Object.UID]
		if !known {
			return true // a step beside this one has deleted it
		}
		delete(s.changes, e.Object.UID)
		answer := world.Answer{Request: asked.Request, Object: e.Object}
		if e.SetsGoal && e.Object.Asks != asked.asked {
			answer.Goal = e.Object.Asks
		}
		w.Track(answer)
		w.Object(e.Object.UID).Changing = false
	case timeline.Deleting:
		if object := w.Object(e.UID); object != nil {
			w.RequestDelete(object, s.request())
		}
	case timeline.LoadSet:
		for _, object := range s.group.Objects() {
			// Pods that an autoscaler adds are timed from here. What an earlier step accepted stands, unless this one looks again.
			accepted, reached := object.Accepted && !s.spec.HasChecks(), object.Reached
			w.Ask(object, s.request())
			object.Accepted, object.Reached, object.Loaded = object.Accepted || accepted, reached, e.Resources
		}
	case timeline.CommandStarted:
		w.Commands, s.commands, s.judge.ranCommand = w.Commands+1, s.commands+1, true
	case timeline.FellBehind:
		if check.FellBehind(e) {
			pace := map[bool]string{false: "rate", true: "trace's arrival times"}[e.Trace]
			why := fmt.Sprintf("step %s fell up to %s behind its %s", s.spec.Name, e.Lag.Round(100*time.Millisecond), pace)
			// A burst always lags by the time of its answers, so a trace puts in doubt only what its lag could tip.
			if s.judge.unreliable("%s", why); e.Trace {
				s.lagged(check.Lagged(why, e.Lag.Seconds()*cmp.Or(s.judge.run.TimeScale, 1)))
			} else {
				s.doubts, s.behindRate = append(s.doubts, check.Eased(why)), true
			}
		}
	case timeline.Repeating:
		s.repeat(e)
	case timeline.IterationEnded:
		s.cycles.Add(e.Cycle)
		// The first iteration is a warm-up.
		if s.lateKinds = e.Kinds; e.Iteration <= 1 {
			s.earlyKinds = e.Kinds
		}
	case timeline.Degraded:
		s.degrade(e)
	case timeline.Settled:
		s.result.Settled = &e.Settled
	default:
		return false
	}
	return true
}

// target leaves the step with all the run's objects if it names none.
func (s *step) target(name string) {
	if name == "" {
		return
	}
	if s.group = s.in.target(name); s.group != nil {
		if s.group.OfNodes {
			s.apart, s.group = s.group, s.world.All
		}
		s.before = s.group.Pods
		return
	}
	s.group = &world.Group{}
	s.fail(outcome.BadInput("step %s: target %q has not been applied", s.result.Name, name))
}

func (s *step) create(podSelector map[string]string) {
	j, name := s.judge, s.spec.Name
	for q := range s.in.outward {
		q.targets[name] = cmp.Or(q.targets[name], &world.Group{})
		s.creates = append(s.creates, q.targets[name])
	}
	s.group = s.creates[0]
	if len(podSelector) == 0 {
		return
	}
	selector := labels.SelectorFromSet(podSelector)
	s.selection = s.world.Select(name, func(pod *world.Pod) bool {
		// It keeps off the pods of a cluster's other users.
		node := j.world.Nodes[pod.Node]
		ours := !j.run.Confined || pod.Namespace == j.run.Namespace || j.namespaces.Has(pod.Namespace) || node != nil && node.Mine
		return ours && selector.Matches(labels.Set(pod.Labels))
	}, s.creates...)
}

func (s *step) change(object *world.Object) {
	if s.changes == nil {
		s.changes, s.untouched = map[types.UID]change{}, check.Accepted(s.group)
	}
	if object != nil {
		s.changes[object.UID] = change{s.request(), object.Asks}
		delete(s.untouched, object)
		object.Changing = true
		s.world.Ask(object, s.request())
	}
}

func (s *step) repeat(e timeline.Repeating) {
	if s.result.Times = e.Times; e.Times == 0 {
		s.dropSamples()
	}
	s.atActionEnd = append(s.atActionEnd, func() {
		s.result.Cycles = s.cycles.Items()
		if e.Soak != nil && s.err == nil {
			s.checks = append(check.Soak(*e.Soak, s.result.Cycles, e.Processes, check.Grown(s.earlyKinds, s.lateKinds)...), s.checks...)
		}
	})
}

func (s *step) degrade(e timeline.Degraded) {
	s.result.Degraded = &e.Hits
	hit, unmet := check.Degradation(e.Hits, e.Asked)
	s.atActionEnd = append(s.atActionEnd, func() {
		if s.err != nil || e.MayMiss {
			return
		}
		s.checks = append(s.checks, hit)
		for _, key := range unmet {
			s.judge.warn("the %s of step %s hit nothing, so it was not tested", key, s.spec.Name)
		}
	})
}
