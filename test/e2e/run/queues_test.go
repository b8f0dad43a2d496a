package run

import (
	"fmt"
	"testing"

	"github.com/scalesim/scalesim/test/e2e"
)

func TestQueuesAreMeasured(t *testing.T) {
	t.Parallel()
	const wholeNode = "containers: [{name: main, image: example.com/app:1, resources: {requests: {cpu: 2}}}]"
	job := func(name, spec, pod string) string {
		return fmt.Sprintf("{apiVersion: batch/v1, kind: Job, metadata: {name: %s, labels: {team: %[1]s.example}},"+
			" spec: {%s, template: {spec: {restartPolicy: Never, %s}}}}", name, spec, pod)
	}
	res := onShared(t, 1, twoNodes+`
- {name: class, apply: {object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: queues-test}, value: 10}}}
- {name: gang, apply: {pods: {runTime: forever}, object: `+job("gang", "parallelism: 2", wholeNode)+`}}
- {name: full, hold: {duration: 100ms}, limits: {utilization.cpu: ">= 100%", preemptions: 0}}
- {name: suspend, patch: {target: gang, body: {spec: {suspend: true}}}, groupBy: team, limits: {groups.gang.example.preemptions: 0}}
- {name: web, apply: {object: `+e2e.Deployment("web", 2, wholeNode)+`}}
- {name: urgent, apply: {object: `+job("urgent", "parallelism: 1", "priorityClassName: queues-test, "+wholeNode)+`}, expect: {mayFallShort: [web]}, limits: {preemptions: [">= 1", 1], wasted.cpu: "> 0", wait.max: 1h}}
- {name: huge, apply: {object: `+job("huge", "parallelism: 1", "nodeSelector: {no: where}, "+wholeNode)+`}, expect: {podsPending: 1}, limits: {wait.p50: 1h}}
`).Says("huge: wait.p50", "1 workload not started").Result()
	e2e.Equal(t, "workloads of the gang's step", res.Steps[1].Workloads.Count, 1)
	e2e.Equal(t, "an ordinary step has a history", res.Steps[1].History != nil, false)
	e2e.Equal(t, "the load of the nodes", fmt.Sprint(res.Steps[2].NodeMap.Utilization["cpu"]), "[100 100]")
}
