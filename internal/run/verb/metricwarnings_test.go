package verb

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/scenario"
)

func parseSteps(steps string) (*scenario.Plan, error) {
	return scenario.Parse("s.yaml", []byte("apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: s}\nsteps: ["+steps+"]"), nil, Table)
}

func webStep(pods, resources, metric string) string {
	return "{name: web, apply: {pods: {" + pods + "}, objects: [" +
		"{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {template: {spec: {containers: [{name: c, resources: {" + resources + "}}]}}}}," +
		"{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {scaleTargetRef: {kind: Deployment, name: web}, metrics: [" + metric + "]}}]}}"
}

func TestAutoscalersThatWillHaveNoMetrics(t *testing.T) {
	const (
		requests, uses = "requests: {cpu: 1}", "usage: {cpu: 1}"
		other          = ", {name: other, apply: {object: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c}]}}}}"
	)
	for name, c := range map[string]struct{ steps, unserved, want string }{
		"usage":                 {steps: webStep(uses, requests, "")},
		"a later load":          {steps: webStep("", "limits: {cpu: 1}", "") + ", {name: l, repeat: {times: 2, steps: [{name: m, load: {target: web, cpu: 1}}]}}"},
		"neither":               {steps: webStep("", requests, ""), want: "of cpu: give its pods"},
		"another resource":      {steps: webStep("usage: {memory: 1Gi}", requests, ""), want: "of cpu: give its pods"},
		"another target's load": {steps: webStep("", requests, "") + other + ", {name: l, load: {target: other, cpu: 1}}", want: "of cpu: give its pods"},
		"no request":            {steps: webStep(uses, "", ""), want: "no request for cpu"},
		"none needed":           {steps: webStep(uses, "", "{type: Resource, resource: {name: cpu, target: {averageValue: 1}}}")},
		"an external metric":    {steps: webStep(uses, requests, "{type: External}"), want: "of type External"},
		"a real cluster":        {steps: webStep(uses, requests, ""), unserved: "why", want: "of fake pods: why"},
	} {
		t.Run(name, func(t *testing.T) {
			plan, err := parseSteps(c.steps)
			if err != nil {
				t.Fatal(err)
			}
			objects, _ := plan.Steps[0].Action.(*Apply).Objects(0)
			got := strings.Join(planUsage(plan).gaps(autoscalersIn(objects)[0], c.unserved), "\n")
			if !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestLoadsThatCannotWork(t *testing.T) {
	for load, want := range map[string]string{
		"target: web":               "load needs cpu, memory or both",
		"target: web, cpu: -1":      "must be a quantity",
		"target: web, cpu: 1G":      "cpu must be at most 10M",
		"target: web, memory: 512m": "write Mi",
		"target: map, cpu: 1":       "has no pods to share a load",
		"target: wbe, cpu: 1":       `did you mean "web"`,
	} {
		_, err := parseSteps(webStep("", "", "") + ", {name: map, apply: {object: {apiVersion: v1, kind: ConfigMap, metadata: {name: m}}}}, {name: l, load: {" + load + "}}")
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", load, err, want)
		}
	}
}
