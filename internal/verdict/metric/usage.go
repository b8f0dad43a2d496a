package metric

import (
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// usageEntries has the mean before memory.PROCESS, whose PROCESS would match that name too.
var usageEntries = []Entry{
	{Name: "cpu.PROCESS", Unit: Seconds, Threshold: usual, Floor: timeFloor, Gate: GatedUnderTest, Exempt: openEnded, Needs: Usage,
		Table: UsageTable, Column: "CPU time", read: ofProcesses(func(u result.Usage) *float64 { return &u.CPUSeconds })},
	{Name: "cores.PROCESS.mean", Unit: Count, Threshold: usual, Floor: 0.25, Needs: Usage,
		Table: UsageTable, Column: "Mean cores", read: ofProcesses(func(u result.Usage) *float64 { return u.MeanCores })},
	{Name: "cores.PROCESS.max", Unit: Count, Threshold: usual, Floor: 0.25, Needs: Usage,
		Table: UsageTable, Column: "Peak cores", read: ofProcesses(func(u result.Usage) *float64 { return u.PeakCores })},
	{Name: "memory.PROCESS.mean", Unit: Bytes, Threshold: usual, Floor: 16 << 20, Needs: Usage,
		Table: UsageTable, Column: "Mean memory", read: ofProcesses(func(u result.Usage) *float64 { return u.MeanMemoryBytes })},
	{Name: "memory.PROCESS", Unit: Bytes, Threshold: usual, Floor: 16 << 20, Gate: GatedUnderTest, Range: Positive, Needs: Usage,
		Table: UsageTable, Column: "Peak memory", read: ofProcesses(func(u result.Usage) *float64 { return new(float64(u.PeakMemoryBytes)) })},
}

func ofProcesses(field func(result.Usage) *float64) func(*result.Step) []reading {
	return func(step *result.Step) (readings []reading) {
		for _, usage := range step.Components {
			if value := field(usage); value != nil {
				readings = append(readings, reading{words: []string{usage.Name}, value: *value, saw: 1})
			}
		}
		return readings
	}
}

var poolEntry = Entry{
	Name: "pools.VALUE.utilization.RESOURCE", Unit: Percent, HigherIsBetter: true, Floor: 5, Needs: Capacity | Pools, Table: PoolTable,
	read: func(step *result.Step) (readings []reading) {
		for _, pool := range slices.Sorted(maps.Keys(step.Pools)) {
			for _, r := range byResource(step.Pools[pool].Utilization, step.Pools[pool].Utilization, 1) {
				r.words = append([]string{pool}, r.words...)
				readings = append(readings, r)
			}
		}
		return readings
	},
}
