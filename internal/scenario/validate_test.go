package scenario_test

import (
	"fmt"
	"strings"
	"testing"
)

// afterWorkloads puts steps after a Deployment named web and a Job named job.
func afterWorkloads(steps string) string {
	return `nodes: [{name: general, count: 4, topology: [{label: example.com/rack, count: 2}]}]
processes: [{name: operator, command: [x]}]
steps: [{name: web, apply: {object: $WEB}}, {name: job, apply: {object: $JOB}}, ` + steps + "]"
}

func TestStepsThatCannotWork(t *testing.T) {
	for steps, want := range map[string]string{
		`{name: a}`:                             "the step needs a verb",
		`{name: a, wait: false}`:                "the step needs a verb",
		`{$EXEC}`:                               `a step needs the key "name"`,
		`{name: web, $EXEC}`:                    `already a step named "web"`,
		`{name: a b, $EXEC}`:                    `step name "a b" must be`,
		`{name: a, $EXEC, wait: {target: web}}`: "exactly one verb, and this one has wait and exec",
		`{name: a, wait: 30s}`:                  "sleep: 30s",
		`{name: a, $EXEC, timeout: 0s}`:         "timeout must be longer than zero",

		`{name: a, apply: {}}`:                                        "apply needs file, object or objects",
		`{name: a, apply: {object: $MAP, objects: [$MAP]}}`:           "object or objects, not both",
		`{name: a, apply: {objects: []}}`:                             "no object to apply",
		`{name: a, apply: {objects: "${{ [] }}"}}`:                    "no object to apply",
		`{name: a, apply: {object: $MAP, count: 0}}`:                  "count must be at least 1",
		`{name: a, apply: {object: $MAP, count: 010}}`:                "octal",
		`{name: a, apply: {object: $MAP, count: 2.5}}`:                "count must be a whole number",
		`{name: a, apply: {object: $MAP, count: "${{ index }}"}}`:     "index exists only in the objects and pods",
		`{name: a, apply: {object: $MAP, count: 2}}`:                  "put ${{ index }} in its name",
		`{name: a, apply: {object: $MAP, count: 3, namespaces: 2}}`:   "copies 0 and 2 would both be",
		`{name: a, apply: {object: $JOB, namespaces: 2}}`:             "count must be at least 2",
		`{name: a, apply: {object: $JOB, rate: 20}}`:                  "such as 20/s",
		`{name: a, apply: {object: $JOB, rate: 0/s}}`:                 "a rate above zero",
		`{name: a, apply: {object: $JOB, rampTo: 1/s}}`:               "rampTo needs a rate",
		`{name: a, apply: {object: $JOB, rate: 1/s, pacing: poison}}`: `did you mean "poisson"`,
		`{name: a, apply: {object: $MAP, pods: {runTime: 1s}}}`:       "no pod template",

		`{name: a, apply: {object: $JOB, pods: {runTime: 2s, runTimeMax: 1s}}}`:    "runTimeMax must be at least runTime",
		`{name: a, apply: {object: $JOB, pods: {jitter: 2s, startDelayMax: 1s}}}`:  "not both",
		`{name: a, apply: {object: $JOB, pods: {runTime: forever, exitCode: 1}}}`:  "no effect on pods that run forever",
		`{name: a, apply: {object: $JOB, pods: {failurePercent: 5, exitCode: 0}}}`: "an exitCode other than 0",

		`{name: a, apply: {count: 100000, object: {apiVersion: v1, kind: Pod, metadata: {name: "p${{ index == 777 ? 0 : index }}"}}}}`: "copies 0 and 777",
		`{name: a, apply: {object: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {i: "${{ index }}"}}}}}`:                    "wrap the expression in string()",
		`{name: a, apply: {object: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {a0: x, "a${{ index }}": z}}}}}`:            `duplicate key "a0"`,

		`{name: a, scale: {target: job, replicas: 1}}`:                                       "a Job has no replicas",
		`{name: a, scale: {target: web}}`:                                                    `scale needs replicas or factor`,
		`{name: a, delete: {target: b}}, {name: b, apply: {object: $MAP}}`:                   `no earlier apply step is named "b"`,
		`{name: a, $EXEC}, {name: b, delete: {target: a}}`:                                   `the verb of "a" is exec`,
		`{name: a, delete: {target: web}}, {name: b, wait: {target: web}}`:                   `already deleted by step "a"`,
		`{name: a, patch: {target: web, body: {spec: {replica: 1}}}}`:                        `did you mean "replicas"`,
		`{name: a, patch: {target: web, kind: Job, body: {spec: {}}}}`:                       "kind must be Deployment",
		`{name: a, patch: {target: web, body: [{op: remove, path: /a}]}}`:                    "needs type: json",
		`{name: a, patch: {target: web, type: json, body: [{op: add, path: /a}]}}`:           `add needs the key "value"`,
		`{name: a, wait: {target: web, state: Completed}}`:                                   "a Deployment can never be Completed",
		`{name: a, wait: {target: web, state: Undefined}}`:                                   "state must be",
		`{name: a, wait: {target: web, count: 2}}`:                                           `"web" has only 1`,
		`{name: a, wait: {target: web, condition: "self.("}}`:                                "condition: ",
		`{name: a, wait: {apiVersion: v1, kind: Pod}}`:                                       "wait needs a count",
		`{name: a, wait: {kind: Pod, count: 1}}`:                                             "needs the kind's apiVersion",
		`{name: a, wait: {apiVersion: v1, kind: pods, count: 1}}`:                            `did you mean "Pod"`,
		`{name: a, hold: {duration: 1m}, timeout: 1m}`:                                       "timeout must be longer than the step's duration",
		`{name: a, hold: {duration: 1m}, wait: false}`:                                       "hold always runs to its end",
		`{name: a, exec: {command: ls -l}}`:                                                  "command must be a list",
		`{name: a, exec: {command: []}}`:                                                     "must start with the program",
		`{name: a, exec: {command: [x], env: {KUBECONFIG: /x}}}`:                             "KUBECONFIG is set by scalesim",
		`{name: a, restart: {process: opreator}}`:                                            `did you mean "operator"`,
		`{name: a, repeat: {steps: [{name: b, $EXEC}]}}`:                                     "repeat needs times or duration",
		`{name: a, repeat: {times: 3, soak: {}, steps: [{name: b, $EXEC}]}}`:                 "at least 4 iterations",
		`{name: a, repeat: {times: 9, soak: {maxSlowdown: 0.5}, steps: [{name: b, $EXEC}]}}`: "a percentage such as 25%",
		`{name: a, repeat: {times: 2, steps: [{name: b, delete: {target: web}}]}}`:           "(when iteration is 1)",
		`{name: a, repeat: {times: 2, steps: [{name: "b${{ iteration }}", $EXEC}]}}`:         "the same in every iteration",
		`{name: a, repeat: {times: 2, steps: [{name: b, addNodes: {name: x, count: 1}}]}}`:   `already a pool named "x" (when iteration is 1)`,
		`{name: a, parallel: []}`:                                                            "at least one step",
		`{name: a, parallel: [{name: b, $EXEC}, {name: b, $EXEC}]}`:                          `already a step named "b"`,

		`{name: a, parallel: [{name: b, apply: {object: $MAP}}, {name: c, wait: {target: b}}]}`:   "runs in parallel with this step",
		`{name: a, parallel: [{name: b, wait: {target: web}}, {name: c, delete: {target: web}}]}`: `step "c" deletes the objects of "web" while this step runs`,

		`{name: a, failNodes: {pool: genral}}`:                                      `did you mean "general"`,
		`{name: a, failNodes: {domain: example.com/rakc}}`:                          `did you mean "example.com/rack"`,
		`{name: a, failNodes: {pool: general, domain: example.com/rack, count: 3}}`: "only 2 domains",
		`{name: a, drain: {pool: general, count: 5}}`:                               "only 4 nodes",
		`{name: a, drain: {count: 1, percent: 5}}`:                                  "count or percent, not both",
		`{name: a, killPods: {percent: 0}}`:                                         "percent must be above 0",
		`{name: a, killPods: {percent: 101}}`:                                       "from 0 to 100",
		`{name: a, healNodes: {}}`:                                                  "nothing to undo",
		`{name: a, uncordon: {target: web}}`:                                        "an earlier cordon or drain step",
		`{name: a, churn: {duration: 1s}}`:                                          "churn needs a rate",

		`{name: a, wait: {target: web}, expect: {podsReady: }}`:                   "not an empty value",
		`{name: a, wait: {target: web}, expect: {podsCompleted: 1}}`:              "restarted when they exit",
		`{name: a, apply: {object: $MAP}, expect: {podsReady: 1}}`:                "a ConfigMap has no pods",
		`{name: a, apply: {objects: [$JOB, $WEB]}, expect: {state: Completed}}`:   "a Deployment can never be Completed",
		`{name: a, apply: {object: $JOB}, expect: {states: {Completed: 2}}}`:      "there are only 1",
		`{name: a, apply: {object: $JOB}, expect: {states: {Complete: 1}}}`:       `did you mean "Completed"`,
		`{name: a, apply: {object: $JOB}, expect: {placement: [{groupBy: app}]}}`: "checks nothing",
		`{name: a, apply: {object: $JOB}, expect: {podsReady: 1}, wait: false}`:   "expect cannot be checked with wait: false",
		`{name: a, delete: {target: web}, expect: {podsReady: 1}}`:                "until the pods are gone",
		`{name: a, scale: {target: web, replicas: 0}, expect: {podsReady: 1}}`:    "scales to 0",
		`{name: a, delete: {target: web}, expect: {state: Running}}`:              "delete cannot expect state",
		`{name: a, drain: {}, limits: {detection: 1s}}`:                           "no one moment to detect",
		`{name: a, drain: {}, expect: {podsPending: 1}, limits: {recovery: 1s}}`:  "stay Pending",
		`{name: a, $EXEC, limits: {podReady.max: 1s}}`:                            "exec itself starts and deletes no pods",
		`{name: a, delete: {target: web}, limits: {podReady.p99: 1s}}`:            "not measured here",
		`{name: a, apply: {object: $MAP}, limits: {podsPerSecond: ">= 1"}}`:       "a ConfigMap has no pods",
		`{name: a, hold: {duration: 1m}, limits: {duration: 30s}}`:                "takes longer than 1m0s",
		`{name: a, apply: {object: $JOB}, limits: {recovery: 1s}}`:                "only failNodes",
		`{name: a, apply: {object: $JOB}, limits: {podRaedy.p99: 1s}}`:            `did you mean "podReady.p99"`,
		`{name: a, apply: {object: $JOB}, limits: {podReady: 1s}}`:                "add a percentile",
		`{name: a, apply: {object: $JOB}, limits: {podReady.p95: 1s}}`:            "p50, p90, p99 and max",
		`{name: a, apply: {object: $JOB}, limits: {podsPerSecond: 50}}`:           `write ">= 50"`,
		"{name: a, killPods: {}, limits: {availability: 99%}}":                    `write ">= 99%"`,
		`{name: a, killPods: {}, limits: {availability: ">= 0.99"}}`:              "a percentage",
		`{name: a, killPods: {}, limits: {availability: "> 100%"}}`:               "at most 100%",
		`{name: a, $EXEC, limits: {duration: 5}}`:                                 "must be a duration",
		`{name: a, $EXEC, limits: {duration: }}`:                                  "needs a bound",
		`{name: a, $EXEC, limits: {duration: [">= 2s", 1s]}}`:                     "contradicts",
		`{name: a, $EXEC, limits: {memory.operator: 512m}}`:                       "a size such as 512Mi",
		`{name: a, $EXEC, limits: {memory.other: 1Gi}}`:                           `no process or component is named "other"`,
		`{name: a, $EXEC, limits: {api.opreator.writes: 0}}`:                      `did you mean "operator"`,
		`{name: a, $EXEC, limits: {api.total.writes: NaN}}`:                       "must be a number",
		`{name: a, $EXEC, limits: {metric.operator.depth: 0}}`:                    "not among the metrics.names",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(afterWorkloads(steps), nil)
			wantProblems(t, err, want)
		})
	}
}

func TestStepsThatCanWork(t *testing.T) {
	for _, steps := range []string{
		`{name: a, apply: {object: $MAP, count: 2, namespaces: 2}}`,
		`{name: a, apply: {count: 100000, object: $JOB}}`,
		`{name: a, drain: {count: 5}}`, // The process may create nodes.
		`{name: a, parallel: [{name: b, apply: {object: $JOB}}], expect: {podsReady: 1}, limits: {podReady.max: 1s}}`,
		`{name: a, apply: {count: 2, object: {apiVersion: v1, kind: Pod, metadata: {generateName: p-}}}}`,
		`{name: a, apply: {objects: [$JOB, $MAP]}, expect: {state: Completed}}`,
		`{name: a, apply: {objects: [$JOB, $WEB]}, expect: {states: {Completed: 1, Running: 1}}}`,
		`{name: a, apply: {object: {apiVersion: x.io/v1, kind: X, metadata: {name: x}}}, expect: {podsCompleted: 9}}, {name: b, scale: {target: a, replicas: 2}}`,
		`{name: a, parallel: [{name: b, apply: {object: $MAP}}, {name: c, delete: {target: web}}]}, {name: d, delete: {target: b}}`,
		`{name: a, repeat: {times: 5, steps: [{name: b, apply: {object: $MAP}}, {name: c, delete: {target: b}}]}}`,
		`{name: a, repeat: {times: 5, steps: [{name: b, apply: {object: $JOB}}]}}, {name: c, delete: {target: b}}`,
		`{name: a, repeat: {times: 1, steps: [{name: b, delete: {target: web}}]}}`,
		`{name: a, scale: {target: web, replicas: 0}, expect: {podsReady: 0}, limits: {podDeleted.max: 1s, podsPerSecond: ">= 1"}}`,
		`{name: a, patch: {target: web, body: {spec: {paused: null, template: {spec: {containers: [{name: c, $patch: delete}]}}}}}}`,
		`{name: a, delete: {target: web}}, {name: b, delete: {target: job}}, {name: c, hold: {duration: 1s}, limits: {api.operator.writes: 0}}`,
		`{name: a, failNodes: {domain: topology.kubernetes.io/zone}, wait: false}, {name: b, healNodes: }`,
	} {
		if _, err := load(afterWorkloads(steps), nil); err != nil {
			t.Errorf("%s: %v", steps, err)
		}
	}
}

func TestSettingsThatCannotWork(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, "two.yaml", "- $WEB\n- {apiVersion: apps/v1, kind: Deployment, metadata: {name: other}}")
	cases := map[string]string{
		`params: {max-pods: 1}`: "letters, digits and underscores",
		`params: {pods: }`:      "needs a default",
		`nodes: [{name: a, count: 9, topology: [{label: zone, count: 2}, {label: rack, count: 5}]}]`: "10 domains at this level but the pool has only 9 nodes",
		`nodes: [{name: a, count: 1}, {name: a, count: 1}]`:                                          "already a pool",
		`nodes: [{name: A_1, count: 1}]`:                                                             "pool name",
		`nodes: [{name: a, count: 1, resources: {memory: 16GB}}]`:                                    "must be a quantity",
		`nodes: [{name: a, count: 1, resources: {memory: 512m}}]`:                                    "thousandths of a byte",
		`nodes: [{name: a, count: 1, resources: {cpus: 1}}]`:                                         `did you mean "cpu"`,
		`nodes: [{name: a, count: 1, resources: {gpu: 1}}]`:                                          "nvidia.com/gpu",
		`nodes: [{name: a, count: 1, resources: {nvidia.com/gpu: 0.5}}]`:                             "a whole number",
		`nodes: [{name: a, count: 1, labels: {a: b c}}]`:                                             "label value",
		`nodes: [{name: a, count: 1, labels: {scalesim/pool: b}}]`:                                   "set by scalesim",
		`nodes: [{name: a, count: 1, taints: [{key: a, effect: noschedule}]}]`:                       `did you mean "NoSchedule"`,
		`nodes: [{name: a, count: 1, providerID: "aws:///i-"}]`:                                      "real cloud",
		`stages: [$MAP]`: "not a ConfigMap",
		`rules: [{for: {group: x.io, kind: A}, rules: [{state: Up}]}]`:               "rules.0.state",
		`installed: [{namespace: a, selector: {}}]`:                                  "at least one label",
		`cluster: {defaultToleration: 1500ms}`:                                       "whole seconds",
		`cluster: {apiGroups: {"a,b": true}}`:                                        "a group and version",
		`cluster: {flags: {etcd: {a: b}}}`:                                           `unknown key "etcd"`,
		`cluster: {flags: {kube-apiserver: {"bind-address=x": b}}}`:                  "not the name of a flag",
		`cluster: {scheduler: {profile: []}}`:                                        `did you mean "profiles"`,
		`cluster: {scheduler: {clientConnection: {kubeconfig: x}}}`:                  "leave out clientConnection.kubeconfig",
		`cluster: {scheduler: {extenders: [{urlPrefix: "http://example.invalid"}]}}`: "127.0.0.1, [::1] or localhost",
		`processes: [{name: kube-proxy, command: [x]}]`:                              "cannot be named",
		`processes: [{name: a, command: [x, "${{ process.ports.webhok }}"]}]`:        `did you mean "webhook"`,
		`processes: [{name: a, command: [x], ports: [8080]}]`:                        "ports lists names",
		`processes: [{name: a, command: [x], files: {../x: z}}]`:                     "without a folder",
		`processes: [{name: a, command: [x], dir: gone}]`:                            "there is no folder gone",
		`processes: [{name: a, command: [x], serviceAccount: manager}]`:              "namespace/name",
		`processes: [{name: a, command: [x], manifests: two.yaml}]`:                  "set replaces to web or other",
		`processes: [{name: a, command: [x], manifests: [two.yaml], replaces: x}]`:   `no Deployment "x"`,
	}
	for _, url := range []string{"http://example.invalid/", "http://127.0.0.1.example.invalid/", "http://127.0.0.1@example.invalid/", "file:///x", ":8080"} {
		cases[fmt.Sprintf(`processes: [{name: a, command: [x], ready: %q}]`, url)] = "127.0.0.1, [::1] or localhost"
	}
	for _, flag := range []string{"bind-address", "--bind_address", "secure-port", "anonymous-auth", "authorization-mode", "egress-selector-config-file", "etcd-servers", "kubeconfig"} {
		cases[fmt.Sprintf(`cluster: {flags: {kube-apiserver: {%q: x}}}`, flag)] = "cannot be set"
	}
	for settings, want := range cases {
		t.Run(want, func(t *testing.T) {
			_, err := load(settings+"\nsteps: [{name: a, $EXEC}]", nil)
			wantProblems(t, err, want)
		})
	}
}

func TestWholeScenariosThatCannotWork(t *testing.T) {
	nested := "{name: leaf, $EXEC}"
	for i := range 6 {
		nested = fmt.Sprintf("{name: r%d, repeat: {times: 1000000, steps: [%s]}}", i, nested)
	}
	dear := "${{ params.text + params.text == '' ? '' : 'p' + string(index) }}"
	for body, want := range map[string]string{
		"":          `the scenario needs the key "steps"`,
		"steps: []": "at least one step",
		"steps: [{name: a, hold: {duration: 1s}}]":                           "nothing to hold",
		"steps: [{name: a, killPods: {}}]":                                   "no pods to act on",
		"steps: [{name: a, apply: {count: ${{ params.n }}}}]":                "put quotes around a value with ${{ }}",
		"steps:\n- limits:\n    podsPerSecond: >= 50\n":                      `s.yaml:6:5: invalid YAML: did not find expected comment or line break; put quotes around a value that starts with ">"`,
		"steps: [" + nested + "]":                                            "nested more than 5 deep",
		"steps: [" + strings.Repeat("{},", 1001) + "]":                       "at most 1000 steps",
		"steps: [{name: a, apply: {count: 1000001, object: $JOB}}]":          "count must be at most 1000000",
		"steps: [{name: a, apply: {count: 1000000, objects: [$JOB, $MAP]}}]": "would create 2,000,000 objects",

		"params: {text: " + strings.Repeat("x", 100_000) + "}\nsteps: [{name: a, apply: {count: 1000000, object: {apiVersion: v1, kind: Pod, metadata: {name: \"" + dear + "\"}}}}]": "expanding the scenario costs more than the limit",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := load(body, nil)
			wantProblems(t, err, want)
		})
	}
}
