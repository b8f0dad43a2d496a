package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Settled waits until each object's pods have started, or have been turned down.
func Settled(group *world.Group) Wait {
	return Each(group.Objects(), "objects settled", 0, func(object *world.Object) (string, string) { return object.String(), unsettled(object) })
}

// unsettled says what an object's controller or the scheduler has yet to do, if anything.
func unsettled(object *world.Object) string {
	if object.Passive || object.Gone || object.DeleteRequested || object.Finished() || object.State == state.Suspended && object.Goal == state.Suspended {
		return ""
	}
	pods := object.Pods
	want, known := object.PodsAtOnce()
	switch {
	case object.Behind:
		return "not seen by their controller"
	case pods.Pending > pods.Blocked:
		return "with pods on their way"
	case object.Refusal() != "" || pods.Blocked > 0 && (!known || object.Ordered):
	case !known || object.Selection != nil:
		if object.State != object.Goal && object.State != state.Running {
			return string(object.State)
		}
	case pods.Active()+pods.Completed < want:
		return "with pods that are not created yet"
	}
	return ""
}

// Restored waits until each pod has started, or has been turned down.
func Restored(pods []*world.Pod) Wait {
	return Each(pods, "pods in place", 0, func(pod *world.Pod) (name, fault string) {
		if pod.Live() && !pod.IsReady && !pod.Blocked() {
			fault = "not started"
		}
		return pod.Name, fault
	})
}

// byName finds the run's objects by Kind/namespace/name, and those of one namespace by Kind/name too.
func byName(w *world.World, namespace string) map[string]*world.Object {
	named := map[string]*world.Object{}
	for _, object := range w.All.Objects() {
		named[object.Kind+"/"+object.Namespace+"/"+object.Name] = object
		if object.Namespace == namespace {
			named[object.String()] = object
		}
	}
	return named
}

// Likeness waits until every workload is whole or, if it was short in the original, exactly as short.
type Likeness struct {
	*Goal
	// Restored holds the pods that were put on their nodes, and must still be there.
	Restored []*world.Pod
	original plan.Source
	short    map[*world.Object]plan.PodCounts
}

// NewLikeness starts to follow all of a run's workloads. Those that are named without a namespace are in the one given. Close ends that.
func NewLikeness(w *world.World, original plan.Source, namespace string, began time.Duration) (*Likeness, error) {
	l, criteria := &Likeness{original: original, short: map[*world.Object]plan.PodCounts{}}, Criteria{Group: w.All, Requested: true}
	named := byName(w, namespace)
	if len(original.Short) > 0 {
		criteria.Before = map[*world.Object]world.Standing{}
	}
	for _, name := range slices.Sorted(maps.Keys(original.Short)) {
		object, pods := named[name], original.Short[name]
		if object == nil {
			return nil, fmt.Errorf("%s is listed under short, and the run has applied no such object", name)
		}
		l.short[object], criteria.Before[object] = pods, world.Standing{Accepted: true, Pods: world.Counts{Ready: pods.Running, Pending: pods.Pending}}
	}
	l.Goal = NewGoal(w, criteria, began)
	return l, nil
}

// isLike is asked only after an update.
func (l *Likeness) isLike(object *world.Object) bool {
	if want, listed := l.short[object]; listed {
		return plan.PodCounts{Running: object.Pods.Ready, Pending: object.Pods.Blocked} == want && unsettled(object) == ""
	}
	return l.stands[object] == there
}

// Reached implements Wait.
func (l *Likeness) Reached() bool {
	if !l.Goal.Reached() {
		return false
	}
	for object := range l.short {
		if !l.isLike(object) {
			return false
		}
	}
	return true
}

const (
	roomierHint = "the copy has room that its source lacked, so what-ifs on it would be too kind: find what held the pods there or, to go on, change their entry under short"
	packedHint  = "pods whose node in the source is not known are placed anew, and may not fit; to go on without them, list their workloads under short"
)

// Explain implements Wait.
func (l *Likeness) Explain(env Environment) Diagnosis {
	d := l.Goal.Explain(env)
	if slices.ContainsFunc(d.ranked(), func(why cause) bool { return why.class == unschedulable }) && len(env.Fleet(l.world)) > 0 {
		d.Hint = strings.TrimSpace(d.Hint + "\n  " + packedHint)
	}
	for object, want := range l.short {
		switch pods := object.Pods; {
		case l.isLike(object):
		case pods.Ready > want.Running:
			d.add(pods.Ready-want.Running, cause{subject: "running that did not run in the source"}, object.String(), env.unlessOperators(0))
			d.Hint, d.BlamesKWOK = roomierHint, false
		case l.stands[object] != there: // the goal has explained it
		case unsettled(object) != "":
			d.add(1, cause{subject: object.Kind + " " + unsettled(object)}, object.Name, mayClear)
		default:
			message := fmt.Sprintf("the source had %s running and %s Pending", text.Number(want.Running), text.Number(want.Pending))
			d.add(1, cause{subject: object.Kind + " with other pods", message: message}, object.Name, env.unlessOperators(world.SchedulerBackoff))
		}
	}
	return d
}

// Check counts the workloads that are as they were in the original.
func (l *Likeness) Check() result.Check {
	l.update()
	all, like := 0, 0
	for _, object := range l.Group.Workloads() {
		if object.Passive && !object.IsSelection() || object.DeleteRequested {
			continue
		}
		all++
		if l.isLike(object) {
			like++
		}
	}
	f := finding{name: result.MatchCheck, want: text.Plural(all, "workload") + " as in the source", got: text.Number(like), holds: like == all, saw: l.Group.Pods.Seen}
	if f.saw == 0 && l.original.PodCounts != (plan.PodCounts{}) {
		f.noEvidence = "there has been no pod"
	}
	if why := l.difference(); f.holds && why != "" {
		f.doubt = &Doubt{Why: why, Verdict: result.Failed}
	}
	return f.check()
}

// difference says how the copy is unlike its source even though each workload has its pods, or is empty.
func (l *Likeness) difference() string {
	var lost []string
	for _, pod := range l.Restored {
		if !pod.Live() || pod.Deleting {
			lost = append(lost, strings.TrimSpace(pod.Namespace+"/"+pod.Name+" "+pod.Rejection))
		}
	}
	if slices.Sort(lost); len(lost) > 0 {
		return "the copy has lost " + text.Plural(len(lost), "pod") + " of its source: " + text.Few(lost)
	}
	if differences := result.Differences(l.Totals()); differences != "" {
		return "the copy differs from its source in " + differences
	}
	return ""
}

// Totals sets the run's pods, and what they request of their nodes, against the original's.
func (l *Likeness) Totals() []result.Total {
	if l.original.NoTotals {
		return nil
	}
	held := map[string]float64{}
	l.Group.EachPod(func(pod *world.Pod, _ *world.Object) {
		if pod.Live() && !pod.Deleting && pod.Occupancy != nil {
			for _, amount := range pod.Occupancy.Amounts {
				held[amount.Resource] += amount.Value
			}
		}
	})
	totals := []result.Total{
		{Name: "podsRunning", Source: float64(l.original.Running), Copy: float64(l.Group.Pods.Ready)},
		{Name: "podsPending", Source: float64(l.original.Pending), Copy: float64(l.Group.Pods.Pending)},
	}
	if len(l.original.Requests) == 0 {
		return totals
	}
	requests := corev1.ResourceList{corev1.ResourceCPU: {}, corev1.ResourceMemory: {}}
	maps.Copy(requests, l.original.Requests)
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		amount := requests[name]
		total := result.Total{Name: "requests." + string(name), Source: float64(amount.Value()), Copy: held[string(name)]}
		if name == corev1.ResourceCPU {
			total.Source, total.Copy = float64(amount.MilliValue())/1000, total.Copy/1000
		} else if excess := total.Copy - total.Source; (name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage) && excess > 0 && excess < float64(l.Group.Pods.Ready) {
			total.Source = total.Copy // each pod's fraction of a byte is rounded up
		}
		totals = append(totals, total)
	}
	return totals
}

// Accepted holds how each workload stands that an earlier step has passed short of its goal, or is nil if none has.
func Accepted(group *world.Group) (before map[*world.Object]world.Standing) {
	for _, object := range group.Workloads() {
		if object.Accepted {
			if before == nil {
				before = map[*world.Object]world.Standing{}
			}
			before[object] = object.Standing()
		}
	}
	return before
}
