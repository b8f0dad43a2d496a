package judge

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// The questions in this file change nothing, and their answers are copies.

// Progress is how far a wait has come.
type Progress = check.Progress

// SecondsHeld is the noun of a hold's progress, which has no rate to speak of.
const SecondsHeld = check.SecondsHeld

// MinCycles is how many iterations a soak needs.
const MinCycles = check.MinCycles

// Reference names an object of the cluster.
type Reference = check.Reference

// Abort is why the whole run has to stop, if it has.
func (j *Judge) Abort() error { return j.abort }

// Notices lists what the user is to be told while the run goes on, leaving out the first ones.
func (j *Judge) Notices(told int) []string { return slices.Clone(j.notices[told:]) }

// Latest is the result of the last step to have ended in a sequence, and why it did not pass.
func (j *Judge) Latest(sequence timeline.ID) (result.Step, error) {
	return j.sequences[sequence].latest, j.sequences[sequence].err
}

// PodTotals counts the run's pods that have ever been Ready, and those that have gone.
func (j *Judge) PodTotals() (started, removed int) {
	return j.world.Ever().Started, j.world.Ever().Removed
}

// HasNode reports whether there is a fake node of that name.
func (j *Judge) HasNode(name string) bool { return j.world.Nodes[name] != nil }

// View answers questions about one step.
type View struct{ step *step }

// View is for a step that is running.
func (j *Judge) View(id timeline.ID) View { return View{j.step(id)} }

// Need is what the step lacks, and the time from which evidence of it counts.
func (v View) Need() (need Need, since time.Duration) { return v.step.need, v.step.since }

// Err is why the step does not pass, as far as is known.
func (v View) Err() error { return v.step.err }

// Status is how far a step has come.
type Status struct {
	Step string
	Progress
	Elapsed time.Duration
	// Pods is zero unless the step is waiting for pods to start.
	Pods PodStages
}

// PodStages counts a step's pods that exist, those that a scheduling gate holds, and those that have a node.
type PodStages struct{ Created, Gated, Bound int }

// Status says how far the pods have come too, since a healthy operator can work for minutes before the first is Ready.
func (v View) Status() Status {
	s := v.step
	status := Status{Step: s.result.Name, Elapsed: s.world.Now - s.began}
	if s.wait == nil {
		return status
	}
	status.Progress = s.wait.progress
	if !s.spec.Traits.Has(plan.TimesPods) || s.spec.Traits.Has(plan.Removes) {
		return status
	}
	status.Pods = PodStages{Created: s.group.Pods.Exist, Bound: s.group.Pods.Bound}
	// Gated pods are among the blocked ones, so most steps are spared the search.
	if s.group.Pods.Blocked > 0 {
		s.group.EachPod(func(pod *world.Pod, _ *world.Object) {
			if pod.Blocker == timeline.Gated && pod.Live() {
				status.Pods.Gated++
			}
		})
	}
	return status
}

// Stuck lists some of the objects and pods that the step's failure was waiting for. all counts them.
func (v View) Stuck() (examples []Reference, all int) {
	return slices.Clone(v.step.stuck), v.step.stuckAll
}

// Object is one that a step is about.
type Object struct {
	UID                   types.UID
	Kind, Namespace, Name string
	Resource              timeline.Resource
	Labels                map[string]string
	// HasPods says that some exist, and DeleteRequested that the run has asked to delete it.
	BuiltIn, HasPods, DeleteRequested bool
}

func (o Object) String() string { return o.Kind + "/" + o.Name }

// Objects lists the step's objects, in the order in which they were applied.
func (v View) Objects() []Object { return objectsOf(v.step.objects()) }

// AllObjects lists the whole run's.
func (v View) AllObjects() []Object { return objectsOf(v.step.world.All) }

func objectsOf(group *world.Group) (objects []Object) {
	for _, o := range group.Objects() {
		objects = append(objects, Object{o.UID, o.Kind, o.Namespace, o.Name, o.Resource, maps.Clone(o.Labels), o.BuiltIn, o.Pods.Exist > 0, o.DeleteRequested})
	}
	return objects
}

// Node is one of the run's own.
type Node struct {
	UID    types.UID
	Name   string
	Labels map[string]string
	// Starting says that somebody else created it and it has not been usable yet, and Faulted that a step has taken it down.
	Ready, Starting, Cordoned, Faulted bool
	// Drained says that a step has evicted its pods, or is doing so.
	Drained bool
	// FailedBy and CordonedBy name the steps that an undoing step may have as its target.
	FailedBy, CordonedBy []string
}

// Nodes lists the run's own, by name.
func (v View) Nodes() (nodes []Node) {
	for _, n := range v.step.world.Nodes {
		if n.Mine {
			nodes = append(nodes, Node{n.UID, n.Name, maps.Clone(n.Labels), n.Ready, n.Starting, n.Cordoned, n.Faulted, n.Drained, slices.Clone(n.FailedBy), slices.Clone(n.CordonedBy)})
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	return nodes
}

// Pod is one that a verb may act on.
type Pod struct {
	UID                   types.UID
	Namespace, Name, Node string
	Labels                map[string]string
	Ready, Daemon         bool
	// Workload is the object of the run that it belongs to, if any. Owners are all those above it.
	Workload types.UID
	Owners   []timeline.Owner
}

func podOf(p *world.Pod) Pod {
	pod := Pod{UID: p.UID, Namespace: p.Namespace, Name: p.Name, Node: p.Node, Labels: maps.Clone(p.Labels), Ready: p.IsReady, Daemon: p.OwnerKind() == "DaemonSet"}
	if workload := p.Workload(); workload != nil {
		pod.Workload = workload.UID
	}
	p.EachOwner(func(o *world.Object) {
		pod.Owners = append(pod.Owners, timeline.Owner{UID: o.UID, Kind: o.Kind, Name: o.Name})
	})
	return pod
}

// Scaled is what the need for Autoscalers is about.
type Scaled struct {
	Objects []Object
	// Pods have not ended and are not being deleted.
	Pods []Pod
	// Load lists the resources that a load was set on. With none, only growth is asked about.
	Load []corev1.ResourceName
}

// Scaled is for a step that has that need.
func (v View) Scaled() Scaled {
	a := v.step.autoscalers
	var pods []Pod
	a.Group.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.Live() && !pod.Deleting {
			pods = append(pods, podOf(pod))
		}
	})
	return Scaled{objectsOf(a.Group), pods, slices.Clone(a.Load)}
}

// Victims lists the step's pods with some labels that a fault can hit, in an order
// that depends on generated names as little as it can.
func (v View) Victims(matching map[string]string) (pods []Pod) {
	selector, owners := labels.SelectorFromSet(matching), map[types.UID]string{}
	v.step.group.EachPod(func(pod *world.Pod, workload *world.Object) {
		if v.CanHit(pod.UID) && !workload.DeleteRequested && selector.Matches(labels.Set(pod.Labels)) {
			pods, owners[pod.UID] = append(pods, podOf(pod)), workload.Name
		}
	})
	slices.SortFunc(pods, func(a, b Pod) int {
		return cmp.Or(cmp.Compare(owners[a.UID], owners[b.UID]), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Name, b.Name))
	})
	return pods
}

// CanHit reports whether a pod is Ready on a fake node, and no fault is aimed at it yet.
func (v View) CanHit(uid types.UID) bool {
	pod := v.step.world.Pod(uid)
	return pod != nil && pod.IsReady && !pod.Picked && v.step.world.Nodes[pod.Node] != nil
}

// IsPicked reports whether a fault is aimed at a pod, and has yet to show.
func (v View) IsPicked(uid types.UID) bool {
	pod := v.step.world.Pod(uid)
	return pod != nil && pod.Picked
}

// PodsOn lists the pods on some nodes: the run's that have not ended, or else anybody's that exist.
func (v View) PodsOn(nodes []string, anybodys bool) (pods []Pod) {
	on, w := sets.New(nodes...), v.step.world
	add := func(pod *world.Pod) {
		if on.Has(pod.Node) && (anybodys || pod.Live()) {
			pods = append(pods, podOf(pod))
		}
	}
	if anybodys {
		w.EachPod(add)
	} else {
		w.All.EachPod(func(pod *world.Pod, _ *world.Object) { add(pod) })
	}
	return pods
}

// PodsToNudge lists those that a Nudge is needed for.
func (v View) PodsToNudge() (pods []Pod) {
	for _, pod := range v.step.toNudge {
		pods = append(pods, podOf(pod))
	}
	return pods
}
