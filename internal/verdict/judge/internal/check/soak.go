package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// MinCycles is a warm-up and one cycle for each third.
	MinCycles = 4
	// Below these floors, a large percentage is still only noise.
	slowdownFloor = 0.5
	growthFloor   = 8 << 20
)

// Soak compares the last third of the cycles with the first, leaving out
// the very first, which fills caches. Medians keep one slow cycle from deciding. grown names what may have leaked.
func Soak(want plan.Soak, cycles []result.Cycle, processes []string, grown ...string) []result.Check {
	if len(cycles) < MinCycles {
		return []result.Check{finding{
			name: "soak.cycles", want: fmt.Sprintf(">= %d", MinCycles), saw: len(cycles),
			noEvidence: text.Plural(len(cycles), "iteration") + ", too few to compare: soak for longer",
		}.check()}
	}
	third := (len(cycles) - 1) / 3
	early, late := cycles[1:1+third], cycles[len(cycles)-third:]
	growth := func(name string, unit metric.Unit, percent, floor float64, value func(result.Cycle) float64) result.Check {
		before, after := sorted(early, value)[third/2], sorted(late, value)[third/2]
		f := finding{
			kind: limit, name: name, want: fmt.Sprintf("<= +%g%%", percent), got: fmt.Sprintf("%s early, %s late", unit.Format(before), unit.Format(after)),
			holds: after <= before*(1+percent/100) || after-before <= floor, saw: 2 * third,
		}
		if after == 0 {
			f.noEvidence = "it was not measured"
		}
		return f.check()
	}
	checks := []result.Check{growth("soak.slowdown", metric.Seconds, want.MaxSlowdown, slowdownFloor,
		func(c result.Cycle) float64 { return c.Seconds })}
	for _, process := range processes {
		checks = append(checks, growth("soak.memoryGrowth."+process, metric.Bytes, want.MaxMemoryGrowth, growthFloor,
			func(c result.Cycle) float64 { return float64(c.MemoryBytes[process]) }))
	}
	// An object that is on its way out inflates one count; a leak raises them all.
	objects := func(c result.Cycle) float64 { return float64(c.Objects) }
	more := max(0, int(sorted(late, objects)[0]-sorted(early, objects)[third-1]))
	f := finding{
		kind: limit, name: "soak.leakedObjects", want: fmt.Sprintf("<= %d", want.MaxLeakedObjects), got: text.Number(more),
		holds: more <= want.MaxLeakedObjects, saw: 2 * third,
	}
	if !f.holds && len(grown) > 0 {
		f.got += " (" + text.Few(grown) + ")"
	}
	if sorted(late, objects)[0] == 0 {
		f.noEvidence = "no object could be listed"
	}
	return append(checks, f.check())
}

func sorted(cycles []result.Cycle, value func(result.Cycle) float64) []float64 {
	values := make([]float64, len(cycles))
	for i, cycle := range cycles {
		values[i] = value(cycle)
	}
	slices.Sort(values)
	return values
}

// Grown lists the kinds of which there are more objects than there were, the largest growth first.
func Grown(early, late map[string]int) (grown []string) {
	growth := func(kind string) int { return late[kind] - early[kind] }
	for _, kind := range slices.SortedFunc(maps.Keys(late), func(a, b string) int { return cmp.Or(growth(b)-growth(a), cmp.Compare(a, b)) }) {
		if growth(kind) > 0 {
			grown = append(grown, fmt.Sprintf("%s +%s", kind, text.Number(growth(kind))))
		}
	}
	return grown
}
