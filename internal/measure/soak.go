package measure

import (
	"fmt"
	"slices"

	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

const (
	// minCycles is a warm-up and one cycle for each third.
	minCycles = 4
	// Below these floors, a large percentage is still only noise.
	slowdownFloor = 0.5
	growthFloor   = 8 << 20
)

// CheckSoak compares the last third of the cycles with the first, leaving out
// the very first, which fills caches. Medians keep one slow cycle from deciding.
func CheckSoak(want scenario.Soak, cycles []result.Cycle, processes []string) []result.Check {
	if len(cycles) < minCycles {
		return []result.Check{NewCheck(Expectation, "soak.cycles", fmt.Sprintf(">= %d", minCycles),
			fmt.Sprintf("%d, too few to compare: soak for longer", len(cycles)), false)}
	}
	third := (len(cycles) - 1) / 3
	early, late := cycles[1:1+third], cycles[len(cycles)-third:]
	growth := func(name string, unit metric.Unit, percent, floor float64, value func(result.Cycle) float64) result.Check {
		before, after := sorted(early, value)[third/2], sorted(late, value)[third/2]
		return NewCheck(Limit, name, fmt.Sprintf("<= +%g%%", percent),
			fmt.Sprintf("%s early, %s late", unit.Format(before), unit.Format(after)),
			after <= before*(1+percent/100) || after-before <= floor)
	}
	checks := []result.Check{growth("soak.slowdown", metric.Seconds, want.MaxSlowdown, slowdownFloor,
		func(c result.Cycle) float64 { return c.Seconds })}
	for _, process := range processes {
		checks = append(checks, growth("soak.memoryGrowth."+process, metric.Bytes, want.MaxMemoryGrowth, growthFloor,
			func(c result.Cycle) float64 { return float64(c.MemoryBytes[process]) }))
	}
	// An object that is on its way out inflates one count; a leak raises them all.
	objects := func(c result.Cycle) float64 { return float64(c.Objects) }
	leaked := max(0, int(sorted(late, objects)[0]-sorted(early, objects)[third-1]))
	return append(checks, NewCheck(Limit, "soak.leakedObjects", fmt.Sprintf("<= %d", want.MaxLeakedObjects),
		words.Number(leaked), leaked <= want.MaxLeakedObjects))
}

func sorted(cycles []result.Cycle, value func(result.Cycle) float64) []float64 {
	values := make([]float64, len(cycles))
	for i, cycle := range cycles {
		values[i] = value(cycle)
	}
	slices.Sort(values)
	return values
}
