package lifecycle

import (
	"os"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func TestOnlyALargePlanThatCannotSeeDetailsSkipsThem(t *testing.T) {
	const (
		head  = "apiVersion: scalesim/v1\nkind: Scenario\nmetadata: {name: s}\n"
		large = "nodes: [{name: pool, count: 2001}]\n"
		idle  = "steps: [{name: a, sleep: 1s}]"
	)
	for _, c := range []struct {
		body, profile string
		skipped       bool
	}{
		{large + idle, controlplane.Fast, true},
		{large + idle, controlplane.Stock, false},
		{"nodes: [{name: pool, count: 2000}]\n" + idle, controlplane.Fast, false},
		{large + "processes: [{name: op, command: [sh]}]\n" + idle, controlplane.Turbo, false},
		{large + "steps: [{name: all, parallel: [{name: a, exec: {command: [sh]}}, {name: b, sleep: 1s}]}]", controlplane.Fast, false},
		{large + "steps: [{name: a, wait: {apiVersion: v1, kind: Event, count: 1}}]", controlplane.Fast, false},
		{large + "steps: [{name: a, wait: {apiVersion: v1, kind: Pod, count: 1}}]", controlplane.Fast, true},
		{large + "cluster: {apiCost: true}\n" + idle, controlplane.Fast, false},
		{large + "cluster: {flags: {kube-apiserver: {audit-log-path: audit.log}}}\n" + idle, controlplane.Fast, false},
	} {
		state := &controlplane.Cluster{Dir: t.TempDir()}
		t.Chdir(state.Dir)
		if err := os.Mkdir("run", 0o700); err != nil {
			t.Fatal(err)
		}
		planned, err := scenario.Parse("s.yaml", []byte(head+c.body), nil, verb.Table)
		if err != nil {
			t.Fatal(err)
		}
		state.Settings = Target{Profile: c.profile}.settingsFor(planned)
		stop, err := (&session{state: state}).chooseDetails(t.Context(), planned)
		if err != nil {
			t.Fatal(err)
		}
		if fields, events := controlplane.ManagedFields.Skipped(), controlplane.NormalEvents.Skipped(); fields != c.skipped || events != c.skipped {
			t.Errorf("%s\nin %s skips managed fields: %t, and events: %t", c.body, c.profile, fields, events)
		}
		stop()
	}
}
