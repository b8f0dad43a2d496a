package check

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// explainer builds a diagnosis.
type explainer struct {
	Diagnosis
	Environment
	world *world.World
	// before is that of the criteria.
	before map[*world.Object]world.Standing
	// repeated says of each name in the run whether more than one namespace has it.
	repeated map[string]bool
}

// name puts the namespace in front of a name that would not tell an object or a pod from another.
func (e *explainer) name(namespace, name string) string {
	if e.repeated == nil {
		e.repeated = map[string]bool{}
		first := map[string]string{}
		note := func(namespace, name string) {
			first[name] = cmp.Or(first[name], namespace)
			e.repeated[name] = e.repeated[name] || namespace != "" && namespace != first[name]
		}
		for _, object := range e.world.All.Workloads() {
			note(object.Namespace, object.Name)
		}
		e.world.All.EachPod(func(pod *world.Pod, _ *world.Object) { note(pod.Namespace, pod.Name) })
	}
	if e.repeated[name] && namespace != "" {
		return namespace + "/" + name
	}
	return name
}

func (e *explainer) title(object *world.Object) string {
	return object.Kind + "/" + e.name(object.Namespace, object.Name)
}

// Explain implements Wait. It names the workloads that fall short, and accounts for each missing pod.
func (g *Goal) Explain(env Environment) Diagnosis {
	g.update()
	e := &explainer{Environment: env, world: g.world, before: g.Before}
	countsOff, hopeless := !g.countsMatch(), g.objects[lost] > 0 && g.Hopeless()
	for _, object := range g.Group.Workloads() {
		if hopeless && g.stands[object] != lost && object.State != state.Failed && object.Counted().Blocked == 0 && g.world.Quiet() < time.Second {
			continue // it is merely on its way
		}
		// With counts that are off, an object that the goal lets pass may be why.
		offGoal := !object.Passive && object.State != object.Goal || object.Counted().Pending > 0
		if g.Count != nil && g.objects[there] > *g.Count {
			break // those that do not match are as they should be
		}
		if g.stands[object] != there || g.overshoots(object) || countsOff && offGoal && !object.DeleteRequested && (!object.Finished() || !object.Accepted) {
			g.explainWorkload(e, object)
		}
	}
	slices.SortStableFunc(e.short, func(a, b result.Shortfall) int { return (b.Wanted - b.Working) - (a.Wanted - a.Working) })
	g.explainCounts(e)
	if e.patience != mayClear && (roomMayAppear(g.world) || nodesStarting(g.world)) {
		e.patience = mayClear
	}
	e.hint()
	return e.Diagnosis
}

// overshoots finds the objects of which there are too many in a final state.
func (g *Goal) overshoots(object *world.Object) bool {
	want, counted := g.Expect.States[object.State]
	return counted && object.Finished() && g.Group.States[object.State] > want
}

func (g *Goal) explainWorkload(e *explainer, object *world.Object) {
	stuck := false
	if object.Selection == nil {
		object.EachPod(func(pod *world.Pod) {
			if pod.Deleting && object.State == state.Failed && object.IsJob() {
				return // they go because it has failed, and are not why
			}
			if pod.Live() && (!pod.IsReady || pod.Finite) {
				e.pod(pod)
				stuck = true
			} else if pod.Rejection != "" && object.Kind != "Pod" {
				e.add(1, cause{subject: "refused by their node", message: pod.Rejection}, e.name(pod.Namespace, pod.Name), mayClear)
			}
		})
	}
	want, known := expectedPods(object)
	if !known {
		want = g.Before[object].Pods.Working()
	}
	if working := max(0, object.Pods.Working()-object.Outdated()); g.Condition == "" && object.Kind != "Pod" && (working < want || stuck) {
		e.short = append(e.short, result.Shortfall{Workload: e.title(object), Working: working, Wanted: want})
	}
	missing := want - object.Pods.Active() - object.Pods.Completed
	if object.Kind == "StatefulSet" || object.Kind == "Pod" {
		missing -= object.Pods.Terminating // a successor would have its name, and so must wait for it
	}
	switch {
	case !object.IsSelection():
		g.explainObject(e, object, missing, stuck)
	case g.selectsNothing(object) && object.Pods.Seen > 0:
		if !stuck {
			e.add(object.Pods.Seen, cause{subject: "ended or went without having been Ready"}, e.title(object), e.unlessControllers(world.SchedulerBackoff))
		}
	case g.selectsNothing(object):
		e.add(g.total(), cause{subject: "without pods", message: "no pod matches the step's podSelector"}, "", e.unlessControllers(world.SchedulerBackoff))
	case missing > 0:
		e.add(missing, cause{class: notCreatedYet}, e.title(object), mayClear)
	}
}

func (g *Goal) explainObject(e *explainer, object *world.Object, missing int, hasStuckPods bool) {
	add := func(why *class, message string, patience time.Duration) {
		e.add(1, cause{object.Kind, why, message}, e.name(object.Namespace, object.Name), patience)
	}
	inState := func(message string, patience time.Duration) {
		e.add(1, cause{subject: object.Kind + " " + string(object.State), message: message}, e.name(object.Namespace, object.Name), patience)
	}
	want, known := expectedPods(object)
	refusal := object.Refusal()
	switch {
	case object.Gone && !object.Finished():
		how := ""
		if object.Kind == "Pod" {
			object.EachPod(func(pod *world.Pod) { how = forcedOut[pod.Disruption] })
		}
		add(deleted, how, 0)
	case g.Condition != "":
		g.explainCondition(e, object)
	case object.State == state.Failed && object.Kind == "Deployment":
		add(deadlinePassed, object.Reason, 0)
		if missing > 0 {
			e.add(missing, cause{class: notCreatedYet, message: refusal}, e.title(object), 0)
		}
	case object.Finished():
		inState(object.Reason, 0)
	case g.autoscalerIsDue(object):
		inState("its HorizontalPodAutoscaler has yet to bring its replicas within minReplicas and maxReplicas", mayClear)
	case g.isStale(object):
		add(staleStatus, "its status is from before the change; have its controller set observedGeneration, or expect the pods that the change leads to",
			e.unlessControllers(world.SchedulerBackoff))
	case object.HasDeadline && g.allows(state.Failed):
		inState("its deadline has not passed", mayClear)
	case refusal != "" && (missing > 0 || !known):
		// Its controller backs off for as long as it has been refused, so only a
		// refusal of this step's own request, or of a pod that its fault took, is known to be recent.
		patience := mayClear
		wasWhole := known && g.Before[object].Pods.Working() >= want
		if quota := strings.Contains(refusal, "quota"); g.Requested && (g.world.LastRoom < g.began || !quota) || wasWhole && !quota {
			patience = e.unlessOperators(world.SchedulerBackoff)
		}
		e.add(max(1, missing), cause{class: neverCreated, message: refusal}, e.title(object), patience)
	case hasStuckPods && missing <= 0:
	case hasStuckPods && !replacesAtOnce(object):
		e.add(missing, cause{class: notCreatedYet, message: "they wait for the pods before them"}, e.title(object), 0)
	case object.IsJob() && object.Pods.Failed > 0:
		add(backingOff, "its pods failed, and its backoffLimit allows more tries", mayClear)
	case missing > 0 && object.State == state.Suspended && object.Goal != state.Suspended:
		e.add(missing, cause{class: notCreatedYet, message: "their " + object.Kind + " is suspended, as when a queue has not admitted it"}, e.title(object), mayClear)
	case missing > 0 && object.Goal != state.Suspended:
		e.add(missing, cause{class: notCreatedYet}, e.title(object), mayClear)
	case object.BuiltIn && object.Kind != "PersistentVolumeClaim":
		inState(object.Reason, mayClear)
	default:
		inState(object.Reason, e.unlessControllers(world.SchedulerBackoff))
	}
}

func (g *Goal) explainCondition(e *explainer, object *world.Object) {
	message, patience := "it is false", mayClear
	if g.restsOnOldStatus(object) {
		message = "its status is from before the change"
	} else if problem := object.Conditions[g.Step].Error; problem != "" {
		message = cannotEvaluate(problem)
		if object.Finished() {
			patience = e.unlessControllers(0)
		}
	} else if g.objects[there] >= g.wanted() {
		return // this one is as it should be
	} else if object.Finished() && !object.Conditions[g.Step].Holds {
		message = strings.TrimSuffix(fmt.Sprintf("it is false, and the object has ended as %s: %s", object.State, object.Reason), ": ")
		// With a count, another object may yet take its place.
		if g.Count == nil {
			patience = e.unlessControllers(0)
		}
	}
	e.add(1, cause{object.Kind, conditionUnmet, message}, e.name(object.Namespace, object.Name), patience)
}

// explainCounts covers pods that no workload accounts for, and objects that are
// all where they should be, in other numbers than the step expects.
func (g *Goal) explainCounts(e *explainer) {
	settled, accounted := len(e.causes) == 0, g.Group.Pods.Seen-g.Group.Pods.Removed+g.Group.Pods.Completed
	for why, entry := range e.causes {
		if why.class == neverCreated || why.class == notCreatedYet {
			accounted += entry.Count
		}
	}
	expected := 0
	for _, t := range tallies(g.Expect, g.Group.Pods, nil) {
		if t.ofPods {
			expected += t.want
		}
	}
	if expected > accounted {
		why := cause{class: neverCreated, message: "the step expects " + text.Plural(expected, "pod")}
		if g.Group.Pods.Removed > 0 {
			why = cause{subject: "removed or", class: neverCreated, message: why.message}
		}
		e.add(expected-accounted, why, "", 0)
	}
	if want := g.Expect.PodsFailed; want != nil && g.pods().Failed > *want {
		e.failedPods(g.Group)
	}
	if !settled {
		return
	}
	patience := e.unlessOperators(0)
	mayRescale := func(object *world.Object) bool {
		return !object.Gone && (object.Kind == "HorizontalPodAutoscaler" && !g.Rested || !e.Alone && !object.BuiltIn)
	}
	if g.Count != nil || g.CountsOnly || slices.ContainsFunc(g.Group.Workloads(), mayAddPods) || slices.ContainsFunc(g.world.All.Workloads(), mayRescale) {
		patience = mayClear
	}
	for _, t := range tallies(g.Expect, g.pods(), g.Group.States) {
		if t.got != t.want {
			e.add(t.got, cause{subject: t.name, message: "the workloads have settled, and the step expects " + text.Number(t.want)}, "", patience)
		}
	}
	if g.Count == nil || g.objects[there] == *g.Count {
		return
	}
	why := cause{subject: "matching objects exist", message: "the step expects " + text.Number(*g.Count)}
	e.add(0, why, "", mayClear)
	for _, object := range g.Group.Objects() {
		if g.stands[object] == there {
			e.add(1, why, e.name(object.Namespace, object.Name), mayClear)
		}
	}
}

// failedPods names those that have failed.
func (e *explainer) failedPods(group *world.Group) {
	group.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.Phase == corev1.PodFailed {
			e.add(1, cause{subject: string(pod.Phase), message: pod.Message}, e.name(pod.Namespace, pod.Name), 0)
		}
	})
}

func mayAddPods(object *world.Object) bool {
	_, known := expectedPods(object)
	return object.IsSelection() || !known && !object.Passive && !object.Finished()
}

// roomMayAppear looks for pods, anywhere in the run, whose going could let stuck ones in.
func roomMayAppear(w *world.World) (may bool) {
	w.All.EachPod(func(pod *world.Pod, _ *world.Object) {
		if node := w.Nodes[pod.Node]; pod.Live() && node != nil && node.Ready {
			may = may || pod.Finite && pod.Blocker == timeline.Unblocked || pod.Deleting && len(pod.Finalizers) == 0
		}
	})
	return may
}

// schedulerDetail is the end of the scheduler's message, the same for every pod.
var schedulerDetail = regexp.MustCompile(`\.? *(no new claims to deallocate|still not schedulable|preemption:).*|\. not found.*`)

// claimName is the generated name in a device error, which would keep equal ones apart.
var claimName = regexp.MustCompile(`claim [\w.-]+/[\w.-]+`)

// pod explains one that is not Ready, or has yet to finish.
func (e *explainer) pod(pod *world.Pod) {
	add := func(why *class, message string, patience time.Duration) {
		e.add(1, cause{class: why, message: message}, e.name(pod.Namespace, pod.Name), patience)
	}
	node := e.world.Nodes[pod.Node]
	switch {
	case pod.IsReady:
		add(stillRunning, "", mayClear)
	case pod.Lost && pod.ReportsReady:
		e.add(1, cause{subject: "on a lost node", message: "Kubernetes has not noticed yet, so they are Ready only in name"}, e.name(pod.Namespace, pod.Name), mayClear)
	case pod.Node != "" && node == nil:
		add(nodeGone, "", mayClear)
	case node != nil && !node.Ready && pod.Deleting && pod.OwnerKind() == "StatefulSet":
		add(stranded, "a StatefulSet replaces a pod only once it is gone", e.unlessOperators(world.SchedulerBackoff))
	case node != nil && !node.Ready && pod.Deleting:
		add(stranded, "", e.unlessOperators(world.SchedulerBackoff))
	case node != nil && !node.Ready:
		message, patience := e.whyNotEvicted(pod)
		add(nodeDown, message, patience)
	case pod.Deleting && len(pod.Finalizers) > 0:
		add(stuckTerminating, heldBy(pod.Finalizers), e.finalizerPatience(pod.Finalizers))
	case pod.Deleting && pod.StopsSlowly:
		add(terminating, "they have a stop delay", mayClear)
	case pod.Deleting:
		add(terminating, "", mayClear)
		e.Untouched = append(e.Untouched, pod)
	case pod.Blocker == timeline.UnboundClaim:
		add(unboundClaim, schedulerDetail.ReplaceAllString(pod.Message, ""), e.unlessOperators(world.SchedulerBackoff))
	case pod.Blocker == timeline.VolumeInUse:
		add(volumeInUse, pod.Message, e.unlessOperators(world.SchedulerBackoff))
	case pod.Blocker == timeline.Unschedulable:
		add(unschedulable, schedulerDetail.ReplaceAllString(pod.Message, ""), e.unlessOperators(e.schedulingPatience(pod)))
	case pod.Blocker == timeline.SchedulerError:
		add(schedulerError, claimName.ReplaceAllString(pod.Message, "claim"), e.unlessOperators(world.SchedulerBackoff))
	case pod.Blocker == timeline.DeviceClaim:
		add(deviceClaim, pod.Message, e.unlessOperators(world.SchedulerBackoff))
	case pod.Blocker == timeline.Gated:
		add(gated, pod.Message, e.unlessControllers(0))
	case pod.Blocker == timeline.ImagePull:
		add(unpullable, pod.Message, e.unlessOperators(0))
	case pod.Blocker == timeline.Unanswered:
		// Longer than it takes for such a pod to count as pending.
		patience := e.unlessControllers(world.SchedulerBackoff + 2*time.Second)
		if e.Profiles {
			patience = mayClear
		}
		add(unanswered, fmt.Sprintf("they ask for scheduler %q", pod.Scheduler), patience)
	case pod.Node == "":
		add(queued, "", mayClear)
	case pod.Phase == corev1.PodPending && pod.Delayed:
		add(delayed, "they have a start delay", mayClear)
	case pod.Phase == corev1.PodPending && !pod.Started:
		add(untouched, "", e.untouchedPatience())
		e.Untouched = append(e.Untouched, pod)
	case pod.ContainersReady && pod.ReadinessGate != "":
		add(notReady, "readiness gate "+pod.ReadinessGate+" is not True", e.unlessControllers(world.SchedulerBackoff))
	default:
		add(notReady, pod.Message, mayClear)
		// The node controller marked it during an outage, and KWOK missed it afterwards.
		if e.StockKWOK && pod.ContainersReady {
			e.Untouched = append(e.Untouched, pod)
		}
	}
}

// whyNotEvicted finds the cases in which a pod will stay on a node that a fault has taken down.
func (e *explainer) whyNotEvicted(pod *world.Pod) (message string, patience time.Duration) {
	switch {
	case !e.world.Nodes[pod.Node].Faulted:
	case e.Alone && e.world.NodesReady == 0 && !e.anyNodeReady():
		return "every node is down, and Kubernetes then evicts nothing", e.unlessOperators(world.SchedulerBackoff)
	case pod.Workload() != nil && pod.Workload().Template.ToleratesOutage:
		return "they tolerate that for ever", e.unlessControllers(world.SchedulerBackoff)
	}
	return "", mayClear
}

func (e *explainer) anyNodeReady() bool {
	for _, node := range e.world.Nodes {
		if node.Ready {
			return true
		}
	}
	return false
}

func (e *explainer) untouchedPatience() time.Duration {
	if e.Nudged {
		return 20 * time.Second
	}
	return mayClear
}

// schedulingPatience lets the scheduler try again if room appeared after its first try.
func (e *explainer) schedulingPatience(pod *world.Pod) time.Duration {
	switch {
	case pod.Scheduler != "":
		return e.unlessControllers(world.SchedulerBackoff)
	case e.world.LastRoom > pod.Created-time.Second:
		return world.SchedulerBackoff + time.Second // just after a repeated refusal counts
	}
	return 0
}

func heldBy(finalizers []string) string { return "held by finalizer " + strings.Join(finalizers, ", ") }

// finalizerPatience is short only if nothing runs that could remove the finalizers.
func (e *explainer) finalizerPatience(finalizers []string) time.Duration {
	kubernetesOwn := func(name string) bool {
		domain, _, qualified := strings.Cut(name, "/")
		return !qualified || strings.HasSuffix(domain, "kubernetes.io") || strings.HasSuffix(domain, ".k8s.io")
	}
	if slices.ContainsFunc(finalizers, kubernetesOwn) {
		return collectorPatience
	}
	return min(collectorPatience, e.unlessControllers(0))
}
