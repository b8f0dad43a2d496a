package usage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"k8s.io/utils/ptr"
)

// Autoscaler is a HorizontalPodAutoscaler, as far as its work on resource metrics goes.
type Autoscaler struct {
	*autoscalingv2.HorizontalPodAutoscaler
}

// Metric is a resource of whole pods or, if it names one, of a container.
type Metric struct {
	Resource  corev1.ResourceName
	Container string
}

// Targets lists the resource metrics that it scales on.
func (a Autoscaler) Targets() map[Metric]autoscalingv2.MetricTarget {
	targets := map[Metric]autoscalingv2.MetricTarget{}
	if len(a.Spec.Metrics) == 0 { // The API server's default.
		targets[Metric{Resource: corev1.ResourceCPU}] = autoscalingv2.MetricTarget{AverageUtilization: new(int32(80))}
	}
	for _, spec := range a.Spec.Metrics {
		if m := spec.Resource; m != nil {
			targets[Metric{Resource: m.Name}] = m.Target
		} else if m := spec.ContainerResource; m != nil {
			targets[Metric{m.Name, m.Container}] = m.Target
		}
	}
	return targets
}

// readings are what it last saw. A metric that it could not read is absent.
func (a Autoscaler) readings() map[Metric]autoscalingv2.MetricValueStatus {
	readings := map[Metric]autoscalingv2.MetricValueStatus{}
	for _, status := range a.Status.CurrentMetrics {
		if m := status.Resource; m != nil && m.Current.AverageValue != nil {
			readings[Metric{Resource: m.Name}] = m.Current
		} else if m := status.ContainerResource; m != nil && m.Current.AverageValue != nil {
			readings[Metric{m.Name, m.Container}] = m.Current
		}
	}
	return readings
}

// Follows reports whether it scales on one of some resources.
func (a Autoscaler) Follows(load []corev1.ResourceName) bool {
	for metric := range a.Targets() {
		if slices.Contains(load, metric.Resource) {
			return true
		}
	}
	return false
}

func (a Autoscaler) condition(kind autoscalingv2.HorizontalPodAutoscalerConditionType) (found autoscalingv2.HorizontalPodAutoscalerCondition) {
	if i := slices.IndexFunc(a.Status.Conditions, func(c autoscalingv2.HorizontalPodAutoscalerCondition) bool { return c.Type == kind }); i >= 0 {
		return a.Status.Conditions[i]
	}
	return found
}

// Capped reports whether it wants more than its maxReplicas.
func (a Autoscaler) Capped() bool {
	return a.condition(autoscalingv2.ScalingLimited).Reason == "TooManyReplicas"
}

// Pods are the present metrics of the pods that an autoscaler scales. One that has yet to start has none.
type Pods struct{ Ready, Others []metricsv1beta1.PodMetrics }

// Resources lists those that the Ready pods have metrics of.
func (p Pods) Resources() []corev1.ResourceName {
	used := sets.New[corev1.ResourceName]()
	for _, pod := range p.Ready {
		for _, container := range pod.Containers {
			used.Insert(slices.Collect(maps.Keys(container.Usage))...)
		}
	}
	return sets.List(used)
}

// Inert says why no load can move it, if none can.
func (a Autoscaler) Inert(pods Pods) string {
	active := a.condition(autoscalingv2.ScalingActive)
	lacksMetrics := strings.HasPrefix(active.Reason, "FailedGet") && !strings.Contains(active.Message, "missing request")
	scaledUpSince := active.Reason == "ScalingDisabled" && len(pods.Ready)+len(pods.Others) > 0
	if active.Status == corev1.ConditionFalse && !lacksMetrics && !scaledUpSince {
		return active.Message
	}
	return ""
}

// Pending says what it has yet to do about a load, or "" if it is at rest. A
// scale-down that it holds back counts only with shrinking.
//
// Its status does not say when it was written, and stays as it is while nothing
// changes. So the proof that it has seen the load is that it reports those very values.
func (a Autoscaler) Pending(load []corev1.ResourceName, pods Pods, shrinking bool) string {
	seen, above := false, false
	targets := a.Targets()
	for metric, reading := range a.readings() {
		got := reading.AverageValue.MilliValue()
		// Whether it counts the pods that are not Ready depends on the resource, and on their age.
		if !isAverage(got, metric, pods.Ready) && !isAverage(got, metric, slices.Concat(pods.Ready, pods.Others)) {
			return "it has not read the present load"
		}
		seen = seen || slices.Contains(load, metric.Resource)
		if target := targets[metric]; target.AverageValue != nil {
			above = above || reading.AverageValue.Cmp(*target.AverageValue) >= 0
		} else {
			above = above || ptr.Deref(reading.AverageUtilization, 0) >= ptr.Deref(target.AverageUtilization, 0)
		}
	}
	replicas := a.Status.CurrentReplicas
	switch {
	case a.condition(autoscalingv2.AbleToScale).Status == corev1.ConditionFalse:
		return a.condition(autoscalingv2.AbleToScale).Message
	case !seen && a.condition(autoscalingv2.ScalingActive).Status == corev1.ConditionFalse:
		return a.condition(autoscalingv2.ScalingActive).Message
	case !seen:
		return "it has not read the present load"
	case a.Status.DesiredReplicas != replicas:
		return fmt.Sprintf("it is scaling from %d to %d replicas", replicas, a.Status.DesiredReplicas)
	case above && replicas < a.Spec.MaxReplicas:
		return a.heldBack("ScaleUp", a.behavior().ScaleUp)
	case shrinking && !above && replicas > ptr.Deref(a.Spec.MinReplicas, 1):
		return a.heldBack("ScaleDown", a.behavior().ScaleDown)
	}
	return ""
}

func (a Autoscaler) behavior() autoscalingv2.HorizontalPodAutoscalerBehavior {
	return ptr.Deref(a.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
}

// heldBack looks for a move in one direction that only time stands in the way of.
func (a Autoscaler) heldBack(direction string, rules *autoscalingv2.HPAScalingRules) string {
	switch {
	case rules != nil && ptr.Deref(rules.SelectPolicy, "") == autoscalingv2.DisabledPolicySelect:
	case a.condition(autoscalingv2.AbleToScale).Reason == direction+"Stabilized":
		return "it waits out its stabilization window; behavior.s" + direction[1:] + ".stabilizationWindowSeconds sets that"
	case a.condition(autoscalingv2.ScalingLimited).Reason == direction+"Limit":
		return "its policies limit how fast it scales"
	}
	return ""
}

// Longest is how long its own settings may keep it from acting. usualWindow is the cluster's default for scaling down.
func (a Autoscaler) Longest(usualWindow time.Duration) time.Duration {
	longest := usualWindow
	for _, rules := range []*autoscalingv2.HPAScalingRules{a.behavior().ScaleUp, a.behavior().ScaleDown} {
		rules = cmp.Or(rules, &autoscalingv2.HPAScalingRules{})
		longest = max(longest, time.Duration(ptr.Deref(rules.StabilizationWindowSeconds, 0))*time.Second)
		for _, policy := range rules.Policies {
			longest = max(longest, time.Duration(policy.PeriodSeconds)*time.Second)
		}
	}
	return longest
}

// isAverage computes in thousandths, and rounds down, as the autoscaler does.
func isAverage(value int64, metric Metric, pods []metricsv1beta1.PodMetrics) bool {
	var sum, count int64
	for _, pod := range pods {
		measured := false
		for _, container := range pod.Containers {
			if amount, known := container.Usage[metric.Resource]; known && cmp.Or(metric.Container, container.Name) == container.Name {
				sum, measured = sum+amount.MilliValue(), true
			}
		}
		if measured {
			count++
		}
	}
	return count > 0 && value == sum/count
}
