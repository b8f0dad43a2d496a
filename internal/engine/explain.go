package engine

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/words"
)

// explain says why the goal is not reached, and how final that is.
func (g *goal) explain(ctx context.Context) diagnosis {
	refusals := g.refusals(ctx)
	var d diagnosis
	g.observer.Do(func() {
		explained := map[*observe.Object]bool{}
		if g.condition == nil {
			g.observer.EachPodIn(g.group, func(pod *observe.Pod, object *observe.Object) {
				if g.explainPod(&d, pod) {
					explained[object] = true
				}
			})
		}
		for _, object := range g.group.Objects {
			if !g.ready(object) || g.overshoots(object) || g.countsOnly && object.State != object.Goal && !object.Passive {
				g.explainObject(&d, object, refusals, explained[object])
			}
		}
		if g.selectsNothing() {
			d.add(len(g.group.Objects), "without pods", "no pod matches the step's podSelector", "", g.unlessControllers(schedulerBackoff))
		}
		g.explainCounts(&d)
		if d.patience != mayClear && g.roomMayAppear() {
			d.patience = mayClear
		}
		d.hint = g.hint(&d)
	})
	return d
}

// overshoots finds the objects of which there are too many in a final state.
func (g *goal) overshoots(object *observe.Object) bool {
	want, counted := g.expect().States[object.State]
	return counted && finished(object) && g.group.States[object.State] > want
}

// unlessControllers is the patience for a cause that only a controller other
// than Kubernetes' own could remove.
func (r *Runner) unlessControllers(patience time.Duration) time.Duration {
	if !r.env.Alone || len(r.plan.Processes)+len(r.plan.Installed) > 0 {
		return mayClear
	}
	return patience
}

// unlessProcesses is for a cause that, on fake nodes, nothing in a cluster
// deals with except the processes being tested.
func (r *Runner) unlessProcesses(patience time.Duration) time.Duration {
	if len(r.plan.Processes)+len(r.plan.Installed) > 0 {
		return mayClear
	}
	return patience
}

// schedulerDetail is the end of the scheduler's message, the same for every pod.
var schedulerDetail = regexp.MustCompile(`\.? *(no new claims to deallocate|preemption:).*`)

// explainPod reports whether the pod is one of those that are stuck.
func (s *step) explainPod(d *diagnosis, pod *observe.Pod) bool {
	if pod.Gone != observe.Never || pod.Ended() {
		return false
	}
	add := func(kind, message string, patience time.Duration) { d.add(1, kind, message, pod.Name, patience) }
	node := s.observer.Nodes[pod.Node]
	switch {
	case pod.IsReady && pod.Finite:
		add("still running", "", mayClear)
	case pod.IsReady:
		return false
	case pod.Node != "" && node == nil:
		add("on a node that is gone or is not scalesim's", "", mayClear)
	case node != nil && !node.Ready && pod.Deleting:
		add("terminating on a node that is down", "", s.unlessProcesses(schedulerBackoff))
	case node != nil && !node.Ready:
		add("on a node that is down, and not evicted yet", "", mayClear)
	case pod.Deleting && len(pod.Finalizers) > 0:
		add("stuck terminating", "held by finalizer "+strings.Join(pod.Finalizers, ", "), s.finalizerPatience(pod.Finalizers))
	case pod.Deleting:
		add("terminating", "", mayClear)
		d.untouched = append(d.untouched, refTo(pod))
	case pod.Hold == observe.Unschedulable:
		kind, message := string(pod.Hold), schedulerDetail.ReplaceAllString(pod.Message, "")
		if strings.Contains(strings.ToLower(message), "persistentvolumeclaim") {
			add("unbound claim", message, s.unlessProcesses(schedulerBackoff))
		} else {
			add(kind, message, s.unlessProcesses(s.schedulingPatience(pod)))
		}
	case pod.Hold == observe.Gated:
		add(string(pod.Hold), pod.Message, s.unlessControllers(0))
	case pod.Hold == observe.ImagePull:
		add(string(pod.Hold), pod.Message, s.unlessProcesses(0))
	case pod.Node == "" && pod.Scheduler != "":
		patience := s.unlessControllers(schedulerBackoff)
		if len(s.plan.Cluster.Scheduler) > 0 {
			patience = mayClear // it may be another profile of the embedded one
		}
		add("not scheduled", fmt.Sprintf("they ask for scheduler %q", pod.Scheduler), patience)
	case pod.Node == "":
		add("waiting for the scheduler", "", mayClear)
	case pod.Phase == corev1.PodPending && pod.Delayed:
		add("starting", "they have a start delay", mayClear)
	case pod.Phase == corev1.PodPending && !pod.Started:
		add("bound but untouched by KWOK", "", s.untouchedPatience())
		d.untouched = append(d.untouched, refTo(pod))
	case strings.Contains(pod.Message, "readiness gate"):
		add("not Ready", pod.Message, s.unlessControllers(schedulerBackoff))
	default:
		add("not Ready", pod.Message, mayClear)
		// The node controller marked it during an outage, and KWOK missed it afterwards.
		if s.env.StockKWOK && pod.ContainersReady {
			d.untouched = append(d.untouched, refTo(pod))
		}
	}
	return true
}

// schedulingPatience lets the scheduler try again if room appeared after its first try.
func (s *step) schedulingPatience(pod *observe.Pod) time.Duration {
	switch {
	case pod.Scheduler != "":
		return s.unlessControllers(schedulerBackoff)
	case s.observer.LastRoom > pod.Created-time.Second:
		return schedulerBackoff
	}
	return 0
}

// roomMayAppear looks for pods, anywhere in the run, whose going could let stuck ones in.
func (g *goal) roomMayAppear() (may bool) {
	g.observer.EachPodIn(g.observer.All, func(pod *observe.Pod, _ *observe.Object) {
		if node := g.observer.Nodes[pod.Node]; pod.Gone == observe.Never && !pod.Ended() && node != nil && node.Ready {
			may = may || pod.Finite && pod.Hold == "" || pod.Deleting && len(pod.Finalizers) == 0
		}
	})
	return may
}

func (g *goal) explainObject(d *diagnosis, object *observe.Object, refusals map[types.UID]string, hasStuckPods bool) {
	add := func(kind, message string, patience time.Duration) {
		d.add(1, object.Kind+" "+kind, message, object.Name, patience)
	}
	var refusal string
	object.Walk(func(below *observe.Object) { refusal = max(refusal, refusals[below.UID]) })
	want, known := expectedPods(object)
	missing := want - object.Pods.Active() - object.Pods.Completed
	hasDeadline := number(object, 0, "spec", "activeDeadlineSeconds") > 0

	switch {
	case object.Gone && !finished(object):
		add("deleted", "", 0)
	case g.condition != nil:
		message := "it is false"
		if _, err := g.condition.Holds(object.Content.Object); err != nil {
			message = err.Error()
		}
		add("without the condition", message, mayClear)
	case finished(object):
		add(string(object.State), object.Reason, 0)
	case hasDeadline && g.allows(state.Failed):
		add(string(object.State), "its deadline has not passed", mayClear)
	case refusal != "" && (missing > 0 || !known):
		// Its controller backs off for as long as it has been refused, so only a
		// refusal of this step's own request is known to be recent.
		patience := mayClear
		if g.requested && g.observer.LastRoom < g.began {
			patience = g.unlessProcesses(schedulerBackoff)
		}
		d.add(max(1, missing), neverCreated, refusal, describe(object), patience)
	case hasStuckPods && (missing <= 0 || object.Kind != "Deployment" && object.Kind != "ReplicaSet"):
		// Its pods say it all; a Job or StatefulSet makes more only when those move.
	case object.Kind == "Job" && object.Pods.Failed > 0:
		add("backing off", "its pods failed, and its backoffLimit allows more tries", mayClear)
	case known && missing > 0 && object.Goal != state.Suspended:
		d.add(missing, "not created yet", "", describe(object), mayClear)
	case isBuiltIn(object) && object.Kind != "PersistentVolumeClaim":
		add(string(object.State), object.Reason, mayClear)
	default:
		add(string(object.State), object.Reason, g.unlessControllers(schedulerBackoff))
	}
}

// isBuiltIn says whether Kubernetes itself has the kind, and so a controller for it.
func isBuiltIn(object *observe.Object) bool {
	return scheme.Scheme.IsGroupRegistered(object.Resource.Group)
}

// explainCounts covers objects that are all where they should be, in other
// numbers than the step expects.
func (g *goal) explainCounts(d *diagnosis) {
	if len(d.causes) > 0 {
		return
	}
	patience := g.unlessProcesses(0)
	if g.count != nil || g.group.Selects() || g.countsOnly ||
		slices.ContainsFunc(g.group.Objects, mayAddPods) || slices.ContainsFunc(g.observer.All.Objects, g.mayRescale) {
		patience = mayClear
	}
	for _, t := range g.tallies() {
		if t.got != t.want {
			d.add(t.got, t.name, "the workloads have settled, and the step expects "+words.Number(t.want), "", patience)
		}
	}
	if g.count != nil && g.objectsReady() != *g.count {
		d.add(len(g.group.Objects), "matching objects exist", "the step expects "+words.Number(*g.count), "", mayClear)
	}
}

func mayAddPods(object *observe.Object) bool {
	_, known := expectedPods(object)
	return !known && !object.Passive && !finished(object)
}

// mayRescale finds an autoscaler, or a custom resource that may configure one.
func (r *Runner) mayRescale(object *observe.Object) bool {
	return !object.Gone && (object.Kind == "HorizontalPodAutoscaler" || !r.env.Alone && !isBuiltIn(object))
}

// refusedPodName is the generated name in a refusal, which would keep equal ones apart.
var refusedPodName = regexp.MustCompile(`^(\(combined from similar events\): )?(Error creating: |create Pod .* error: )?(pods "[^"]*" is forbidden: )?`)

// refusals reads, by the UID of the controller's object, why pods were not created.
func (r *Runner) refusals(ctx context.Context) map[types.UID]string {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	events, err := r.env.Client.Typed.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "reason=FailedCreate"})
	if err != nil {
		return nil // the diagnosis is then "not created yet", which is never final
	}
	slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	refusals := map[types.UID]string{}
	for _, event := range events.Items {
		refusals[event.InvolvedObject.UID] = refusedPodName.ReplaceAllString(event.Message, "")
	}
	return refusals
}
