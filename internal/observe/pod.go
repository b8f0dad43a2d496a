package observe

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/labels"
)

// Hold is why a Pending pod is going nowhere by itself.
type Hold string

// The holds.
const (
	Unschedulable Hold = "unschedulable"
	Gated         Hold = "gated"
	ImagePull     Hold = "cannot pull image"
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
	// Hold is set on a Pending pod that is held, and Message says why the pod
	// is held or not Ready.
	Hold    Hold
	Message string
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

	// Created, Bound and Ready are first times; Down is when it last stopped being Ready.
	Created, Bound, Ready, Down, Gone time.Duration

	// old pods were there before the watch, late ones changed during a gap in it.
	old, late bool
	// stranded pods were deleted on a node that was down, so the outage set how long that took.
	stranded                  bool
	startSampled, goneSampled bool
	owner                     *Object
	selection                 *Group
}

// Counts is a tally of pods.
type Counts struct {
	// Exist counts every pod in the cluster, and Bound those with a node.
	Exist, Bound int
	// Each pod that exists and has not ended is in one of these four.
	Pending, Ready, Unready, Terminating int
	// Held is part of Pending.
	Held int
	// Completed and Failed keep counting a pod after it is deleted, as Jobs do.
	Completed, Failed int
}

// Active counts the pods that have not ended and are not being deleted.
func (c Counts) Active() int { return c.Pending + c.Ready + c.Unready }

func (c Counts) plus(d Counts, sign int) Counts {
	return Counts{
		Exist: c.Exist + sign*d.Exist, Bound: c.Bound + sign*d.Bound,
		Pending: c.Pending + sign*d.Pending, Ready: c.Ready + sign*d.Ready,
		Unready: c.Unready + sign*d.Unready, Terminating: c.Terminating + sign*d.Terminating,
		Held: c.Held + sign*d.Held, Completed: c.Completed + sign*d.Completed, Failed: c.Failed + sign*d.Failed,
	}
}

// Ended reports whether the pod has run to success or failure.
func (p *Pod) Ended() bool { return p.Phase == corev1.PodSucceeded || p.Phase == corev1.PodFailed }

// Counts is the pod's own share of any tally.
func (p *Pod) Counts() Counts {
	var c Counts
	switch {
	case p.Phase == corev1.PodSucceeded:
		c.Completed = 1
	case p.Phase == corev1.PodFailed:
		c.Failed = 1
	case p.Gone != Never:
	case p.Deleting:
		c.Terminating = 1
	case p.IsReady:
		c.Ready = 1
	case p.Phase != corev1.PodPending:
		c.Unready = 1
	case p.Hold != "":
		c.Pending, c.Held = 1, 1
	default:
		c.Pending = 1
	}
	if p.Gone == Never {
		if c.Exist = 1; p.Node != "" {
			c.Bound = 1
		}
	}
	return c
}

// Root is the outermost tracked object that owns the pod, or nil.
func (p *Pod) Root() *Object {
	var root *Object
	for object := p.owner; object != nil; object = object.parent {
		if len(object.groups) > 0 {
			root = object
		}
	}
	return root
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
func (o *Observer) standAlone(object *Object) {
	if pod := o.pods[object.UID]; pod != nil && pod.owner != object {
		o.propagate(pod.owner, Counts{}.plus(pod.Counts(), -1))
		delete(pod.owner.pods, pod)
		pod.owner = object
		object.addPod(pod)
		o.propagate(object, pod.Counts())
	}
}

// EachPod visits every pod in the cluster.
func (o *Observer) EachPod(visit func(*Pod)) {
	for _, pod := range o.pods {
		if pod.Gone == Never {
			visit(pod)
		}
	}
}

func (o *Observer) watchPods() error {
	return follow(o.ctx, o, "pods", o.Client.Typed.CoreV1().Pods(metav1.NamespaceAll), "", o.updatePod, o.removePod)
}

func (o *Observer) updatePod(source *corev1.Pod, when arrival) {
	pod, before := o.pods[source.UID], Counts{}
	if pod == nil {
		pod = &Pod{
			UID: source.UID, Namespace: source.Namespace, Name: source.Name, old: when.initial,
			Created: when.at, Bound: Never, Ready: Never, Down: Never, Gone: Never,
		}
		o.pods[pod.UID] = pod
		// A pod without an owner stands for itself, and can be tracked like any object.
		if pod.owner = cmp.Or(o.objects[pod.UID], o.ownerOf(source)); pod.owner == nil {
			pod.owner = o.object(pod.UID, "Pod", pod.Namespace, pod.Name)
		}
		pod.owner.addPod(pod)
	} else {
		before = pod.Counts()
		if pod.owner.UID == pod.UID {
			o.link(pod.owner, o.ownerOf(source))
		}
	}
	pod.read(source)
	pod.stamp(before, when)
	if node := o.Nodes[pod.Node]; pod.Deleting && node != nil && !node.Ready {
		pod.stranded = true
	}
	o.countPod(pod, before, when)
	if pod.selection == nil && !pod.old {
		o.selectPod(pod)
	}
}

func (o *Observer) removePod(uid types.UID, when arrival) {
	pod := o.pods[uid]
	if pod == nil || pod.Gone != Never {
		return
	}
	before := pod.Counts()
	pod.Gone, pod.IsReady, pod.late = when.at, false, pod.late || when.late
	if before.Ready > 0 {
		pod.Down = when.at
	}
	if pod.owner.UID == uid {
		o.removeObject(uid, when)
	}
	o.countPod(pod, before, when)
}

func (o *Observer) countPod(pod *Pod, before Counts, when arrival) {
	change := pod.Counts().plus(before, -1)
	if change == (Counts{}) {
		return
	}
	o.propagate(pod.owner, change)
	if pod.selection != nil {
		o.addSelected(pod.selection, change)
	}
	if o.counted(pod) {
		o.LastChange = when.at
		if change.Exist < 0 || change.Completed+change.Failed > 0 {
			o.LastRoom = when.at
		}
	}
}

func (o *Observer) counted(pod *Pod) bool { return pod.selection != nil || pod.Root() != nil }

func (p *Pod) stamp(before Counts, when arrival) {
	if p.Bound == Never && p.Node != "" {
		p.Bound, p.late = when.at, p.late || when.late
	}
	// A pod that is first seen Succeeded did run, and must not drop out of the samples.
	if p.Ready == Never && (p.IsReady || p.Phase == corev1.PodSucceeded) {
		p.Ready, p.late = when.at, p.late || when.late
	}
	if before.Ready > 0 && !p.IsReady {
		p.Down = when.at
	}
}

func (p *Pod) read(source *corev1.Pod) {
	p.Labels, p.Finalizers, p.Node = source.Labels, source.Finalizers, source.Spec.NodeName
	// A pod that is stopped by its deletion did not fail or complete.
	if p.Deleting = source.DeletionTimestamp != nil; !p.Deleting || p.Phase == "" {
		p.Phase = source.Status.Phase
	}
	if source.Spec.SchedulerName != corev1.DefaultSchedulerName {
		p.Scheduler = source.Spec.SchedulerName
	}
	runTime, timed := source.Annotations[labels.RunTime]
	p.Finite = runTime != labels.Forever && (timed || p.OwnerKind() == "Job")
	p.Delayed = source.Annotations[labels.StartDelay] != "" || source.Annotations[labels.StartDelayMax] != ""
	p.Started = len(source.Status.ContainerStatuses) > 0
	p.ContainersReady = p.Started && !slices.ContainsFunc(source.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready })

	p.IsReady, p.Hold, p.Message, p.Restarts = false, "", "", 0
	for _, condition := range source.Status.Conditions {
		switch {
		case condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue:
			p.IsReady = p.Phase == corev1.PodRunning && !p.Deleting
		case condition.Type == corev1.PodReady:
			p.Message = condition.Message
		case condition.Type != corev1.PodScheduled || p.Node != "":
		// A nominated pod is waiting for the pods it preempted to go.
		case condition.Reason == corev1.PodReasonUnschedulable && source.Status.NominatedNodeName == "":
			p.Hold, p.Message = Unschedulable, condition.Message
		}
	}
	if gates := source.Spec.SchedulingGates; len(gates) > 0 {
		p.Hold, p.Message = Gated, "scheduling gate "+gates[0].Name
	}
	for _, statuses := range [][]corev1.ContainerStatus{source.Status.ContainerStatuses, source.Status.InitContainerStatuses} {
		for _, container := range statuses {
			p.Restarts += int(container.RestartCount)
			waiting := container.State.Waiting
			switch {
			case waiting == nil:
			case strings.Contains(waiting.Reason, "ImagePull"):
				p.Hold, p.Message = ImagePull, container.Image+" is in "+waiting.Reason
			case p.Hold == "":
				p.Message = waiting.Reason
			}
		}
	}
}
