package world

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Requester is a step, as the cause of the pods that its requests bring or remove.
type Requester struct {
	Step string
	// NoWait leaves the pods to a later step. Over says that the step has ended.
	NoWait, Over bool
	// Fault says that the step disturbs workloads, and does not change what they should be.
	Fault bool
}

// Request is something that a step asked of a workload. Pods that appear or go
// afterwards are timed from it. The zero value is none.
type Request struct {
	At time.Duration
	By *Requester
}

// LastRequest is the latest request of the workload.
func (object *Object) LastRequest() Request { return latest(object.requests, math.MaxInt64-1) }

// Unawaited is the step with wait: false that left the workload on
// its way, unless a step has waited for it since.
func (object *Object) Unawaited() *Requester {
	if by := object.LastRequest().By; by != nil && by.NoWait && !object.awaited {
		return by
	}
	return nil
}

func latest(requests []Request, limit time.Duration) Request {
	i, _ := slices.BinarySearchFunc(requests, limit+1, func(r Request, at time.Duration) int { return cmp.Compare(r.At, at) })
	if i == 0 {
		return Request{}
	}
	return requests[i-1]
}

// Ask notes a request before it is sent, since a watch can report its effect before its answer comes.
func (w *World) Ask(object *Object, request Request) {
	if last := object.LastRequest(); last.By == nil || last.At < request.At {
		object.requests, object.awaited = append(object.requests, request), false
	}
	object.Reached = object.Reached && !request.By.NoWait
	if request.By.Fault {
		pods := cmp.Or(object.Selection, object).Pods
		object.hit.ready, object.hit.status = max(object.hit.ready, pods.Ready+pods.Unnoticed), object.Status
	} else {
		object.hit.ready = 0
		// No request changes how an object has ended.
		object.Accepted, object.BeforeOutage, object.owed = object.Accepted && object.Finished(), Standing{}, nil
	}
	// Nothing says which object a selected pod is for, so it is timed from the
	// step's first request, which never understates.
	if selection := object.Selection; selection != nil && selection.LastRequest().By != request.By {
		w.Ask(selection, request)
	}
}

// noteCause is for a change that no step asked for: somebody else has changed a workload's spec, or deleted
// it or a pod of it. New pods are timed from here, unless an earlier request may still be moving the workload.
func (w *World) noteCause(workload *Object, at time.Duration) {
	if workload == nil || workload.Accepted || !workload.awaited || workload.rollingOut {
		return
	}
	// That moves the time from which they count, and not whose samples they are.
	if last := workload.LastRequest(); last.By != nil && last.By.Over && last.At < at {
		workload.requests = append(workload.requests, Request{At: at, By: last.By})
	}
}

// blameCommand takes a running command for what has changed or deleted a workload, or a pod of it.
func (w *World) blameCommand(workload *Object) {
	for ; workload != nil && w.Commands > 0; workload = workload.Selection {
		workload.Reached = false
	}
}

// Remove notes one of a series of requests to delete a pod. Replacements answer such
// requests in turn, so one that lags is not timed from a later victim's.
func (w *World) Remove(pod *Pod, request Request) {
	pod.removal = request
	w.Unexpect(pod)
	if workload := pod.Workload(); workload != nil {
		workload.owed = append(workload.owed, replacement{Request: request})
		w.Ask(workload, request)
	}
}

// replacement is a pod that a workload owes to a request: at once or, with a victim, when that goes.
type replacement struct {
	Request
	victim *Pod
}

// Expect keeps a victim's replacement, should it need one, for the fault that hit it, whatever hits its workload next.
func (w *World) Expect(victim *Pod, request Request) {
	workload := victim.Workload()
	workload.owed = append(workload.owed, replacement{request, victim})
}

// Unexpect gives that up, and reports whether the replacement was still to come.
func (w *World) Unexpect(victim *Pod) bool {
	workload := victim.Workload()
	if workload == nil {
		return false
	}
	before := len(workload.owed)
	workload.owed = slices.DeleteFunc(workload.owed, func(o replacement) bool { return o.victim == victim })
	return len(workload.owed) < before
}

// RequestDelete notes a request to delete a workload, which no later goal then misses.
func (w *World) RequestDelete(object *Object, request Request) {
	w.Ask(object, request)
	for ; object != nil; object = object.Selection {
		w.change(object, func() { object.DeleteRequested = true })
	}
	w.notify()
}

// Answer is the server's answer to a request about an object.
type Answer struct {
	Request
	Object timeline.Object
	// Goal is the requester's to say, so that a controller that suspends an object
	// does not make Suspended a success. An empty one keeps the last.
	Goal      state.State
	Selection *Object
}

// Track puts an answer's object into All and the groups. From here on its state
// is never older than that answer.
func (w *World) Track(answer Answer, groups ...*Group) {
	seen := answer.Object
	object := w.object(seen.UID, seen.Kind, seen.Namespace, seen.Name)
	w.change(object, func() {
		object.Goal, object.Selection = cmp.Or(answer.Goal, object.Goal), cmp.Or(answer.Selection, object.Selection)
	})
	w.Ask(object, answer.Request)
	w.updateObject(seen, Arrival{At: w.Now})
	object.submit(answer.Request)
	w.startTiming(object, answer.Request)
	w.join(object, w.All)
	for _, group := range groups {
		w.join(object, group)
	}
	w.LastChange, w.quotas = w.Now, w.quotas || seen.Kind == "ResourceQuota"
	w.notify()
}

// Accept notes that a step has passed with a workload as it is, at its goal or not.
func (w *World) Accept(object *Object, atGoal bool, by *Requester) {
	// What the pods answer depends on when it was last awaited before they came.
	object.EachPod(w.findCauses)
	object.Accepted, object.awaited, object.awaitedAt = !atGoal, true, w.Now
	object.Reached = object.Reached && atGoal
	if object.LastRequest().By == by && !by.Fault {
		object.BeforeOutage = object.Standing()
	}
}

// Resume hands a job that has recovered from a fault back to the step that had set it going.
func (w *World) Resume(object *Object, before Standing) {
	object.EachPod(w.findCauses)
	object.Accepted = before.Accepted
	for _, request := range slices.Backward(object.requests) {
		if !request.By.Fault {
			object.requests = append(object.requests, Request{At: w.Now, By: request.By})
			return
		}
	}
}

// Sampler is a step that collects samples.
type Sampler struct {
	*Requester
	Began time.Duration
	// Awaits says that it takes over from steps with wait: false, and OnlyWaits
	// that it makes no request of its own.
	Awaits, OnlyWaits bool
}

// takes decides whose the sample is that a request led to at some time.
func (t Sampler) takes(cause Request, at time.Duration) bool {
	switch {
	case cause.By == t.Requester:
		return true
	case cause.By == nil || !cause.By.Over:
		return false
	case cause.By.NoWait:
		return t.Awaits
	}
	// It came after its own step had ended, as a pod does that was waiting for room.
	return t.OnlyWaits || at >= t.Began
}

// findCauses fixes the requests that a pod's start and end are timed from.
func (w *World) findCauses(p *Pod) {
	workload := p.Workload()
	if workload == nil {
		return
	}
	if p.cause.By == nil && !p.old {
		p.cause = latest(workload.requests, p.Created)
	}
	// A daemon is not due before its node is there.
	if node := w.Nodes[p.Node]; node != nil && p.OwnerKind() == "DaemonSet" {
		p.cause.At = max(p.cause.At, min(node.appeared, p.Created))
	}
	// That request had been met, and nothing else shows what the pod is for.
	if met := workload.awaitedAt; met > 0 && p.cause.At <= met && met < p.Created && !workload.Accepted && (p.Node != "" || p.OwnerKind() != "DaemonSet") {
		p.cause.At = p.Created
	}
	if cause := latest(workload.requests, p.Gone); p.removal.By == nil && p.Gone != Never && cause.At > p.Created {
		p.removal = cause
	}
}

// TakeSamples returns the times of the group's pods that became Ready, or went,
// because of a request that is the sampler's. Each is handed out once.
func (w *World) TakeSamples(group *Group, sampler Sampler) (samples metric.Samples) {
	group.EachPod(func(pod *Pod, _ *Object) {
		w.findCauses(pod)
		if !pod.startSampled && pod.Ready != Never && sampler.takes(pod.cause, pod.Ready) {
			pod.startSampled = true
			samples.Started = append(samples.Started, metric.Start{
				Subject: pod.subject(), Requested: pod.cause.At, Created: pod.Created, Bound: pod.Bound, Ready: pod.Ready, Late: pod.late,
			})
		}
		if !pod.goneSampled && pod.Gone != Never && !pod.stranded && sampler.takes(pod.removal, pod.Gone) {
			pod.goneSampled = true
			samples.Deleted = append(samples.Deleted, metric.Deletion{Subject: pod.subject(), Requested: pod.removal.At, Took: pod.Gone - pod.removal.At, Late: pod.late})
		}
	})
	return samples
}

// Awaited returns, for each live pod of a group that has never been Ready, the
// request that it answers, if one does.
func (w *World) Awaited(g *Group) map[*Pod]Request {
	awaited := map[*Pod]Request{}
	g.EachPod(func(pod *Pod, _ *Object) {
		w.findCauses(pod)
		if pod.Ready == Never && pod.Live() && !pod.Deleting && pod.cause.By != nil {
			awaited[pod] = pod.cause
		}
	})
	return awaited
}
