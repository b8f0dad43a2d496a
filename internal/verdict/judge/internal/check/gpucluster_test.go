package check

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
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const gpu = "nvidia.com/gpu"

// gpuCluster plays a cluster of GPU nodes, in which no time passes unless the test says so.
// Every pod asks for four GPUs.
type gpuCluster struct{ *testCluster }

// newGPUCluster has nodes of eight GPUs, named n0, n1 and so on.
func newGPUCluster(nodes int) gpuCluster {
	f := gpuCluster{&testCluster{World: world.New(world.Options{Owner: "me"}), objects: newCluster().objects}}
	for i := range nodes {
		f.gpuNode(fmt.Sprint("n", i), func(*corev1.Node) {})
	}
	return f
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

func (f gpuCluster) at(s float64) gpuCluster {
	f.Advance(seconds(s))
	return f
}

func (f gpuCluster) now(events ...timeline.Event) {
	f.play(f.Now, events...)
}

func (f gpuCluster) gpuNode(name string, alter func(*corev1.Node)) {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{names.Owner: "me"}},
		Status: corev1.NodeStatus{
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Allocatable: corev1.ResourceList{gpu: resource.MustParse("8"), "cpu": resource.MustParse("2")},
		},
	}
	alter(node)
	f.now(node)
}

// submit applies an object whose team is the first letter of its name.
func (f gpuCluster) submit(by *testStep, kind, name, spec string) {
	f.write(kind, name, "spec", spec)
	f.objects[name].SetLabels(map[string]string{"team": name[:1]})
	answer := world.Answer{Request: world.Request{At: f.Now, By: by.Requester}, Object: read(f.objects[name].DeepCopy())}
	f.Track(answer, by.group)
}

// edit is somebody else's change to an object.
func (f gpuCluster) edit(name, part, content string) {
	kind := f.objects[name].GetKind()
	f.now(f.write(kind, name, part, content))
}

// show plays a pod through phases of its life. A word that ends in "!" is the reason of a DisruptionTarget.
func (f gpuCluster) show(name, node, phases string) {
	owner, _, _ := strings.Cut(name, "-")
	var conditions []corev1.PodCondition
	for phase := range strings.FieldsSeq(phases) {
		if reason, isThreat := strings.CutSuffix(phase, "!"); isThreat {
			conditions, phase = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}, "Ready"
		}
		events := podEvents(name, owner, phase, node)
		pod := events[0].(*corev1.Pod)
		pod.Status.Conditions = append(pod.Status.Conditions, conditions...)
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{gpu: resource.MustParse("4"), "cpu": resource.MustParse("500m")},
		}}}
		switch phase {
		case "Failed":
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{}}
		case "Blocked":
			pod.Status.Phase, pod.Spec.SchedulingGates = corev1.PodPending, []corev1.PodSchedulingGate{{Name: "queue"}}
		}
		f.now(events...)
	}
}

// finish completes a Job and its one running pod.
func (f gpuCluster) finish(pod, node string) {
	f.show(pod, node, "Succeeded")
	job, _, _ := strings.Cut(pod, "-")
	f.edit(job, "status", `{"conditions":[{"type":"Complete","status":"True"}]}`)
}

// testStep is a step, as the engine would run it.
type testStep struct {
	world.Collector
	Queues
	gpuCluster gpuCluster
	group      *world.Group
}

// begin starts a step that groups by team.
func (f gpuCluster) begin(group *world.Group, limits ...plan.Limit) *testStep {
	return &testStep{
		Collector:  world.Collector{Requester: &world.Requester{}, Began: f.Now, Groups: true},
		Queues:     Queues{Set: world.NewWorkloadSet(), Allocation: f.RecordAllocation(true), TimeScale: 1, GroupBy: "team", Limits: limits, Detailed: true},
		gpuCluster: f, group: cmp.Or(group, &world.Group{}),
	}
}

func (s *testStep) end() *result.Step {
	w, step := s.gpuCluster.World, &result.Step{}
	if !s.NoWait {
		w.TakeWorkloads(s.Set, s.group, s.Collector)
	}
	w.StopRecording(s.Allocation)
	s.Period, s.Over = world.Span{From: s.Began, To: w.Now}, true
	s.Measure(step)
	step.Checks = Limits(step, s.Limits, nil, s.Unfinished(step.Workloads))
	return step
}
