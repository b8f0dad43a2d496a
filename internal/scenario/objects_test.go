package scenario_test

import "testing"

func TestKeysAboutObjectsAndNodesThatCannotWork(t *testing.T) {
	for steps, want := range map[string]string{
		`{name: a, patchNodes: {labels: {a: b}}}`:                                         "needs conditions or a body",
		`{name: a, patchNodes: {conditions: {Up: maybe}}}`:                                "must be True, False or Unknown",
		`{name: a, patchNodes: {body: {spec: {providerID: "aws:///i-1"}}}}`:               "can change only taints or unschedulable",
		`{name: a, patchNodes: {body: {metadata: {labels: null}}}}`:                       "labels must be a mapping",
		`{name: a, patchNodes: {body: {metadata: {labels: {scalesim/owner: other}}}}}`:    "scalesim/owner is set by scalesim",
		`{name: a, patchNodes: {body: {spec: {taints: [{kee: a}]}}}}`:                     "kee",
		`{name: a, patchNodes: {body: {status: {conditions: [{type: Ready}]}}}}`:          "a heartbeat would overwrite Ready",
		`{name: a, apply: {object: $MAP}, expect: {condition: "self.("}}`:                 "invalid CEL",
		`{name: a, killPods: {}, expect: {condition: "true"}}`:                            "put the condition on a wait",
		`{name: a, delete: {target: web}, expect: {condition: "true"}}`:                   "cannot expect condition",
		`{name: a, wait: {target: web, state: Running}, expect: {condition: "true"}}`:     "already says what to wait for",
		`{name: a, wait: {target: web, nodesStableFor: 1s}}`:                              "does not go with nodesStableFor",
		`{name: a, sleep: 1s, limits: {objectReady.p99: 1s}}`:                             "creates and changes no objects",
		`{name: a, apply: {object: $MAP}, limits: {groups.x.objectReady.p99: 1s}}`:        "needs a groupBy",
		`{name: a, sleep: 1s, limits: {webhook.absent.p99: 1s}}`:                          `no process is named "absent"`,
		`{name: a, sleep: 1s, limits: {apiLatency.writes.max: 1s}}`:                       "percentiles of a histogram are",
		"{name: a, patchNodes: {conditions: {Up: true}}}, {name: b, delete: {target: a}}": "must be an earlier apply step",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(afterWorkloads(steps), nil)
			wantProblems(t, err, want)
		})
	}
}
