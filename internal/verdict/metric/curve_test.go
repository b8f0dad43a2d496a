package metric

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

func TestCurveAgreesWithASumAndStaysSmall(t *testing.T) {
	for changes, tolerance := range map[int]float64{1000: 1e-9, 200000: 2e-3} {
		random := rand.New(rand.NewPCG(1, uint64(changes)))
		var c Curve
		// levels holds the level during each millisecond.
		var levels []float64
		level := 0.0
		for range changes {
			next := float64(random.IntN(9))
			c.Add(time.Duration(len(levels))*time.Millisecond, next-level)
			level = next
			for range random.IntN(5) {
				levels = append(levels, level)
			}
		}
		for range 50 {
			from, to, want := random.IntN(len(levels)/3), len(levels)-random.IntN(len(levels)/3), 0.0
			for _, level := range levels[from:to] {
				want += level / 1000
			}
			if got := c.Area(time.Duration(from)*time.Millisecond, time.Duration(to)*time.Millisecond); math.Abs(got-want) > tolerance*want {
				t.Fatalf("%d changes: the area from %d to %d ms is %g, want %g", changes, from, to, got, want)
			}
		}
		if len(c.knots) > maxKnots {
			t.Errorf("%d changes left %d knots", changes, len(c.knots))
		}
	}
}
