package metric

import (
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func duration(step *result.Step) []reading { return []reading{{value: step.Seconds, saw: 1}} }

func throughput(step *result.Step) []reading {
	if step.PodsPerSecond == 0 {
		return nil
	}
	return []reading{{value: step.PodsPerSecond, saw: step.Latency.Pods()}}
}

// span is the entries for one span of a pod's life, of which some percentiles may be gated.
func span(name string, needs Need, gated ...string) []Entry {
	var entries []Entry
	for i, percentile := range []string{"p50", "p90", "p99", "max"} {
		entry := Entry{Name: name + "." + percentile, Unit: Seconds, Threshold: usual, Floor: timeFloor, Range: Positive, Needs: needs,
			Table: LatencyTable, Column: percentile, row: name}
		if slices.Contains(gated, percentile) {
			entry.Gate, entry.Exempt = Gated, openEnded
			if percentile == "p99" {
				entry.Headline = name + " p99, worst step"
			}
		}
		entry.read = func(step *result.Step) []reading {
			for _, s := range step.Latency.Spans() {
				if s.Name == name {
					return []reading{{value: []float64{s.P50, s.P90, s.P99, s.Max}[i], saw: s.Count}}
				}
			}
			return nil
		}
		entries = append(entries, entry)
	}
	return entries
}

func ofFault(field func(*result.Fault) *float64) func(*result.Step) []reading {
	return func(step *result.Step) []reading {
		if step.Fault == nil || field(step.Fault) == nil {
			return nil
		}
		value := reading{value: *field(step.Fault)}
		if step.Fault.Pods != nil {
			value.saw = *step.Fault.Pods
		}
		return []reading{value}
	}
}

func ofClients(field func(result.ClientCost) int) func(*result.Step) []reading {
	return func(step *result.Step) (readings []reading) {
		for _, cost := range step.APIWithTotal() {
			readings = append(readings, reading{words: []string{cost.Client}, value: float64(field(cost)), saw: cost.Requests})
		}
		return readings
	}
}

var writes = ofClients(func(c result.ClientCost) int { return c.Writes })

func writesPerPod(step *result.Step) []reading { return writesPer(step, step.PodsTouched()) }

func writesPer(step *result.Step, n int) []reading {
	if n == 0 {
		return nil
	}
	readings := writes(step)
	for i := range readings {
		readings[i].value, readings[i].saw = readings[i].value/float64(n), n
	}
	return readings
}

func scraped(step *result.Step) (readings []reading) {
	for _, sample := range step.Scraped {
		readings = append(readings, reading{words: []string{sample.Process, sample.Name}, value: sample.Value, saw: 1})
	}
	return readings
}
