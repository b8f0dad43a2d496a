package finding

import (
	"cmp"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// curves has what the report draws.
func curves(runs Runs) (all []result.Curve) {
	r := run{runs.Main}
	for _, process := range r.Processes {
		add := func(curve result.Curve) {
			if curve.Process = process.Name; curve.Memory {
				curve.Of, curve.Limit = "memory", process.MemoryLimitBytes
			}
			if len(curve.Points) > 1 {
				all = append(all, curve)
			}
		}
		over := func(steps []string, value func(name string) float64) (points []result.CurvePoint) {
			for _, name := range steps {
				if r.passed(name) {
					points = append(points, result.CurvePoint{Objects: r.size(name), Value: value(name)})
				}
			}
			return points
		}
		add(result.Curve{Memory: true, Against: "copies of the sample", Points: over(append([]string{stepSample}, growth...), func(name string) float64 {
			return float64(usageOf(r.step(name), process.Name).HeldMemoryBytes)
		})})
		add(result.Curve{Memory: true, Against: "copies created and deleted", Points: run{cmp.Or(runs.Further[stepCycles], runs.Main)}.memoryOverCycles(process.Name)})
		for _, kind := range UnrelatedKinds {
			// The few of the main run would show only noise.
			if further := runs.Further[kind.Resource]; further != nil {
				add(result.Curve{Memory: true, Against: "unrelated " + kind.Kind + "s", Points: run{further}.memoryAgainst(process.Name, kind)})
			}
		}
		for _, cost := range []struct {
			name  string
			value func(*result.Step) float64
		}{
			{"requests", func(s *result.Step) float64 { return float64(costOf(s, process.Name).Requests) }},
			{"kB read", func(s *result.Step) float64 { return float64(costOf(s, process.Name).Bytes) / 1000 }},
			{"ms of CPU", func(s *result.Step) float64 { return usageOf(s, process.Name).CPUSeconds * 1000 }},
		} {
			add(result.Curve{Of: cost.name + " for each new copy", Against: "copies of the sample", Points: over(probes, func(name string) float64 {
				return cost.value(r.step(name)) / float64(max(1, r.copies(name)))
			})})
		}
	}
	return all
}
