package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// testCluster plays a cluster for the judge: each call is one event, 10 ms after the last.
type testCluster struct {
	*world.World
	version    int
	conditions []*state.Condition
	objects    map[string]*unstructured.Unstructured
	// step is the one that is under way.
	step *world.Requester
}

// newCluster has the nodes a1 and a2 in zone a, b1 in b, and c1 in c.
func newCluster() *testCluster {
	s := &testCluster{World: world.New(world.Options{Owner: "me"}), objects: map[string]*unstructured.Unstructured{}, step: &world.Requester{}}
	for _, name := range []string{"a1", "a2", "b1", "c1"} {
		s.node(name)
	}
	s.wait(time.Minute)
	return s
}

var (
	rules = state.Builtin()
	alone = Environment{Environment: timeline.Environment{Alone: true}}
)

func read(content *unstructured.Unstructured) timeline.Object {
	resource := resourceOf(content.GetKind())
	return timeline.ObjectOf(resource, !strings.Contains(resource.Group, "."), content, rules, timeline.Object{})
}

func (s *testCluster) see(events ...timeline.Event) { s.play(s.Now+10*time.Millisecond, events...) }

// play reads whole objects as the observer would.
func (s *testCluster) play(at time.Duration, events ...timeline.Event) {
	for _, event := range events {
		switch object := event.(type) {
		case *corev1.Pod:
			event = timeline.PodOf(object)
		case *corev1.Node:
			event = timeline.NodeOf(object)
		case *unstructured.Unstructured:
			event = timeline.ObjectSeen{Object: read(object)}
		}
		s.Apply(timeline.Entry{At: at}, event)
	}
	s.evaluate()
}

// evaluate reads the condition of each goal so far on every object.
func (s *testCluster) evaluate() {
	for i, condition := range s.conditions {
		for _, object := range s.objects {
			s.Apply(timeline.Entry{At: s.Now}, timeline.ConditionOf(timeline.ID(i), condition, object))
		}
	}
}

func (s *testCluster) wait(d time.Duration) { s.Advance(s.Now + d) }

func (s *testCluster) node(name string) {
	s.see(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{names.Owner: "me", "zone": name[:1], "region": "one"}},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
}

var resources = map[string]timeline.Resource{
	"Deployment":              {GroupVersionResource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "deployments"}},
	"StatefulSet":             {GroupVersionResource: schema.GroupVersionResource{Group: "apps", Version: "v1", Resource: "statefulsets"}},
	"Job":                     {GroupVersionResource: schema.GroupVersionResource{Group: "batch", Version: "v1", Resource: "jobs"}},
	"JobSet":                  {GroupVersionResource: schema.GroupVersionResource{Group: "jobset.x-k8s.io", Version: "v1alpha2", Resource: "jobsets"}, HasStatus: true},
	"HorizontalPodAutoscaler": {GroupVersionResource: schema.GroupVersionResource{Group: "autoscaling", Version: "v2", Resource: "horizontalpodautoscalers"}},
	"ConfigMap":               {GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}},
	"Widget":                  {GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "widgets"}, HasStatus: true},
	"Gadget":                  {GroupVersionResource: schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "gadgets"}},
}

func resourceOf(kind string) timeline.Resource {
	resource := resources[kind]
	resource.Kind = kind
	return resource
}

// write makes the next version of an object, with one part given as JSON.
func (s *testCluster) write(kind, name, part, content string) *unstructured.Unstructured {
	object := s.objects[name].DeepCopy()
	if object == nil {
		object = &unstructured.Unstructured{}
		object.SetGroupVersionKind(resources[kind].GroupVersion().WithKind(kind))
		object.SetName(name)
		object.SetUID(types.UID(name))
	}
	var value map[string]any
	if err := utiljson.Unmarshal([]byte(content), &value); err != nil {
		panic(err)
	}
	if part == "spec" {
		object.SetGeneration(object.GetGeneration() + 1)
	}
	s.version++
	object.SetResourceVersion(strconv.Itoa(s.version))
	object.Object[part], s.objects[name] = value, object
	return object.DeepCopy()
}

// apply creates an object or changes its spec, as the step under way.
func (s *testCluster) apply(kind, name, spec string, groups ...*world.Group) *world.Object {
	s.wait(10 * time.Millisecond)
	content := s.write(kind, name, "spec", spec)
	s.Track(world.Answer{Request: world.Request{At: s.Now, By: s.step}, Object: read(content)}, groups...)
	return s.All.Objects()[slices.IndexFunc(s.All.Objects(), func(o *world.Object) bool { return o.Name == name })]
}

func (s *testCluster) status(name, status string) {
	kind := s.objects[name].GetKind()
	s.see(s.write(kind, name, "status", status))
}

func available(generation int64, pods, ready int) string {
	return fmt.Sprintf(`{"observedGeneration":%d,"replicas":%d,"updatedReplicas":%[2]d,"availableReplicas":%d,"readyReplicas":%[3]d}`, generation, pods, ready)
}

// web is a Deployment that has come up, with a pod on each of the nodes.
func (s *testCluster) web(name string, nodes ...string) *world.Object {
	object := s.apply("Deployment", name, fmt.Sprintf(`{"replicas":%d}`, len(nodes)))
	for i, node := range nodes {
		s.pod(fmt.Sprintf("%s-%d", name, i), "Ready", node)
	}
	s.status(name, available(1, len(nodes), len(nodes)))
	return object
}

// pod shows a pod, whose owner is named by what stands before its dash, in a phase of its life.
func (s *testCluster) pod(name, life, node string) {
	owner, _, _ := strings.Cut(name, "-")
	s.see(podEvents(name, owner, life, node)...)
}

func podEvents(name, owner, life, node string) []timeline.Event {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(name), Name: name, Labels: map[string]string{"team": "one"},
			OwnerReferences: []metav1.OwnerReference{{Kind: "Owner", Name: owner, UID: types.UID(owner)}}},
		Spec:   corev1.PodSpec{NodeName: node, SchedulerName: corev1.DefaultSchedulerName},
		Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	unscheduled := func(message string) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable, Message: message}}
	}
	switch life {
	case "Pending":
	case "Refused":
		unscheduled("0/4 nodes are available: 4 Insufficient cpu.")
	case "Claiming":
		unscheduled("pod has unbound immediate PersistentVolumeClaims.")
	case "Ready":
		pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	case "Gated":
		pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/lb"}}
		pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodRunning, []corev1.ContainerStatus{{Ready: true}}
	case "Collected":
		pod.Status.Phase, pod.Status.Conditions = corev1.PodFailed, []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "DeletionByPodGC"}}
	case "Deleting", "Gone":
		pod.DeletionTimestamp, pod.Status.Phase = &metav1.Time{}, corev1.PodRunning
	default:
		pod.Status.Phase = corev1.PodPhase(life)
	}
	if life == "Gone" {
		return []timeline.Event{pod, timeline.PodGone{UID: pod.UID}}
	}
	return []timeline.Event{pod}
}

func (s *testCluster) goal(criteria Criteria) *Goal {
	criteria.Group = cmp.Or(criteria.Group, s.All)
	if criteria.Condition != "" {
		condition, err := state.CompileCondition(criteria.Condition)
		if err != nil {
			panic(err)
		}
		criteria.Step, s.conditions = timeline.ID(len(s.conditions)), append(s.conditions, condition)
		s.evaluate()
	}
	return NewGoal(s.World, criteria, s.Now)
}

// next ends the step under way, which has passed with criteria.
func (s *testCluster) next(criteria Criteria) {
	s.goal(criteria).Accept(s.step)
	s.step.Over, s.step = true, &world.Requester{}
	s.Prune()
}

func (s *testCluster) placement(throughout bool, want plan.Placement) func() result.Check {
	p := Placement{World: s.World, Group: s.All, Began: s.Now, Throughout: throughout}
	return func() result.Check { return p.Checks([]plan.Placement{want})[0] }
}

func everything(*world.Object) bool { return true }
