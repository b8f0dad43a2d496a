package finding

import (
	"fmt"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Suspect is memory that a process may be keeping. Only many objects show whether it does, and only
// a fresh process: a heap that something else has grown would hide the growth, or mimic it.
type Suspect struct {
	// Unrelated is the kind that it may be caching, or nil if it may be keeping deleted copies.
	Unrelated *UnrelatedKind
	// Count is how many objects or copies the further run needs.
	Count int
}

// Step names the step that the further run makes larger.
func (s Suspect) Step() string {
	if s.Unrelated == nil {
		return stepCycles
	}
	return s.Unrelated.Resource
}

func (s Suspect) String() string {
	if s.Unrelated == nil {
		return fmt.Sprintf("the operator grew while copies came and went: a run with %s of them shows whether it leaks", text.Number(s.Count))
	}
	return fmt.Sprintf("the operator reads every %s: a run with %s of them shows whether it keeps them", s.Unrelated.Kind, text.Number(s.Count))
}

// Suspects lists what the main run leaves to further ones.
func Suspects(main *result.Result) (suspects []Suspect) {
	r := run{main}
	if !r.passed(stepSample) {
		return nil
	}
	for _, kind := range UnrelatedKinds {
		count := 0
		for _, process := range r.Processes {
			if r.reads(process, kind) {
				count = max(count, kind.countFor(usageOf(r.step(stepSample), process.Name).HeldMemoryBytes, process.MemoryLimitBytes))
			}
		}
		if count > 0 {
			suspects = append(suspects, Suspect{&kind, count})
		}
	}
	for _, process := range r.Processes {
		if r.mayLeak(process.Name) {
			return append(suspects, Suspect{Count: leakCopies})
		}
	}
	return suspects
}

// steadySlope is the growth for each object, or 0 if the second half had less than a quarter of that.
// Garbage raises memory too, but only until it is first collected.
func steadySlope(points []result.CurvePoint) float64 {
	if len(points) < 2 {
		return 0
	}
	last := points[len(points)-1]
	slope := func(from result.CurvePoint) float64 {
		return (last.Value - from.Value) / float64(max(1, last.Objects-from.Objects))
	}
	if overall := slope(points[0]); slope(points[(len(points)-1)/2]) >= overall/4 {
		return max(0, overall)
	}
	return 0
}

// minGrowth is what even a tiny heap may grow by before its first collection.
const minGrowth = 4 << 20

// beyondGarbage reports whether memory has grown by more than a collector lets garbage add. Go's lets a heap double.
func beyondGarbage(from, to float64) bool { return to >= 2*from && to-from >= minGrowth }
