package world

import (
	"cmp"
	"regexp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	// SchedulerBackoff is a little over the longest that the scheduler waits
	// before it tries a pod again after room appears.
	SchedulerBackoff = 12 * time.Second
	// A pod is held by its claim once nothing has changed for claimQuiet, or after claimWait.
	claimQuiet = 5 * time.Second
	claimWait  = time.Minute
)

// Pod is what scalesim keeps of a pod.
type Pod struct {
	// PodSeen is its latest state, but for the phase, which its deletion does not change,
	// and IsReady, which a pod on a lost node is not, whatever it reports.
	timeline.PodSeen
	// ReportsReady is what its status says. Lost says that the run has failed or deleted its node.
	ReportsReady, Lost bool
	// Picked says that a fault is aimed at it, and has yet to show.
	Picked bool

	// Created, Bound, Ran, Ready, Finished and Gone are first times. Left is when it was
	// deleted before it had finished.
	Created, Bound, Ran, Ready, Finished, Left, Gone time.Duration
	// Down is when it last stopped being Ready, ReportedDown when its status said so, and Refused when its blocker last changed.
	Down, ReportedDown, Refused time.Duration
	// Occupancy is nil until the pod is seen to hold room on a node.
	Occupancy *Occupancy

	// requests are as of a generation of its spec. holds adds its devices, for as long as it has them.
	requests, holds []timeline.Amount
	generation      int64
	// stopped says that its phase is final, even if only because it was deleted.
	stopped bool
	// cleared is when it last stopped having to wait for room, if it ever was turnedDown or gated.
	cleared    time.Duration
	turnedDown bool
	// hit says that a disruption has counted it.
	hit bool

	// old pods were there before the watch, late ones changed during a gap in it.
	old, late bool
	// stranded pods were deleted on a node that was down, so the outage set how long that took.
	stranded                  bool
	overdue                   bool
	cause, removal            Request
	startSampled, goneSampled bool
	owner, selection          *Object
}

// Ended reports whether the pod has run to success or failure.
func (p *Pod) Ended() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Live reports whether the pod exists and has not ended.
func (p *Pod) Live() bool { return p.Gone == Never && !p.Ended() }

// Blocked reports whether the pod is going nowhere by itself.
func (p *Pod) Blocked() bool { return p.Blocker != timeline.Unblocked && (p.overdue || !p.mayPass()) }

func (p *Pod) mayPass() bool {
	return slices.Contains([]timeline.Blocker{timeline.UnboundClaim, timeline.Unanswered, timeline.SchedulerError, timeline.DeviceClaim, timeline.VolumeInUse}, p.Blocker)
}

var nodeCounts = regexp.MustCompile(`(^|[ /])\d+\b`)

// hasNews reports whether the pod's message says more than an earlier one. The scheduler's counts everybody's nodes:
// a new count shows that it has tried the pod again, but says nothing about a claim.
func (p *Pod) hasNews(earlier string) bool {
	return p.Message != earlier && (p.Blocker != timeline.UnboundClaim || nodeCounts.ReplaceAllString(p.Message, "") != nodeCounts.ReplaceAllString(earlier, ""))
}

// Workload is the outermost tracked object that owns the pod, or else its selection. It may be nil.
func (p *Pod) Workload() *Object {
	workload := p.selection
	for object := p.owner; object != nil; object = object.parent {
		if len(object.groups) > 0 && len(object.requests) > 0 {
			workload = object
		}
	}
	return workload
}

// OwnerKind is the kind of the pod's direct owner, or Pod if it has none.
func (p *Pod) OwnerKind() string {
	if p.owner.UID == p.UID && p.owner.parent != nil {
		return p.owner.parent.Kind
	}
	return p.owner.Kind
}

// standAlone moves a pod that is itself tracked under its own object, which is
// already linked below the pod's owner, so that every count above stays as it is.
func (w *World) standAlone(object *Object) {
	if pod := w.pods[object.UID]; pod != nil && pod.owner != object {
		w.propagate(pod.owner, Counts{}.Minus(pod.Counts()))
		delete(pod.owner.pods, pod)
		pod.owner = object
		object.addPod(pod)
		w.propagate(object, pod.Counts())
	}
}

// Pod finds one that exists, or is gone and not yet pruned. It may be nil.
func (w *World) Pod(uid types.UID) *Pod { return w.pods[uid] }

// EachOwner visits the objects above the pod, from its own owner up.
func (p *Pod) EachOwner(visit func(*Object)) {
	for above := p.owner; above != nil; above = above.parent {
		visit(above)
	}
}

// EachPod visits every pod in the cluster.
func (w *World) EachPod(visit func(*Pod)) {
	for _, pod := range w.pods {
		if pod.Gone == Never {
			visit(pod)
		}
	}
}

func (w *World) addPod(source timeline.PodSeen, when Arrival) *Pod {
	pod := &Pod{
		old: when.Initial, Created: when.At, Bound: Never, Ran: Never, Ready: Never, Finished: Never, Left: Never, Gone: Never, Down: Never, ReportedDown: Never,
	}
	pod.UID, pod.Namespace, pod.Name = source.UID, source.Namespace, source.Name
	w.pods[pod.UID] = pod
	pod.owner = cmp.Or(w.objects[pod.UID], w.owner(source.Namespace, source.Owner))
	// A pod without an owner stands for itself, and can be tracked like any object.
	if pod.owner == nil {
		pod.owner = w.object(pod.UID, "Pod", pod.Namespace, pod.Name)
	}
	pod.owner.addPod(pod)
	return pod
}

func (w *World) updatePod(source timeline.PodSeen, when Arrival) {
	pod, before := w.pods[source.UID], Counts{}
	if pod == nil {
		pod = w.addPod(source, when)
	} else {
		before = pod.Counts()
	}
	if pod.owner.UID == pod.UID {
		w.link(pod.owner, w.owner(source.Namespace, source.Owner))
	}
	blocker, message := pod.Blocker, pod.Message
	pod.read(source)
	pod.report(source.IsReady, w.isLost(pod.Node), when.At)
	if pod.Blocker != blocker || pod.hasNews(message) {
		pod.Refused, pod.overdue = when.At, pod.overdue && pod.Blocker == blocker
	}
	pod.stamp(before, when)
	w.followPod(pod, blocker)
	if node := w.Nodes[pod.Node]; pod.Deleting && node != nil && !node.Ready {
		pod.stranded = true
	}
	w.countPod(pod, before, when)
	if pod.selection == nil && !pod.old {
		w.selectPod(pod)
	}
	if workload := pod.Workload(); before.Seen == 0 && workload != nil {
		due := func(o replacement) bool {
			return o.At <= when.At && (o.victim == nil || o.victim.Deleting || !o.victim.Live())
		}
		if i := slices.IndexFunc(workload.owed, due); i >= 0 {
			pod.cause = workload.owed[i].Request
			workload.owed = slices.Delete(workload.owed, i, i+1)
		}
	}
}

func (w *World) removePod(uid types.UID, when Arrival) {
	pod := w.pods[uid]
	if pod == nil || pod.Gone != Never {
		return
	}
	before := pod.Counts()
	pod.Gone, pod.Deleting, pod.late = when.At, true, pod.late || when.Late
	pod.report(false, false, when.At)
	pod.stamp(before, when)
	w.followDeparture(pod)
	// One that the run applied is gone when its own watch, which has its last state, says so.
	if pod.owner.UID == uid && !w.All.Has(pod.owner) {
		w.removeObject(pod.owner, when)
	}
	w.countPod(pod, before, when)
}

func (w *World) countPod(pod *Pod, before Counts, when Arrival) {
	if pod.mayPass() && !pod.overdue && !pod.Deleting {
		w.waiting[pod] = struct{}{}
	} else {
		delete(w.waiting, pod)
	}
	change := pod.Counts().Minus(before)
	if change == (Counts{}) {
		return
	}
	if change.Active() < 0 && pod.Deleting {
		w.noteCause(pod.Workload(), when.At)
		if pod.Disruption != timeline.Preemption {
			w.blameCommand(pod.Workload())
		}
	}
	w.propagate(pod.owner, change)
	w.propagate(pod.selection, change)
	if pod.Workload() != nil {
		w.LastChange = when.At
		if change.Exist < 0 || change.Completed+change.Failed > 0 {
			w.LastRoom = when.At
		}
	}
}

// holdOverduePods counts as held the pods whose wait has outlasted any healthy one.
func (w *World) holdOverduePods() {
	if w.Now-w.lastWait < time.Second/4 {
		return
	}
	w.lastWait = w.Now
	for pod := range w.waiting {
		waited := w.Now - pod.Refused
		quiet := min(w.Quiet(), waited)
		if quiet > SchedulerBackoff || pod.Blocker != timeline.Unanswered && quiet > claimQuiet || pod.Message != "" && pod.Blocker != timeline.DeviceClaim && waited > claimWait {
			before := pod.Counts()
			pod.overdue = true
			w.countPod(pod, before, Arrival{At: w.LastChange}) // nothing has happened
		}
	}
}

func (p *Pod) stamp(before Counts, when Arrival) {
	if p.Bound == Never && p.Node != "" {
		p.Bound, p.late = when.At, p.late || when.Late
	}
	// A pod that is first seen Succeeded did run, and must not drop out of the samples.
	if p.Ready == Never && (p.IsReady || p.Phase == corev1.PodSucceeded) {
		p.Ready, p.late = when.At, p.late || when.Late
	}
	if before.Ready > 0 && !p.IsReady {
		p.Down = when.At
	}
	if p.Finished == Never && p.Ended() {
		p.Finished = when.At
	}
	if p.Left == Never && p.Deleting && !p.Ended() {
		p.Left = when.At
	}
}

func (p *Pod) read(seen timeline.PodSeen) {
	p.stopped = seen.Phase == corev1.PodSucceeded || seen.Phase == corev1.PodFailed
	// A pod that is stopped by its deletion did not fail or complete.
	if seen.Deleting && p.Phase != "" {
		seen.Phase = p.Phase
	} else if seen.Deleting && p.stopped && !seen.Finite {
		seen.Phase = corev1.PodRunning // nothing else would have ended it
	}
	seen.Disruption = cmp.Or(seen.Disruption, p.Disruption)
	p.PodSeen = seen
}

// report is the one place that decides whether a pod is Ready.
func (p *Pod) report(ready, lost bool, at time.Duration) {
	if p.ReportsReady && !ready {
		p.ReportedDown, p.Picked = at, false
	}
	p.ReportsReady, p.Lost, p.IsReady = ready, lost, ready && !lost
}
