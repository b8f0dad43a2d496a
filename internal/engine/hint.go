package engine

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/sim/kwok"
)

var insufficient = regexp.MustCompile(`Insufficient ([^ ,]*[^ ,.])|Too many (pods)`)

const untouchedHint = "no Stage matches them, or KWOK is not working: see `scalesim logs kwok` and `kubectl get stages`"

const backlogHint = "a Deployment passed its progress deadline while pods were still being created: if the controllers are only behind, raise its progressDeadlineSeconds"

func passedDeadline(causes []result.Cause) bool {
	return slices.ContainsFunc(causes, func(c result.Cause) bool { return strings.HasPrefix(c.Message, "ProgressDeadlineExceeded") })
}

// kwokError quotes what a local KWOK last failed at during this command. A stage
// can compile and still fail on the objects that it meets.
func (r *Runner) kwokError() string {
	for _, component := range r.env.Components() {
		if !strings.HasPrefix(component.Name, "kwok") {
			continue
		}
		if last := kwok.LastError(component.LogEnd(), r.env.Start); last != "" {
			return "KWOK's last error: " + last
		}
	}
	return ""
}

// hint suggests what to do about the largest cause that has a remedy.
func (g *goal) hint(d *diagnosis) string {
	causes := d.summary()
	for _, cause := range causes {
		if match := insufficient.FindStringSubmatch(cause.Message); match != nil {
			return g.capacityHint(corev1.ResourceName(match[1] + match[2]))
		}
		switch {
		case cause.Kind == "unbound claim":
			return fmt.Sprintf("simulated storage serves the class %q: name that class, or none", labels.StorageClass)
		case cause.Kind == "not created yet" && passedDeadline(causes):
			// Pods that KWOK has not touched are then merely on their way.
			return backlogHint
		case cause.Kind == "bound but untouched by KWOK":
			return untouchedHint
		case strings.Contains(cause.Message, "untolerated taint") && g.env.Fleet.Tainted:
			return "fake nodes are tainted here: for pods that an operator creates, set `untainted: true` on the pool, or pass --untainted to up"
		case strings.Contains(cause.Message, "no nodes available"):
			return "there is no node: add a pool under `nodes`, or pass --nodes to up"
		}
	}
	return ""
}

// capacityHint sets what the nodes offer against what the workloads ask for.
func (g *goal) capacityHint(name corev1.ResourceName) string {
	var offered, requested resource.Quantity
	for _, node := range g.fleetNodes() {
		if amount, ok := node.Allocatable[name]; ok && node.Ready && !node.Cordoned {
			offered.Add(amount)
			offered.Sub(g.env.Overhead[name])
		}
	}
	for _, object := range g.observer.All.Objects {
		if replicas, known := wantedPods(object); known && !object.Gone {
			input.PodTemplates(object.Content.DeepCopy().Object, func(_, spec map[string]any) {
				amount := podRequest(spec, name)
				amount.Mul(int64(replicas))
				requested.Add(amount)
			})
		}
	}
	if requested.Cmp(offered) <= 0 {
		return fmt.Sprintf("the usable nodes offer %s %s in all, but none that these pods may use has enough left: add nodes or lower the requests", offered.String(), name)
	}
	return fmt.Sprintf("the usable nodes offer %s %s and the workloads request %s: add nodes or lower the requests", offered.String(), name, requested.String())
}

func podRequest(spec map[string]any, name corev1.ResourceName) resource.Quantity {
	if name == corev1.ResourcePods {
		return *resource.NewQuantity(1, resource.DecimalSI)
	}
	var pod corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(spec, &pod.Spec) != nil {
		return resource.Quantity{}
	}
	// A limit alone is also the request, but only pods get that default, not templates.
	amount := resourcehelper.PodRequests(&pod, resourcehelper.PodResourcesOptions{})[name]
	if amount.IsZero() {
		amount = resourcehelper.PodLimits(&pod, resourcehelper.PodResourcesOptions{})[name]
	}
	return amount
}
