package main

import (
	"testing"

	"github.com/scalesim/scalesim/internal/testing/testcluster"
)

func TestNodeReadinessExample(t *testing.T) {
	// The bound is wide and the rate low, since the machine may be busy.
	got := runScenario(t, 0, "../../../examples/node-readiness/scenario.yaml",
		"--set=operator="+testcluster.Operator(t), "--set=nodes=10", "--set=rate=2/s", "--set=within=10s", "--profile=turbo")
	report := got.step(t, "report")
	if report.Latency.ObjectReady.Count != 10 || report.APIObjects != 10 || report.Slowest[0].Kind != "Node" {
		t.Errorf("got %+v for %d nodes, the slowest being %+v", report.Latency.ObjectReady, report.APIObjects, report.Slowest)
	}
	if writes := got.metric(t, "report", "api.manager.writesPerObject"); writes < 1 {
		t.Errorf("%g writes for each node removed its taint", writes)
	}
}
