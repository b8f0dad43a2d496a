package scenario_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func TestAFactorRoundsUpLikeADecimal(t *testing.T) {
	for hundredths := range int64(400) {
		for _, n := range []int64{0, 1, 3, 10, 50, 100, 999_999} {
			if got, want := scenario.Factor(float64(hundredths)/100).Of(n), (hundredths*n+99)/100; got != want {
				t.Errorf("%d%% of %d is %d, want %d", hundredths, n, got, want)
			}
		}
	}
	tenth := 1.1
	if got := scenario.Factor(tenth * 3).Of(10); got != 33 {
		t.Errorf("a computed 3.3 of 10 is %d", got)
	}
}

func TestWhatIfKeys(t *testing.T) {
	const web = "{name: web, apply: {object: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}}%s}"
	const hold = ", {name: hold, hold: {duration: 1s}}"
	applied := fmt.Sprintf(web, "") + ", "
	for steps, want := range map[string]string{
		fmt.Sprintf(web, ", when: true"):                                                                                       "",
		fmt.Sprintf(web, ", when: false"):                                                                                      "every step is left out",
		fmt.Sprintf(web, ", when: maybe"):                                                                                      "when must be true or false",
		fmt.Sprintf(web, ", when: false") + ", {name: a, delete: {target: web}}":                                               "left out by its when",
		applied + "{name: a, when: false, failNodes: {domain: ''}}":                                                            "",
		"{name: hold, when: false, failNodes: {}}" + hold:                                                                      "already a step named",
		"{name: a, when: false}" + hold:                                                                                        "needs a verb",
		applied + "{name: a, scale: {target: web, factor: 2}}":                                                                 "",
		applied + "{name: a, scale: {target: web, factor: 2, replicas: 1}}":                                                    "not both",
		applied + "{name: a, scale: {target: web, factor: twice}}":                                                             "must be a number",
		applied + "{name: a, wait: settled, killPods: {}}":                                                                     "only apply can",
		applied + "{name: a, failNodes: {each: true}}":                                                                         "each needs a domain",
		applied + "{name: a, steps: [{name: b, drain: {domain: type, each: true}}]}":                                           "cannot be inside another",
		applied + "{name: a, drain: {domain: type, each: true}}, {name: b, drain: {domain: type, each: true}}":                 "only one step can have each",
		applied + "{name: a, scale: {factor: 2}}":                                                                              "needs a target or labels",
		applied + "{name: a, failNodes: {domain: topology.kubernetes.io/rack}}":                                                "no node has the label",
		applied + "{name: a, failNodes: {domain: topology.kubernetes.io/zone, labels: {topology.kubernetes.io/zone: zone-2}}}": "",
		applied + "{name: a, exec: {command: [label-them]}}, {name: b, failNodes: {domain: rack}}":                             "",
		applied + "{name: a, match: {source: {podsRunning: 1}, short: [{workload: web, podsRunning: 0}]}}":                     "Kind/namespace/name",
	} {
		_, err := scenario.Parse("s.yaml", []byte("{apiVersion: scalesim/v1, kind: Scenario, metadata: {name: s}, nodes: [{name: p, count: 3}], steps: ["+steps+"]}"), nil, verb.Table)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", steps, err, want)
		}
	}
}
