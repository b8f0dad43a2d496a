package check

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// maxRecoveries bounds the workloads that one fault lists.
const maxRecoveries = 1000

// Recoveries follows each workload through a fault.
type Recoveries struct {
	world    *world.World
	criteria Criteria
	began    time.Duration
	trails   map[*world.Object]*trail
}

// trail is what one workload has been through.
type trail struct {
	hit map[*world.Pod]bool
	// lacks says that it has fewer pods than before, and back is when that last ended.
	lacks bool
	back  time.Duration
}

// NewRecoveries starts to follow the workloads of a Recovery. Close ends that.
func NewRecoveries(w *world.World, criteria Criteria) *Recoveries {
	r := &Recoveries{world: w, criteria: Criteria{Group: criteria.Group, Before: criteria.Before, Bystanders: criteria.Bystanders}, began: w.Now, trails: map[*world.Object]*trail{}}
	for object := range criteria.Before {
		if (!object.Passive || object.IsSelection()) && object.Selection == nil {
			r.trails[object] = &trail{back: world.Never}
		}
	}
	r.Changed(criteria.Group.Workloads())
	w.Listen(r)
	return r
}

// Hit notes a pod that the fault is aimed at.
func (r *Recoveries) Hit(pod *world.Pod) {
	workload := pod.Workload()
	if workload == nil || pod.Deleting {
		return
	}
	if t := r.trails[cmp.Or(workload.Selection, workload)]; t != nil {
		if t.hit == nil {
			t.hit = map[*world.Pod]bool{}
		}
		t.hit[pod] = true
	}
}

// Changed implements world.Listener.
func (r *Recoveries) Changed(objects []*world.Object) {
	for _, object := range objects {
		if t := r.trails[object]; t != nil {
			lacks := object.Pods.Working() < meantToRun(object, r.criteria.Before[object].Pods.Working())
			if t.lacks && !lacks {
				t.back = r.world.Now
			}
			t.lacks = lacks
		}
	}
}

// Close stops following, and gives the verdict on each workload that the fault
// touched, those that have not recovered first. failure is the step's, if it has one.
func (r *Recoveries) Close(env Environment, failure *outcome.Failure) (listed []result.Recovery, omitted int) {
	r.world.Unlisten(r)
	goal := NewGoal(r.world, r.criteria, r.began)
	defer goal.Close()
	goal.update()
	budgeted := failure != nil && slices.ContainsFunc(failure.Causes, func(c result.Cause) bool { return c.Kind == notEvicted.label })
	volumes := findVolumes(r.world)
	for object, t := range r.trails {
		whole := goal.stands[object] == there
		touched := len(t.hit) > 0 || t.lacks || t.back != world.Never || !whole && failure != nil
		// A daemon goes down with its node, and is not meant to run elsewhere.
		if !touched || r.criteria.Bystanders[object] || object.DeleteRequested || object.Kind == "DaemonSet" && whole && t.back == world.Never {
			continue
		}
		verdict := result.Recovery{Workload: object.String(), Namespace: object.Namespace, Hit: len(t.hit), Working: object.Pods.Working()}
		want, known := expectedPods(object)
		if before := r.criteria.Before[object]; !known || before.Accepted {
			want = before.Pods.Working()
		}
		verdict.Wanted = want
		e := &explainer{Environment: env, world: r.world}
		if !whole {
			goal.explainWorkload(e, object)
			explainSetback(&verdict, e, object, volumes)
		}
		for pod := range t.hit {
			switch {
			case !pod.ReportsReady || pod.ReportedDown >= r.began:
			case budgeted:
				e.add(1, cause{class: notEvicted}, pod.Name, 0)
				verdict.Reasons = append(verdict.Reasons, result.Budget)
			default:
				e.add(1, cause{subject: "not seen to go down"}, pod.Name, 0)
			}
		}
		verdict.Causes, verdict.Recovered = e.Failure("").Causes, whole && len(e.causes) == 0
		if verdict.Recovered && t.back != world.Never {
			verdict.Seconds = new(metric.InSeconds(t.back - r.began))
		}
		slices.Sort(verdict.Reasons)
		verdict.Reasons = slices.Compact(verdict.Reasons)
		listed = append(listed, verdict)
	}
	slices.SortFunc(listed, compareRecoveries)
	return listed[:min(len(listed), maxRecoveries)], max(0, len(listed)-maxRecoveries)
}

// compareRecoveries puts the worst first.
func compareRecoveries(a, b result.Recovery) int {
	lateness := func(r result.Recovery) float64 {
		switch {
		case !r.Recovered:
			return mayClear.Seconds() + float64(max(0, r.Wanted-r.Working))
		case r.Seconds != nil:
			return *r.Seconds
		}
		return 0
	}
	return cmp.Or(cmp.Compare(lateness(b), lateness(a)), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Workload, b.Workload))
}

// These read the scheduler's message. It tries rules about other pods only on nodes that have room.
var (
	volumeElsewhere = regexp.MustCompile(`PersistentVolume's node affinity|volume node affinity conflict|no available volume zone`)
	rulesAboutPods  = regexp.MustCompile(`topology spread constraints|affinity rules`)
	noDevices       = regexp.MustCompile(`cannot allocate all claims`)
)

// explainSetback says, in the terms of a fault, why a workload is not whole.
func explainSetback(verdict *result.Recovery, e *explainer, object *world.Object, volumes volumes) {
	because := func(reason string) { verdict.Reasons = append(verdict.Reasons, reason) }
	lacking := map[corev1.ResourceName]int{}
	noNodes := !slices.ContainsFunc(e.Fleet(e.world), func(node *world.Node) bool { return node.Ready && !node.Cordoned })
	object.EachPod(func(pod *world.Pod) {
		if !pod.Live() || pod.IsReady {
			return
		}
		node := e.world.Nodes[pod.Node]
		down, waits := node != nil && !node.Ready || pod.Lost, pod.Node == "" && pod.Blocker != timeline.Unblocked
		lost, known := volumes.lost(object, pod)
		lost = (down || waits) && (lost || !known && volumeElsewhere.MatchString(pod.Message))
		switch {
		case down && object.Kind == "Pod":
			because(result.NoController)
		case down && !pod.Deleting && object.Template.ToleratesOutage:
			because(result.Tolerates)
		case down && pod.OwnerKind() == "StatefulSet":
			because(result.HeldOnDeadNode)
		}
		if lost {
			because(result.VolumeLost)
		}
		if lost || !waits || pod.Blocker != timeline.Unschedulable {
			return
		}
		short := insufficient.FindAllStringSubmatch(pod.Message, -1)
		for _, match := range short {
			lacking[corev1.ResourceName(match[1]+match[2])]++
		}
		noRoom := len(short) > 0 || noDevices.MatchString(pod.Message) || noNodes
		if noRoom {
			because(result.NoRoom)
		}
		if !noRoom || rulesAboutPods.MatchString(pod.Message) {
			because(result.PlacementRules)
		}
	})
	switch {
	case object.Kind == "Pod" && object.Gone:
		because(result.NoController)
	case object.State == state.Failed && object.IsJob():
		because(result.JobFailed)
	case slices.ContainsFunc(e.ranked(), func(why cause) bool { return why.class == neverCreated && strings.Contains(why.message, "quota") }):
		because(result.Quota)
	}
	verdict.Lacks = map[string]string{}
	for name, pods := range lacking {
		// Pods that were Pending before the fault are not its doing.
		if missing := verdict.Wanted - verdict.Working; missing > 0 {
			pods = min(pods, missing)
		}
		amount := requestOf(object, name)
		amount.Mul(int64(pods))
		if !amount.IsZero() {
			verdict.Lacks[string(name)] = amount.String()
		}
	}
}

// volumes finds the run's own claims and volumes, by kind, namespace and name.
type volumes struct {
	world   *world.World
	objects map[[3]string]*world.Object
}

func findVolumes(w *world.World) volumes {
	v := volumes{w, map[[3]string]*world.Object{}}
	for _, object := range w.All.Workloads() {
		if strings.HasPrefix(object.Kind, "PersistentVolume") && !object.Gone {
			v.objects[[3]string{object.Kind, object.Namespace, object.Name}] = object
		}
	}
	return v
}

// lost says whether a volume of a pod can be reached from no node that takes pods. That is known only of the volumes that the run applied.
func (v volumes) lost(workload *world.Object, pod *world.Pod) (lost, known bool) {
	claims := slices.Clone(workload.Template.Claims)
	for _, template := range workload.Template.ClaimTemplates {
		claims = append(claims, template+"-"+pod.Name)
	}
	for _, name := range claims {
		claim := v.objects[[3]string{"PersistentVolumeClaim", pod.Namespace, name}]
		if claim == nil {
			continue
		}
		bound := v.objects[[3]string{"PersistentVolume", "", claim.Volume}]
		if bound == nil || bound.VolumeNodes == nil {
			continue
		}
		reachable, affinity := false, nodeaffinity.NewLazyErrorNodeSelector(bound.VolumeNodes)
		for _, node := range v.world.Nodes {
			matches, _ := affinity.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: node.Labels}}) // the server has validated it
			reachable = reachable || matches && node.Ready && !node.Cordoned
		}
		lost, known = lost || !reachable, true
	}
	return lost, known
}
