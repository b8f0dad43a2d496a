package world

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
)

// Hold is what keeps a Pending pod waiting.
type Hold int

// The holds.
const (
	Free Hold = iota
	Unschedulable
	Gated
	ImagePull
	// UnboundClaim and Unanswered are also moments in a healthy pod's life. The
	// latter is a pod of another scheduler, which may leave it alone without a word.
	UnboundClaim
	Unanswered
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
	UID             types.UID
	Namespace, Name string
	Labels          map[string]string
	Node            string
	Phase           corev1.PodPhase
	// IsReady means Running, Ready and not being deleted.
	IsReady  bool
	Deleting bool
	// Message says why the pod is held or not Ready.
	Hold    Hold
	Message string
	// Rejection is the reason, such as OutOfcpu, for which its node refused it.
	Rejection string
	// ReadinessGate is one that is not True, if there is one.
	ReadinessGate string
	// Scheduler is set if it is not the default one.
	Scheduler  string
	Finalizers []string
	Restarts   int
	// Started says that KWOK has written some container status.
	Started bool
	// ContainersReady says that it has, and that every container is ready.
	ContainersReady bool
	// Delayed pods were told to start late, Finite ones to end by themselves.
	Delayed, Finite bool

	// Created, Bound, Ran, Ready, Finished and Gone are first times. Left is when it was
	// deleted before it had finished.
	Created, Bound, Ran, Ready, Finished, Left, Gone time.Duration
	// Down is when it last stopped being Ready, and Refused when its hold last changed.
	Down, Refused time.Duration
	// Stint is nil until the pod is seen to hold room on a node.
	Stint *Stint

	// requests are as of a generation of its spec. holds adds its devices, for as long as it has them.
	requests, holds []Amount
	generation      int64
	// stopped says that its phase is final, even if only because it was deleted.
	stopped bool
	// cleared is when it last stopped having to wait for room, if it ever was turnedDown or gated.
	cleared    time.Duration
	turnedDown bool
	// hit says that a disruption has counted it.
	threat threat
	hit    bool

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

// Held reports whether the pod is going nowhere by itself.
func (p *Pod) Held() bool { return p.Hold != Free && (p.overdue || !p.mayPass()) }

func (p *Pod) mayPass() bool { return p.Hold == UnboundClaim || p.Hold == Unanswered }

var nodeCounts = regexp.MustCompile(`\d+`)

// hasNews reports whether the pod's message says more than an earlier one. The scheduler's counts everybody's nodes:
// a new count shows that it has tried the pod again, but says nothing about a claim.
func (p *Pod) hasNews(earlier string) bool {
	return p.Message != earlier && (p.Hold != UnboundClaim || nodeCounts.ReplaceAllString(p.Message, "") != nodeCounts.ReplaceAllString(earlier, ""))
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

// EachPod visits every pod in the cluster.
func (w *World) EachPod(visit func(*Pod)) {
	for _, pod := range w.pods {
		if pod.Gone == Never {
			visit(pod)
		}
	}
}

func (w *World) addPod(source *corev1.Pod, when Arrival) *Pod {
	pod := &Pod{
		UID: source.UID, Namespace: source.Namespace, Name: source.Name, old: when.Initial,
		Created: when.At, Bound: Never, Ran: Never, Ready: Never, Finished: Never, Left: Never, Gone: Never, Down: Never,
	}
	w.pods[pod.UID] = pod
	pod.owner = cmp.Or(w.objects[pod.UID], w.ownerOf(source))
	// A pod without an owner stands for itself, and can be tracked like any object.
	if pod.owner == nil {
		pod.owner = w.object(pod.UID, "Pod", pod.Namespace, pod.Name)
	}
	pod.owner.addPod(pod)
	return pod
}

func (w *World) updatePod(source *corev1.Pod, when Arrival) {
	pod, before := w.pods[source.UID], Counts{}
	if pod == nil {
		pod = w.addPod(source, when)
	} else {
		before = pod.Counts()
	}
	if pod.owner.UID == pod.UID {
		w.link(pod.owner, w.ownerOf(source))
	}
	hold, message := pod.Hold, pod.Message
	pod.read(source)
	if pod.Hold != hold || pod.hasNews(message) {
		pod.Refused, pod.overdue = when.At, pod.overdue && pod.Hold == hold
	}
	pod.stamp(before, when)
	w.followPod(pod, source, hold)
	if node := w.Nodes[pod.Node]; pod.Deleting && node != nil && !node.Ready {
		pod.stranded = true
	}
	w.countPod(pod, before, when)
	if pod.selection == nil && !pod.old {
		w.selectPod(pod)
	}
	if workload := pod.Workload(); before.Seen == 0 && workload != nil && len(workload.owed) > 0 && workload.owed[0].At <= when.At {
		pod.cause, workload.owed = workload.owed[0], workload.owed[1:]
	}
}

func (w *World) removePod(uid types.UID, when Arrival) {
	pod := w.pods[uid]
	if pod == nil || pod.Gone != Never {
		return
	}
	before := pod.Counts()
	pod.Gone, pod.Deleting, pod.IsReady, pod.late = when.At, true, false, pod.late || when.Late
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
		w.blameCommand(pod.Workload())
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
		if quiet > SchedulerBackoff || pod.Hold == UnboundClaim && (quiet > claimQuiet || waited > claimWait) {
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

func (p *Pod) read(source *corev1.Pod) {
	p.Labels, p.Finalizers, p.Node = source.Labels, source.Finalizers, source.Spec.NodeName
	// The pod collector marks the pods of a deleted node Failed just before it deletes them.
	p.Deleting = source.DeletionTimestamp != nil || slices.ContainsFunc(source.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "DeletionByPodGC"
	})
	// A pod that is stopped by its deletion did not fail or complete.
	if !p.Deleting || p.Phase == "" {
		p.Phase = source.Status.Phase
	}
	p.stopped = source.Status.Phase == corev1.PodSucceeded || source.Status.Phase == corev1.PodFailed
	if source.Spec.SchedulerName != corev1.DefaultSchedulerName {
		p.Scheduler = source.Spec.SchedulerName
	}
	annotations := source.Annotations
	exits := annotations[names.RunTime]+annotations[names.ExitCode]+annotations[names.FailurePercent] != "" || p.OwnerKind() == "Job"
	p.Finite = exits && annotations[names.RunTime] != names.Forever && source.Spec.RestartPolicy != corev1.RestartPolicyAlways
	p.Delayed = annotations[names.StartDelay]+annotations[names.StartDelayMax] != ""
	for key := range annotations {
		p.Delayed = p.Delayed || strings.HasPrefix(key, "pod-create.stage.") || strings.HasPrefix(key, "pod-ready.stage.")
	}
	p.Started = len(source.Status.ContainerStatuses) > 0
	if source.Status.Phase == corev1.PodFailed && !p.Started {
		p.Rejection = source.Status.Reason
	}
	p.ContainersReady = p.Started && !slices.ContainsFunc(source.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })
	p.readConditions(source)
	p.readContainers(source)
}

func (p *Pod) readConditions(source *corev1.Pod) {
	p.IsReady, p.Hold, p.Message, p.ReadinessGate = false, Free, "", ""
	if p.Node == "" && p.Scheduler != "" {
		p.Hold = Unanswered
	}
	for _, condition := range source.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			p.IsReady = p.Phase == corev1.PodRunning && !p.Deleting
		case condition.Type == corev1.PodReady:
			p.Message = condition.Message
		case condition.Type != corev1.PodScheduled || p.Node != "":
		// A nominated pod is waiting for the pods it preempted to go.
		case condition.Reason != corev1.PodReasonUnschedulable || source.Status.NominatedNodeName != "":
		case strings.Contains(strings.ToLower(condition.Message), "persistentvolumeclaim"):
			p.Hold, p.Message = UnboundClaim, condition.Message
		default:
			p.Hold, p.Message = Unschedulable, condition.Message
		}
	}
	if gates := source.Spec.SchedulingGates; len(gates) > 0 {
		p.Hold, p.Message = Gated, "scheduling gate "+gates[0].Name
	}
	for _, gate := range source.Spec.ReadinessGates {
		met := func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		}
		if !slices.ContainsFunc(source.Status.Conditions, met) {
			p.ReadinessGate = cmp.Or(p.ReadinessGate, string(gate.ConditionType))
		}
	}
}

func (p *Pod) readContainers(source *corev1.Pod) {
	p.Restarts = 0
	for _, statuses := range [][]corev1.ContainerStatus{source.Status.ContainerStatuses, source.Status.InitContainerStatuses} {
		for _, container := range statuses {
			p.Restarts += int(container.RestartCount)
			waiting := container.State.Waiting
			switch {
			case waiting == nil:
			case strings.Contains(waiting.Reason, "ImagePull"):
				p.Hold, p.Message = ImagePull, container.Image+" is in "+waiting.Reason
			case p.Hold == Free && p.Phase == corev1.PodPending && waiting.Message != "":
				// It says what is missing, so a start delay is not why the pod waits.
				p.Message, p.Delayed = waiting.Reason+": "+waiting.Message, false
			case p.Hold == Free:
				p.Message = waiting.Reason
			}
		}
	}
}
