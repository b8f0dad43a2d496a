package lifecycle

import (
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
)

func TestTurboIsSuggestedOnlyWhereItHelpsAndFits(t *testing.T) {
	for _, c := range []struct {
		replicas, profile string
		flags             map[string]string
		suggested         bool
	}{
		{"100", controlplane.Fast, nil, true},
		{"99", controlplane.Fast, nil, false},
		{"100", controlplane.Turbo, nil, false},
		{"100", controlplane.Stock, nil, false},
		{"100", controlplane.Fast, map[string]string{"v": "5"}, false},
	} {
		plan, err := scenario.Load("scale-1000", map[string]string{"deployments": "100", "replicas": c.replicas}, verb.Table)
		if err != nil {
			t.Fatal(err)
		}
		plan.Cluster.Flags = map[string]map[string]string{controlplane.Scheduler: c.flags}
		var got warnings
		Target{Progress: &got}.suggestTurbo(plan, c.profile)
		if c.suggested != strings.Contains(strings.Join(got.phases, ""), "--profile turbo") {
			t.Errorf("%+v gave %q", c, got.phases)
		}
	}
}
