package verb

import (
	"context"
	"fmt"
	"maps"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube/manifest"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// noMetrics is why a user's own cluster does not report what fake pods use.
const noMetrics = "only the embedded cluster serves metrics of fake pods"

// Preflight warns of usage that nothing will report, and of autoscalers that will
// have no metrics. Their own status would say so only after 15 seconds.
func (a *Apply) Preflight(_ context.Context, c *cluster.Cluster, p *scenario.Plan) error {
	objects, _ := a.Objects(0) // the step itself reports an error
	autoscalers := autoscalersIn(objects)
	hasUsage := slices.ContainsFunc(workloadsIn(objects), func(w plannedPods) bool { return len(w.used) > 0 })
	if len(autoscalers) == 0 && !hasUsage {
		return nil
	}
	unserved := ""
	if c.Real {
		unserved = noMetrics
	}
	if hasUsage && unserved != "" {
		c.Warn("the pods' usage has no effect: %s", unserved)
	}
	blind, planned := map[string][]string{}, planUsage(p)
	for _, autoscaler := range autoscalers {
		for _, why := range planned.gaps(autoscaler, unserved) {
			blind[why] = append(blind[why], autoscaler.Name)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(blind)) {
		c.Warn("HorizontalPodAutoscaler %s has no metrics %s", text.Few(slices.Compact(blind[why])), why)
	}
	return nil
}

func autoscalersIn(objects []input.Object) (autoscalers []usage.Autoscaler) {
	for _, object := range objects {
		// Version 1 has no metrics, and scales on CPU as the default of version 2 does.
		var typed autoscalingv2.HorizontalPodAutoscaler
		if object.GroupVersionKind().GroupKind().String() == "HorizontalPodAutoscaler.autoscaling" &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed) == nil {
			autoscalers = append(autoscalers, usage.Autoscaler{HorizontalPodAutoscaler: &typed})
		}
	}
	return autoscalers
}

// plannedPods are those of one template in a plan.
type plannedPods struct {
	kind, name string
	spec       map[string]any
	// used lists the resources that they will have metrics of.
	used []corev1.ResourceName
}

func workloadsIn(objects []input.Object) (workloads []plannedPods) {
	for _, object := range objects {
		manifest.PodTemplates(object.Object, func(metadata, spec map[string]any) {
			pods := plannedPods{kind: object.GetKind(), name: object.GetName(), spec: spec}
			annotations, _ := metadata["annotations"].(map[string]any)
			for name, key := range usage.Annotations {
				if annotations[key] != nil || annotations[usage.KWOKAnnotations[name]] != nil {
					pods.used = append(pods.used, name)
				}
			}
			workloads = append(workloads, pods)
		})
	}
	return workloads
}

// plannedUsage is what a plan says of its pods' use of resources, at any time.
type plannedUsage struct {
	workloads map[plannedName]plannedPods
	// anywhere lists the resources that some pods use, for those that an operator will make.
	anywhere []corev1.ResourceName
	// defaulted says that pods may get requests that their template lacks.
	defaulted bool
}

func planUsage(p *scenario.Plan) plannedUsage {
	planned := plannedUsage{workloads: map[plannedName]plannedPods{}, defaulted: len(p.Processes) > 0}
	loaded := map[string][]corev1.ResourceName{}
	plan.Walk(p.Steps, func(step plan.Step) {
		if action, ok := step.Action.(*load); ok {
			loaded[action.Target] = slices.AppendSeq(loaded[action.Target], maps.Keys(action.Totals))
			planned.anywhere = slices.AppendSeq(planned.anywhere, maps.Keys(action.Totals))
		}
	})
	plan.Walk(p.Steps, func(step plan.Step) {
		if action, ok := step.Action.(*Apply); ok {
			objects, _ := action.Objects(0)
			planned.defaulted = planned.defaulted || slices.ContainsFunc(objects, func(o input.Object) bool { return o.GetKind() == "LimitRange" })
			for _, pods := range workloadsIn(objects) {
				key := plannedName{kind: pods.kind, name: pods.name}
				planned.anywhere = append(planned.anywhere, pods.used...)
				pods.used = slices.Concat(pods.used, loaded[step.Name], planned.workloads[key].used)
				planned.workloads[key] = pods
			}
		}
	})
	return planned
}

// gaps completes "has no metrics" for each of an autoscaler's that it will lack.
func (p plannedUsage) gaps(autoscaler usage.Autoscaler, unserved string) (gaps []string) {
	for _, spec := range autoscaler.Spec.Metrics {
		if spec.Resource == nil && spec.ContainerResource == nil && unserved == "" {
			gaps = append(gaps, fmt.Sprintf("of type %s: the embedded cluster serves only CPU and memory", spec.Type))
		}
	}
	pods, known := p.workloads[plannedName{kind: autoscaler.Spec.ScaleTargetRef.Kind, name: autoscaler.Spec.ScaleTargetRef.Name}]
	if !known {
		pods.used = p.anywhere
	}
	for metric, target := range autoscaler.Targets() {
		switch name := metric.Resource; {
		case unserved != "":
			gaps = append(gaps, "of fake pods: "+unserved)
		case !slices.Contains(pods.used, name):
			gaps = append(gaps, fmt.Sprintf("of %s: give its pods a `usage`, a `load` step or the annotation %s", name, usage.Annotations[name]))
		case known && target.AverageUtilization != nil && !p.defaulted && lacksRequest(pods.spec, metric):
			gaps = append(gaps, fmt.Sprintf("of utilization: a container of its pods has no request for %s", name))
		}
	}
	return gaps
}

func lacksRequest(fields map[string]any, metric usage.Metric) bool {
	var spec corev1.PodSpec
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &spec) != nil || spec.Resources != nil {
		return false
	}
	return slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool {
		_, requested := c.Resources.Requests[metric.Resource]
		_, limited := c.Resources.Limits[metric.Resource] // A limit alone is also the request.
		return !requested && !limited && (metric.Container == "" || metric.Container == c.Name)
	})
}

// plannedName is all that an autoscaler knows of what it scales.
type plannedName struct{ kind, name string }
