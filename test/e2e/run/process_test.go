package run

import (
	"os"
	"slices"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestAStartIsMeasuredAndAMemoryLimitKills(t *testing.T) {
	t.Parallel()
	program := func(script string) string {
		path := e2e.File(t, "manager", "#!/bin/sh\n"+script)
		e2e.Must(0, os.Chmod(path, 0o700))(t)
		return path
	}
	manifests := e2e.File(t, "operator.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: manager}, spec: {selector: {matchLabels: {app: manager}},
  template: {metadata: {labels: {app: manager}}, spec: {containers: [{name: manager, image: "manager:1", resources: {limits: {memory: 32Mi, cpu: 500m}}}]}}}}`)
	run := onShared(t, 1, `nodes: [{name: general, count: 1}]
processes:
- {name: limited, binary: `+program("exec sleep 600")+`, manifests: `+manifests+`}
steps:
- {name: deploy, apply: {object: `+e2e.Deployment("web", 2, e2e.Container)+`}}
- {name: own-pod-is-not-counted, hold: {duration: 100ms}, expect: {podsReady: 2}}
- {name: again, restart: {process: limited}}
- {name: upgrade, restart: {process: limited, binary: `+program("dd if=/dev/zero bs=50000000 count=1 | sleep 600")+`}}
- {name: rest, hold: {duration: 2m}}`).Says("of memory, and its limit is 32Mi")
	got := run.Result()
	process := got.Processes[0]
	if process.MemoryLimitBytes != 32<<20 || process.CPULimit != 0.5 || process.Killed == nil || process.Killed.MemoryBytes <= 32<<20 || process.Killed.At <= got.Steps[2].Start {
		t.Errorf("got %+v, killed %+v", process, process.Killed)
	}
	for _, startup := range []*result.Startup{process.Startup, got.Steps[2].Startup} {
		if startup == nil || !startup.Ready || startup.API == nil || startup.API.Client != "limited" || startup.PeakMemoryBytes > 32<<20 {
			t.Errorf("got the start-up %+v", startup)
		}
	}
	if !slices.ContainsFunc(got.Components, func(u result.Usage) bool { return u.Name == "limited" && u.PeakMemoryBytes > 32<<20 }) {
		t.Errorf("the peak at the kill is not among %+v", got.Components)
	}
	if !slices.ContainsFunc(got.Steps[1].Components, func(u result.Usage) bool { return u.Name == "limited" && u.MemoryBytes > 0 }) {
		t.Errorf("the memory at a step's end is not among %+v", got.Steps[1].Components)
	}
}
