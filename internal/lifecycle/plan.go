package lifecycle

import (
	"cmp"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
)

// upPlan is `up` in the engine's terms: one pool and one step.
func upPlan(nodes, pods int, options UpOptions) *scenario.Plan {
	planned := &scenario.Plan{
		TimeScale: 1,
		Name:      "up", Rules: cmp.Or(options.Rules, state.Builtin()),
		Nodes: []plan.Pool{{Name: "node", Count: nodes, Untainted: options.Untainted}},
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

// converge removes the nodes and generated Deployments of an earlier up that this one lacks.
func converge(planned *scenario.Plan, pods int, objects []input.Object) *verb.Converge {
	keep := map[string]bool{}
	for i := 0; i*podsPerDeployment < pods; i++ {
		keep[generatedName(i)] = true
	}
	for _, object := range objects {
		keep[object.GetName()] = keep[object.GetName()] || object.GetKind() == "Deployment"
	}
	return &verb.Converge{Deployments: keep, Pools: planned.Nodes}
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
