package world

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Milestone is a condition or a state that an object can be timed to. The zero value is the object's own goal.
type Milestone struct {
	Condition timeline.ID
	State     state.State
}

// timing follows an object from one request. It notes every milestone,
// since the step that will ask for one may not have begun.
type timing struct {
	Request
	answered Arrival
	reached  []reached
	// taken lists the milestones that steps have a sample of.
	taken []Milestone
}

type reached struct {
	Milestone
	Arrival
}

func (t *timing) find(m Milestone) (Arrival, bool) {
	if i := slices.IndexFunc(t.reached, func(r reached) bool { return r.Milestone == m }); i >= 0 {
		return t.reached[i].Arrival, true
	}
	return Arrival{}, false
}

// startTiming is for a request whose answer the object already shows. It replaces those of steps that have ended.
func (w *World) startTiming(object *Object, request Request) {
	w.change(object, func() {
		object.timings = append(slices.DeleteFunc(object.timings, func(t *timing) bool { return t.By.Over }), &timing{Request: request, answered: Arrival{At: w.Now}})
	})
}

// TrackNode puts a node that a step has created or changed into some groups. It is no workload, so it stays out of All.
func (w *World) TrackNode(answer Answer, groups ...*Group) {
	object := w.updateObject(answer.Object, Arrival{At: w.Now})
	w.startTiming(object, answer.Request)
	for _, group := range append(groups, w.TrackedNodes) {
		w.join(object, group)
	}
	w.LastChange = w.Now
	w.notify()
}

// ForgetDeleted takes those of some nodes that a step has deleted out of their groups, so that no later step misses them.
func (w *World) ForgetDeleted(nodes []*Node) {
	for _, node := range nodes {
		if object := w.objects[node.UID]; object != nil && object.Gone && node.Faulted && !w.All.Has(object) {
			w.forget(object)
		}
	}
	w.notify()
}

// RequestedBy reports whether a running step has created or changed the object.
func (object *Object) RequestedBy(by *Requester) bool {
	return slices.ContainsFunc(object.timings, func(t *timing) bool { return t.By == by })
}

// noteMilestones comes after each change of an object or its pods. A status from before the request reaches none.
func (w *World) noteMilestones(object *Object) {
	if len(object.timings) == 0 || object.Gone {
		return
	}
	note := func(m Milestone) {
		for _, t := range object.timings {
			if _, known := t.find(m); !known {
				t.reached = append(t.reached, reached{m, Arrival{At: w.Now, Late: w.late}})
			}
		}
	}
	fresh := !object.Stale && !object.Behind
	if fresh && !object.Passive && (object.State != object.Goal || w.podsAgree(object)) {
		note(Milestone{State: object.State})
	}
	for id, read := range object.Conditions {
		if read.Holds && read.Version == object.Version && (fresh || !read.NeedsStatus) {
			note(Milestone{Condition: id})
		}
	}
}

// podsAgree is false while a status calls a scale-down or a rollout done, and old pods are still there.
func (w *World) podsAgree(object *Object) bool {
	want, known := object.WantedPods()
	if !known || object.State != state.Running || object.Selection != nil {
		return true
	}
	pods := object.Pods
	return pods.Ready == want && pods.Pending == 0 && (w.Outage() || pods.Unready+pods.Terminating+object.Outdated() == 0)
}

func (w *World) endCondition(id timeline.ID) {
	for _, object := range w.objects {
		maps.DeleteFunc(object.Conditions, func(other timeline.ID, _ timeline.ConditionRead) bool { return other == id })
	}
}

// ObjectSampler is a step that times objects to a milestone.
type ObjectSampler struct {
	*Requester
	Milestone
	Began time.Duration
	// Awaits says that it takes what earlier steps have left, and Retimes
	// that it also takes what they have timed to another milestone.
	Awaits, Retimes bool
}

func (s ObjectSampler) takes(t *timing) bool {
	if t.By == s.Requester {
		return len(t.taken) == 0
	}
	return t.By.Over && s.Awaits && (len(t.taken) == 0 || s.Retimes && !slices.Contains(t.taken, s.Milestone))
}

// TakeArrivals returns the times of the group's objects that are the sampler's, each of
// which is handed out once, and the times so far of those that are still on their way.
func (w *World) TakeArrivals(group *Group, sampler ObjectSampler) (arrived, unfinished []metric.Arrival) {
	for _, object := range group.Workloads() {
		for _, t := range object.timings {
			if !sampler.takes(t) {
				continue
			}
			milestone := sampler.Milestone
			if milestone.Condition == 0 {
				milestone.State = cmp.Or(milestone.State, object.Goal)
			}
			when, there := t.find(milestone)
			passive := milestone.Condition == 0 && (object.Passive || !w.All.Has(object) && object.Kind == "Node")
			if passive {
				// The answer says nothing of how long a controller takes to bind a claim, or to write a first status.
				when, there = t.answered, !object.PresumedPassive() && object.Kind != "PersistentVolumeClaim"
			}
			sample := metric.Arrival{
				Subject: metric.Subject{Kind: object.Kind, Namespace: object.Namespace, Name: object.Name},
				Labels:  object.Labels, Requested: t.At, Ready: when.At, Late: when.Late, Passive: passive,
			}
			switch {
			case there && t.By != sampler.Requester && !t.By.NoWait && !sampler.Retimes && when.At < sampler.Began:
				// Its own step expected less, and it got there before this one began.
			case there:
				t.taken, arrived = append(t.taken, sampler.Milestone), append(arrived, sample)
			case !passive && (t.By == sampler.Requester || t.By.NoWait) && object.onItsWay():
				sample.Ready = w.Now
				unfinished = append(unfinished, sample)
			}
		}
	}
	if len(unfinished) > 0 {
		arrived = slices.DeleteFunc(arrived, func(a metric.Arrival) bool { return a.Passive })
	}
	return arrived, unfinished
}

// onItsWay leaves out what has ended, and what a step has expected to stay without room.
func (object *Object) onItsWay() bool {
	return !object.Gone && !object.DeleteRequested && !object.Finished() && (!object.Accepted || object.Pods.Blocked == 0)
}

func (p *Pod) subject() metric.Subject {
	return metric.Subject{Kind: "Pod", Namespace: p.Namespace, Name: p.Name, Node: p.Node}
}
