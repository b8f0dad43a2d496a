package metric

import (
	"slices"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestQueueMetricsAreGatedOnlyInStepsAboutQueues(t *testing.T) {
	stats := result.WorkloadStats{Count: 1, Wait: &result.Distribution{Count: 1}, Share: map[string]float64{"nvidia.com/gpu": 1}}
	step := &result.Step{Workloads: &result.Workloads{WorkloadStats: stats, TimeScale: 30}, Utilization: map[string]float64{"cpu": 1, "nvidia.com/gpu": 1}}
	gated := func() (names []string) {
		for _, value := range Of(step) {
			if entry, _ := Lookup(value.Name); entry == nil || entry.Name != value.Entry.Name {
				t.Errorf("%s is of entry %s, but is looked up as %v", value.Name, value.Entry.Name, entry)
			}
			if value.Name == "wait.p99" && value.Floor != 30*timeFloor {
				t.Errorf("the floor of a wait is %g, which is not in the scenario's seconds", value.Floor)
			}
			if value.GatedIn("apply", nil) && value.Needs&Queues != 0 {
				names = append(names, value.Name)
			}
		}
		return names
	}
	if got := gated(); got != nil {
		t.Errorf("an ordinary step gates %v, which older results lack", got)
	}
	step.Workloads.GroupBy, step.Workloads.Groups = "team", map[string]result.WorkloadStats{"a.b-1.wait": stats}
	want := []string{"wait.mean", "wait.p99", "preemptions", "utilization.nvidia.com/gpu", "groups.a.b-1.wait.wait.p99"}
	if got := gated(); !slices.Equal(got, want) {
		t.Errorf("gated: %v, want %v", got, want)
	}
}
