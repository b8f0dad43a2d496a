package measure

import (
	"iter"
	"math/rand/v2"
	"time"

	"github.com/scalesim/scalesim/internal/scenario"
)

// Schedule yields when each of n requests is due, counted from the first. The
// times are fixed beforehand, so a slow server shows as lag and cannot quietly
// lower the load that it is measured under.
func Schedule(pace scenario.Pace, n int, random *rand.Rand) iter.Seq2[int, time.Duration] {
	return func(yield func(int, time.Duration) bool) {
		due := 0.0
		for i := range n {
			if !yield(i, time.Duration(due*float64(time.Second))) {
				return
			}
			if pace.Rate == 0 {
				continue
			}
			rate := pace.Rate
			if pace.RampTo > 0 && n > 2 {
				rate += (pace.RampTo - pace.Rate) * float64(min(i, n-2)) / float64(n-2)
			}
			gap := 1 / rate
			if pace.Poisson {
				gap *= random.ExpFloat64()
			}
			due += gap
		}
	}
}

// FellBehind says whether the worst lag is enough to change what was measured.
func FellBehind(lag, planned time.Duration) bool { return lag > max(500*time.Millisecond, planned/10) }
