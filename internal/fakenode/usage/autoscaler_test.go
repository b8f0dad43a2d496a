package usage

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
)

func TestWhenAnAutoscalerIsAtRest(t *testing.T) {
	const (
		stabilized = "{type: AbleToScale, status: 'True', reason: ScaleDownStabilized}"
		limited    = "{type: ScalingLimited, status: 'True', reason: ScaleUpLimit}"
		inactive   = "{type: ScalingActive, status: 'False', reason: %s, message: %s}"
	)
	for name, c := range map[string]struct {
		// The pods use served each, and it has read reported. Its target is 500m, between 2 and 10 replicas.
		current, desired     int
		served, reported     string
		condition, behavior  string
		wantPending, isInert string
	}{
		"at rest":                           {current: 8, desired: 8, served: "500m", reported: "500m"},
		"it has never run":                  {current: 2, served: "2", wantPending: "has not read"},
		"its status is of an earlier load":  {current: 2, desired: 2, served: "2", reported: "500m", wantPending: "has not read"},
		"on its way":                        {current: 2, desired: 4, served: "2", reported: "2", wantPending: "from 2 to 4"},
		"a policy slows it":                 {current: 4, desired: 4, served: "1", reported: "1", condition: limited, wantPending: "policies"},
		"it may never scale up":             {current: 4, desired: 4, served: "1", reported: "1", condition: limited, behavior: "scaleUp: {selectPolicy: Disabled}"},
		"it will scale down later":          {current: 8, desired: 8, served: "100m", reported: "100m", condition: stabilized, wantPending: "behavior.scaleDown.stabilization"},
		"it has nowhere to scale down to":   {current: 2, desired: 2, served: "100m", reported: "100m", condition: stabilized},
		"it wanted more than its most":      {current: 10, desired: 10, served: "600m", reported: "600m", condition: stabilized},
		"it had no metrics before the load": {current: 2, served: "2", condition: fmt.Sprintf(inactive, "FailedGetResourceMetric", "no metrics"), wantPending: "no metrics"},
		"its pods have no requests":         {current: 2, served: "2", condition: fmt.Sprintf(inactive, "FailedGetResourceMetric", "missing request"), isInert: "missing request"},
		"its target has no replicas":        {served: "2", condition: fmt.Sprintf(inactive, "ScalingDisabled", "zero"), isInert: "zero"},
		"its target had none":               {current: 2, served: "2", condition: fmt.Sprintf(inactive, "ScalingDisabled", "zero"), wantPending: "zero"},
	} {
		t.Run(name, func(t *testing.T) {
			reading := ""
			if c.reported != "" {
				reading = "{type: Resource, resource: {name: cpu, current: {averageValue: " + c.reported + "}}}"
			}
			a := Autoscaler{decoded[*autoscalingv2.HorizontalPodAutoscaler](t, fmt.Sprintf(
				"{spec: {minReplicas: 2, maxReplicas: 10, behavior: {%s}, metrics: [{type: Resource, resource: {name: cpu, target: {averageValue: 500m}}}]},"+
					" status: {currentReplicas: %d, desiredReplicas: %d, currentMetrics: [%s], conditions: [%s]}}", c.behavior, c.current, c.desired, reading, c.condition))}
			pods := Pods{Ready: slices.Repeat(decoded[[]metricsv1beta1.PodMetrics](t, "[{containers: [{name: c, usage: {cpu: "+c.served+"}}]}]"), c.current)}
			if got := a.Inert(pods); got != c.isInert {
				t.Fatalf("inert: got %q, want %q", got, c.isInert)
			}
			got := a.Pending([]corev1.ResourceName{corev1.ResourceCPU}, pods, true)
			if c.isInert == "" && (!strings.Contains(got, c.wantPending) || c.wantPending == "" && got != "") {
				t.Errorf("pending: got %q, want %q", got, c.wantPending)
			}
		})
	}
}
