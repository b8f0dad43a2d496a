package metric

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Distribute summarises times, and is nil if there are none.
func Distribute(times []time.Duration) *result.Distribution {
	return distribution(times, func(d time.Duration) (time.Duration, bool) { return d, false })
}

// queueEntries are the measures of workloads, for a step and for each group, and of capacity.
func queueEntries() []Entry {
	var whole, grouped []Entry
	for _, m := range workloadMeasures() {
		entry := m.Entry
		entry.Needs |= Workloads
		entry.Exempt, entry.Table = openEnded, cmp.Or(entry.Table, WorkloadTable)
		entry.read = func(step *result.Step) []reading {
			if step.Workloads == nil {
				return nil
			}
			return m.of(step, step.Workloads.WorkloadStats)
		}
		if !m.groupsOnly {
			whole = append(whole, entry)
		}

		entry.Name, entry.Needs = "groups.VALUE."+entry.Name, entry.Needs|Groups
		// One team's starvation can hide in the whole, but every gate costs sensitivity.
		if m.Name != "wait.p99" {
			entry.Gate = Ungated
		}
		entry.read = func(step *result.Step) (readings []reading) {
			if step.Workloads == nil {
				return nil
			}
			for _, value := range slices.Sorted(maps.Keys(step.Workloads.Groups)) {
				for _, r := range m.of(step, step.Workloads.Groups[value]) {
					r.words = append([]string{value}, r.words...)
					readings = append(readings, r)
				}
			}
			return readings
		}
		grouped = append(grouped, entry)
	}
	return slices.Concat(whole, []Entry{
		// Utilisation also falls when there is more capacity, or the work is quicker.
		{Name: "utilization.RESOURCE", Unit: Percent, HigherIsBetter: true, Floor: 5, Gate: GatedInQueues, Harms: "wait.mean", Exempt: openEnded, Needs: Capacity,
			Table: CapacityTable, Column: "Utilisation",
			read: func(step *result.Step) []reading { return byResource(step.Utilization, step.Utilization, 1) }},
		{Name: "idleWhileWaiting.RESOURCE", Unit: Percent, Floor: 5, Needs: Capacity | Workloads, Table: CapacityTable, Column: "Idle while work waited",
			read: func(step *result.Step) []reading { return byResource(step.IdleWhileWaiting, step.IdleWhileWaiting, 1) }},
	}, grouped)
}

// workloadMeasure is an entry that can be read from any set of workloads.
type workloadMeasure struct {
	Entry
	groupsOnly bool
	of         func(*result.Step, result.WorkloadStats) []reading
}

func workloadMeasures() []workloadMeasure {
	seen := func(s result.WorkloadStats) int { return max(s.Count, s.Preemptions+s.Evictions) }
	count := func(name, column string, gate Gate, needs Need, field func(result.WorkloadStats) float64) workloadMeasure {
		return workloadMeasure{
			Entry: Entry{Name: name, Unit: Count, Threshold: usual, Floor: 2, Gate: gate, Needs: needs, Column: column},
			of: func(_ *result.Step, s result.WorkloadStats) []reading {
				return []reading{{value: field(s), saw: seen(s)}}
			},
		}
	}
	return slices.Concat(
		workloadTimes("wait", "Wait", Waits, func(s result.WorkloadStats) *result.Distribution { return s.Wait }, "mean", "p99"),
		workloadTimes("completion", "Done", Completions, func(s result.WorkloadStats) *result.Distribution { return s.Completion }, "p99"),
		workloadTimes("controllerLatency", "", 0, func(s result.WorkloadStats) *result.Distribution { return s.ControllerLatency }),
		[]workloadMeasure{
			count("preemptions", "Preempted", GatedInQueues, Disruptions, func(s result.WorkloadStats) float64 { return float64(s.Preemptions) }),
			count("evictions", "Evicted", Ungated, Disruptions, func(s result.WorkloadStats) float64 { return float64(s.Evictions) }),
			count("queueDepth.mean", "", Ungated, 0, func(s result.WorkloadStats) float64 { return s.QueueDepth.Mean }),
			count("queueDepth.max", "", Ungated, 0, func(s result.WorkloadStats) float64 { return float64(s.QueueDepth.Max) }),
			{
				Entry: Entry{Name: "wasted.RESOURCE", Unit: Count, Threshold: usual, Floor: countFloor, Needs: Disruptions | Capacity,
					Table: CapacityTable, Column: "Wasted unit-seconds"},
				of: func(step *result.Step, s result.WorkloadStats) []reading {
					return byResource(step.Utilization, s.Wasted, seen(s))
				},
			},
			{
				Entry: Entry{Name: "share.RESOURCE", Unit: Percent, Floor: 5, Needs: Capacity}, groupsOnly: true,
				of: func(_ *result.Step, s result.WorkloadStats) []reading { return byResource(s.Share, s.Share, seen(s)) },
			},
		},
	)
}

func workloadTimes(name, column string, needs Need, field func(result.WorkloadStats) *result.Distribution, gated ...string) (measures []workloadMeasure) {
	for i, statistic := range []string{"mean", "p50", "p90", "p99", "max"} {
		m := workloadMeasure{Entry: Entry{Name: name + "." + statistic, Unit: Seconds, Threshold: usual, Floor: timeFloor, Needs: needs}}
		if column != "" && (statistic == "p50" || statistic == "p99") {
			m.Column = column + " " + statistic
		}
		if slices.Contains(gated, statistic) {
			m.Gate = GatedInQueues
		}
		m.of = func(_ *result.Step, s result.WorkloadStats) []reading {
			if d := field(s); d != nil && d.Count > 0 {
				return []reading{{value: []float64{d.Mean, d.P50, d.P90, d.P99, d.Max}[i], saw: d.Count}}
			}
			return nil
		}
		measures = append(measures, m)
	}
	return measures
}

// byResource reads a value, which is zero if it is not listed, for each of the known resources.
func byResource(known, values map[string]float64, saw int) (readings []reading) {
	for _, resource := range slices.Sorted(maps.Keys(known)) {
		readings = append(readings, reading{words: []string{resource}, value: values[resource], saw: saw})
	}
	return readings
}

// inStep is the entry as it applies to one reading of a step.
func (e *Entry) inStep(step *result.Step, r reading) *Entry {
	if e.Needs&Queues == 0 {
		return e
	}
	applied, workloads := *e, step.Workloads
	if workloads != nil && workloads.TimeScale > 0 && e.Unit == Seconds {
		applied.Floor *= workloads.TimeScale // noise comes in real seconds
	}
	// Results from before these measures existed must stay comparable. And where
	// there are accelerators, CPU, memory and pods merely follow them.
	aboutQueues := step.History != nil || workloads != nil && workloads.GroupBy != ""
	if e.Gate == GatedInQueues && aboutQueues && (e.Needs&Capacity == 0 || strings.Contains(r.words[0], ".")) {
		applied.Gate = Gated
	}
	return &applied
}
