package judge

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const gpu = "nvidia.com/gpu"

// farm plays a cluster of GPU nodes, in which no time passes unless the test says so.
// Every pod asks for four GPUs.
type farm struct{ *stage }

// newFarm has nodes of eight GPUs, named n0, n1 and so on.
func newFarm(nodes int) farm {
	f := farm{&stage{World: world.New(world.Options{Rules: state.Builtin(), Owner: "me"}), objects: newStage().objects}}
	for i := range nodes {
		f.gpuNode(fmt.Sprint("n", i), func(*corev1.Node) {})
	}
	return f
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (f farm) at(s float64) farm {
	f.Advance(seconds(s))
	return f
}

func (f farm) now(events ...world.Event) {
	f.Apply(world.Batch{Arrival: world.Arrival{At: f.Now}, Events: events})
}

func (f farm) gpuNode(name string, alter func(*corev1.Node)) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{names.Owner: "me"}},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{gpu: resource.MustParse("8"), "cpu": resource.MustParse("2")},
		},
	}
	alter(node)
	f.now(world.NodeSeen{Node: node})
}

// submit applies an object whose team is the first letter of its name.
func (f farm) submit(by *shift, kind, name, spec string) {
	f.write(kind, name, "spec", spec)
	f.objects[name].SetLabels(map[string]string{"team": name[:1]})
	answer := world.Answer{Request: world.Request{At: f.Now, By: by.Claim}, Resource: resourceOf(kind), Content: f.objects[name].DeepCopy()}
	f.Track(answer, by.group)
}

// edit is somebody else's change to an object.
func (f farm) edit(name, part, content string) {
	kind := f.objects[name].GetKind()
	f.now(world.ObjectSeen{Resource: resourceOf(kind), Content: f.write(kind, name, part, content)})
}

// show plays a pod through phases of its life. A word that ends in "!" is the reason of a DisruptionTarget.
func (f farm) show(name, node, phases string) {
	owner, _, _ := strings.Cut(name, "-")
	var conditions []corev1.PodCondition
	for phase := range strings.FieldsSeq(phases) {
		if reason, isThreat := strings.CutSuffix(phase, "!"); isThreat {
			conditions, phase = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}, "Ready"
		}
		events := podEvents(name, owner, phase, node)
		pod := events[0].(world.PodSeen).Pod
		pod.Status.Conditions = append(pod.Status.Conditions, conditions...)
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{gpu: resource.MustParse("4"), "cpu": resource.MustParse("500m")},
		}}}
		switch phase {
		case "Failed":
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{}}
		case "Held":
			pod.Status.Phase, pod.Spec.SchedulingGates = corev1.PodPending, []corev1.PodSchedulingGate{{Name: "queue"}}
		}
		f.now(events...)
	}
}

// finish completes a Job and its one running pod.
func (f farm) finish(pod, node string) {
	f.show(pod, node, "Succeeded")
	job, _, _ := strings.Cut(pod, "-")
	f.edit(job, "status", `{"conditions":[{"type":"Complete","status":"True"}]}`)
}

// shift is a step, as the engine would run it.
type shift struct {
	world.Asker
	Survey
	farm  farm
	group *world.Group
}

// begin starts a step that groups by team.
func (f farm) begin(group *world.Group, limits ...scenario.Limit) *shift {
	return &shift{
		Asker:  world.Asker{Claim: &world.Claim{}, Began: f.Now, Groups: true},
		Survey: Survey{Cohort: world.NewCohort(), Meter: f.OpenMeter(true), TimeScale: 1, GroupBy: "team", Limits: limits, Detailed: true},
		farm:   f, group: cmp.Or(group, &world.Group{}),
	}
}

func (s *shift) end() *result.Step {
	w, step := s.farm.World, &result.Step{}
	if !s.NoWait {
		w.TakeWorkloads(s.Cohort, s.group, s.Asker)
	}
	w.CloseMeter(s.Meter)
	s.Period, s.Over = world.Span{From: s.Began, To: w.Now}, true
	s.Measure(step)
	step.Checks = Limits(step, s.Limits)
	s.Outstanding(step.Checks, step.Workloads)
	return step
}
