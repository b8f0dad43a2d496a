package world

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Lifecycle is one workload's way through a queue. It points to no object or pod, so
// a repeat can keep it cheaply after they are forgotten.
type Lifecycle struct {
	// Submitted is when it was asked for, and Started when all the pods that it needs at once ran.
	Submitted, Started time.Duration
	// Ended is when it completed or failed, and Over when it did that or was deleted.
	Ended, Over time.Duration
	// Latency is the part of its wait that the controllers took to act.
	Latency time.Duration
	// RunTime is the longest that any of its pods that succeeded was told to run. It is known once it has ended.
	RunTime time.Duration
	// Queued lists when it was waiting to start, or to start again.
	Queued []Span
	// Labels are read only when something asks for them.
	Labels map[string]string

	// by is the step that submitted it. It is nil for what never waits itself, such as a CronJob.
	by *Requester
	// need is how many pods it starts with. Unless its kind says so, that is known only afterwards.
	need      int
	needKnown bool
	// finite workloads should end by themselves.
	finite bool
	// admitted is when the cause arose of its last being resumed.
	admitted time.Duration
	// displaced says that it has been preempted or evicted, and is not whole again.
	suspended, displaced bool
	last                 *Disruption
	// startTaken and endTaken say that a step has that sample, and reported that one has seen it at all.
	startTaken, endTaken, reported bool
	carried                        carried
}

func newLifecycle(request Request) *Lifecycle {
	return &Lifecycle{Submitted: request.At, Started: Never, Ended: Never, Over: Never, admitted: Never, by: request.By}
}

// submit gives a life to an object that may be a workload.
func (object *Object) submit(request Request) {
	if _, known := object.podsToStart(); object.life == nil && (known || !object.BuiltIn) {
		object.life = newLifecycle(request)
	}
}

// isWorkload tells an object that has pods, or waits for them, from configuration.
func (object *Object) isWorkload() bool {
	life := object.life
	switch {
	case life == nil || life.by == nil:
		return false
	case life.need > 0 || object.Pods.Seen > 0:
		return true
	}
	return !life.needKnown && !object.Passive && (life.finite || object.Selection != nil || object.State != object.Goal && life.Over == Never)
}

// hasEnded leaves out a Deployment past its deadline, which can still come up.
func (object *Object) hasEnded() bool { return object.Finished() && object.Kind != "Deployment" }

// follow brings an object's life up to date, after each change of it or its pods.
func (w *World) follow(object *Object) {
	life := object.life
	if life == nil || life.by == nil {
		return
	}
	life.finite = object.hasEnded() || object.Goal == state.Completed ||
		object.Goal == state.Suspended && object.Rules.Goal == state.Completed
	if life.Started == Never {
		w.awaitStart(object, life)
	}
	if life.Over != Never {
		return
	}
	// A paused rollout keeps its pods.
	suspended := object.State == state.Suspended && !object.Paused
	switch {
	case suspended == life.suspended:
	case !suspended:
		life.admitted = w.causeOfAdmission(object.LastRequest().At)
	case object.Changing: // the run itself has suspended it
	case life.admitted != Never || life.Started != Never || object.Pods.Bound > 0:
		w.suspend(object)
	}
	life.suspended = suspended
	life.displaced = life.displaced && (suspended || !object.wholeAgain())
	if object.hasEnded() || object.Gone || object.DeleteRequested {
		life.Over = w.Now
	}
	w.queue(life, life.Over == Never && (life.displaced || life.Started == Never || object.Pods.Blocked > 0))
}

// queue notes whether a workload is waiting now.
func (w *World) queue(life *Lifecycle, waits bool) {
	n := len(life.Queued)
	switch waited := n > 0 && life.Queued[n-1].To == Never; {
	case waits == waited:
	case waits && life.Started == Never:
		life.Queued = append(life.Queued, Span{life.Submitted, Never})
	case waits:
		life.Queued = append(life.Queued, Span{w.Now, Never})
	default:
		life.Queued[n-1].To = w.Now
		if n == 1 {
			w.QueueMoves++
		}
	}
}

// awaitStart goes by counts, and takes the time from the pods themselves: they
// may have run before the chain of their owners was known.
func (w *World) awaitStart(object *Object, life *Lifecycle) {
	if life.needKnown && life.need == 0 {
		// What is applied with no replicas is submitted by the request that gives it some.
		request := object.LastRequest()
		life.Submitted, life.by, life.Queued = request.At, request.By, nil
	}
	life.need, life.needKnown = object.podsToStart()
	pods := object.Pods
	working := pods.Ready + pods.Unready + pods.Completed
	saysSo := object.State == state.Running || object.Finished()
	least := life.need
	switch {
	case !life.needKnown && pods.Seen == 0:
		// With no pods of its own to go by, its status must do.
		if saysSo && object.State != state.Failed && (life.finite || object.Selection != nil) {
			life.Started = w.Now
		}
		return
	case life.needKnown && life.need > 0 && working >= life.need:
	case pods.Pending > 0 || life.needKnown && life.need == 0:
		return
	case object.State == state.Completed, !life.needKnown && (saysSo || object.Passive):
		least = 1
	case !life.needKnown || working+pods.Failed < life.need:
		return
	}
	var ran []*Pod
	object.EachPod(func(pod *Pod) {
		if pod.Ran != Never && pod.Left == Never {
			ran = append(ran, pod)
		}
	})
	if len(ran) < least {
		return
	}
	if !life.needKnown {
		life.need = len(ran)
	}
	slices.SortFunc(ran, func(a, b *Pod) int { return cmp.Compare(a.Ran, b.Ran) })
	if pods.Failed == 0 {
		ran = ran[:min(len(ran), life.need)]
	}
	life.start(ran)
}

// start takes the pods that the workload started with, in the order in which they ran.
func (l *Lifecycle) start(pods []*Pod) {
	last, cleared := pods[len(pods)-1], max(l.Submitted, l.admitted)
	for _, pod := range pods {
		cleared = max(cleared, pod.cleared)
	}
	l.Started = max(l.Submitted, last.Ran)
	// A start delay is the scenario's own.
	acted := l.Started
	if last.Delayed {
		acted = last.Bound
	}
	l.Latency = max(0, acted-cleared)
}

func (object *Object) wholeAgain() bool {
	pods, need := object.Pods, object.life.need
	if n, known := object.podsToStart(); known {
		need = n
	}
	remaining := need - pods.Completed
	if object.IsJob() {
		remaining = min(need, ptr.Deref(object.Completions, need)-pods.Completed)
	}
	return need == 0 || pods.Pending == 0 && pods.Ready+pods.Unready >= max(1, remaining)
}

// causeOfAdmission is when a queue that has just let something in could first have
// done so, as far as the API shows. After a long pause, it was waiting for something else.
func (w *World) causeOfAdmission(asked time.Duration) time.Duration {
	if cause := max(asked, w.LastRoom); w.Now-cause <= SchedulerBackoff {
		return cause
	}
	return w.Now
}

// followPod notes what an event has done to a pod, given what held it before.
func (w *World) followPod(pod *Pod, heldBy timeline.Blocker) {
	if heldBy == timeline.Gated && pod.Blocker != timeline.Gated {
		pod.cleared = w.causeOfAdmission(pod.Created)
	}
	// Where a quota can refuse pods, a workload's wait for it ended when some room appeared.
	if workload := pod.Workload(); pod.Created == w.Now && w.quotas && workload != nil && w.LastRoom > workload.LastRequest().At {
		pod.cleared = w.causeOfAdmission(w.LastRoom)
	}
	pod.turnedDown = pod.turnedDown || pod.Blocker == timeline.Unschedulable || pod.Blocker == timeline.UnboundClaim
	if pod.Node != "" && pod.requests == nil && (pod.turnedDown || heldBy == timeline.Unanswered) {
		// Its wait for room ended when some appeared on the node that it got.
		if node := w.allocations.byNode[pod.Node]; node != nil && node.freed > pod.Created {
			pod.cleared = max(pod.cleared, node.freed)
		} else if pod.turnedDown && w.LastRoom < pod.Created {
			pod.cleared = w.Now
		} else {
			pod.cleared = max(pod.cleared, w.causeOfAdmission(pod.Created))
		}
	}
	// One that is first seen to have ended did run, unless its node refused it.
	if pod.Ran == Never && (pod.Phase == corev1.PodRunning || pod.Phase == corev1.PodSucceeded || pod.Phase == corev1.PodFailed && pod.Started) {
		pod.Ran = w.Now
	}
	w.readRequests(pod)
	w.followDeparture(pod)
}

// followDeparture frees the room of a pod that has ended or gone, and counts one that is being forced out.
func (w *World) followDeparture(pod *Pod) {
	if pod.Occupancy == nil {
		return
	}
	if pod.Left != Never && pod.Occupancy.Cut == Never {
		pod.Occupancy.Cut = pod.Left
		w.displace(pod)
	}
	if !pod.takesRoom() {
		w.allocatePod(pod)
	}
}

// noteEnd is exact only on a current view, since a status and its pods come by
// different watches. It goes by the pods, which a status follows with a delay.
func (object *Object) noteEnd() {
	life := object.life
	if life.Ended != Never || !object.hasEnded() {
		return
	}
	object.EachPod(func(pod *Pod) {
		if life.Ended = max(life.Ended, pod.Finished, pod.Left); pod.Phase == corev1.PodSucceeded && pod.Left == Never {
			life.RunTime = max(life.RunTime, pod.RunTime)
		}
	})
	if life.Ended == Never {
		life.Ended = life.Over
	}
	life.Ended = max(life.Ended, life.Started)
}
