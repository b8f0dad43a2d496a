package lifecycle

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/headroom"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
)

// upPlan is `up` in the engine's terms: the pools and one step.
func upPlan(pools []plan.Pool, pods int, options UpOptions) *scenario.Plan {
	planned := &scenario.Plan{
		TimeScale: 1,
		Name:      "up", Rules: cmp.Or(options.Rules, state.Builtin()),
		Nodes: pools,
	}
	// Stages act only on what happens after they exist.
	var objects []input.Object
	for _, object := range options.Objects {
		// An export of an earlier up's Deployment is the user's own from then on.
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", names.Generated)
		if stage.Is(object.GroupVersionKind()) {
			planned.Stages = append(planned.Stages, object)
		} else {
			objects = append(objects, object)
		}
	}
	for i := 0; i*podsPerDeployment < pods; i++ {
		objects = append(objects, deployment(generatedName(i), min(podsPerDeployment, pods-i*podsPerDeployment)))
	}
	if len(objects) == 0 {
		return planned
	}
	planned.Steps = []plan.Step{verb.Step("workloads", "apply", &verb.Apply{Copies: scenario.Copies{
		Count: 1, Namespaces: 1,
		Objects: func(int) ([]input.Object, error) {
			copies := make([]input.Object, len(objects))
			for i, object := range objects {
				copies[i] = input.Object{Unstructured: object.DeepCopy(), Source: object.Source}
			}
			return copies, nil
		},
	}})}
	return planned
}

// surplusSteps remove the generated Deployments and the nodes of an earlier up that this one lacks.
func (s *session) surplusSteps(ctx context.Context, namespace string, pools []plan.Pool, objects []input.Object) (steps []plan.Step, err error) {
	keep := map[string]bool{}
	for i := 0; i*podsPerDeployment < *s.state.Pods; i++ {
		keep[generatedName(i)] = true
	}
	for _, object := range objects {
		keep[object.GetName()] = keep[object.GetName()] || object.GetKind() == "Deployment"
	}
	deployments := s.client.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource("deployments")).Namespace(namespace)
	list, err := kube.List(ctx, deployments.List, metav1.ListOptions{LabelSelector: fmt.Sprintf("%s=%s,%s", names.Owner, s.state.Owner, names.Generated)})
	if err != nil {
		return nil, fmt.Errorf("list the Deployments of an earlier up: %w", err)
	}
	if surplus := slices.DeleteFunc(list.Items, func(item unstructured.Unstructured) bool { return keep[item.GetName()] }); len(surplus) > 0 {
		steps = append(steps, plan.Step{Name: "surplus", Action: &verb.Delete{Target: "surplus", Existing: surplus}})
	}
	return append(steps, plan.Step{Name: "surplus-nodes", Action: verb.DeleteNodesBeyond(pools)}), nil
}

func generatedName(i int) string { return fmt.Sprintf("web-%d", i) }

// progressDeadlineSeconds replaces the default of 10 minutes, which one of a
// thousand Deployments can spend just queueing. The engine notices real stalls.
const progressDeadlineSeconds = 24 * 60 * 60

func deployment(name string, replicas int) input.Object {
	app := map[string]string{"app": name}
	spec := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"app": name, names.Generated: "true"}},
		Spec: appsv1.DeploymentSpec{
			ProgressDeadlineSeconds: new(int32(progressDeadlineSeconds)),

			Replicas: new(int32(replicas)),
			Selector: &metav1.LabelSelector{MatchLabels: app},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: app},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{
					Name: "web", Image: "example.com/web:1",
					Resources:       corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}},
					SecurityContext: installer.Restricted(),
				}}},
			},
		},
	}
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
	if err != nil {
		panic(err) // the type is fixed, and converts
	}
	// Applying empty structs would count as a change every time.
	delete(content, "status")
	unstructured.RemoveNestedField(content, "spec", "strategy")
	return input.Object{Unstructured: &unstructured.Unstructured{Object: content}, Source: "--pods"}
}

// What the embedded cluster's processes need together, fitted to the figures in
// docs/performance.md.
const (
	baseBytes    = 750 << 20
	bytesPerNode = 100 << 10
	// The API server keeps about 100,000 recent changes for watchers, and a new pod makes three.
	podsWithHistory = 33_000
	bytesOfHistory  = 90 << 10
)

var bytesPerPod = map[string]uint64{controlplane.Turbo: 45 << 10, controlplane.Fast: 80 << 10, controlplane.Stock: 120 << 10}

func estimateMemory(nodes, pods int, profile string) uint64 {
	return baseBytes + uint64(nodes)*bytesPerNode + uint64(pods)*bytesPerPod[profile] + uint64(min(pods, podsWithHistory))*bytesOfHistory
}

func (t Target) warnOfMemory(planned *scenario.Plan, profile string) {
	nodes, pods := planNodes(planned), planPods(planned)
	need, have := estimateMemory(nodes, pods, profile), headroom.Available()
	if have > 0 && need > have {
		t.Progress.Warn(fmt.Sprintf("%s and %s need about %.1f GiB of memory, and this machine has %.1f GiB available",
			text.Plural(nodes, "node"), text.Plural(pods, "pod"), float64(need)/(1<<30), float64(have)/(1<<30)))
	}
}

// planNodes counts the nodes that a plan makes.
func planNodes(planned *scenario.Plan) (nodes int) {
	for _, pool := range planned.Nodes {
		nodes += pool.Count
	}
	plan.Walk(planned.Steps, func(step plan.Step) {
		if add, ok := step.Action.(*verb.AddNodes); ok {
			nodes += add.Pool.Count
		}
	})
	return nodes
}

// planPods estimates the most pods that a plan has at once.
func planPods(planned *scenario.Plan) (peak int) {
	pods, copies := map[string]int{}, map[string]int{}
	plan.Walk(planned.Steps, func(step plan.Step) {
		switch action := step.Action.(type) {
		case *verb.Apply:
			objects, _ := action.Objects(0) // the step itself reports an error
			for _, object := range objects {
				pods[step.Name] += action.Count * podsOf(object)
			}
			copies[step.Name] = action.Count
		case *verb.Scale:
			pods[action.Target] = copies[action.Target] * action.Replicas
		case *verb.Delete:
			delete(pods, action.Target)
		}
		total := 0
		for _, n := range pods {
			total += n
		}
		peak = max(peak, total)
		if ready := step.Expect.PodsReady; ready != nil {
			peak = max(peak, *ready)
		}
	})
	return peak
}

func podsOf(object input.Object) (templates int) {
	manifest.PodTemplates(object.Object, func(_, _ map[string]any) { templates++ })
	for _, field := range []string{"replicas", "completions", "parallelism"} {
		if n, ok, _ := unstructured.NestedInt64(object.Object, "spec", field); ok {
			return templates * int(n)
		}
	}
	return templates
}
