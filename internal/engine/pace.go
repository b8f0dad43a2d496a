package engine

import (
	"context"
	"iter"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scalesim/scalesim/internal/judge"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
)

// schedule yields when each of n requests is due, counted from the first. The
// times are fixed beforehand, so a slow server shows as lag and cannot quietly
// lower the load that it is measured under.
func schedule(pace scenario.Pace, n int, random *rand.Rand) iter.Seq2[int, time.Duration] {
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

// fellBehind says whether the worst lag is enough to change what was measured.
func fellBehind(lag, planned time.Duration) bool { return lag > max(500*time.Millisecond, planned/10) }

// pacedConcurrency is high so that slow answers do not hold back the next request.
const pacedConcurrency = 512

// Each calls do for 0 to n-1, a few at a time, and stops at the first error.
func Each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	return kube.Each(ctx, concurrency, n, do)
}

// Paced is Each on a schedule. It marks the run unreliable if it falls behind.
func (s *Step) Paced(ctx context.Context, pace scenario.Pace, n int, do func(ctx context.Context, i int) error) error {
	if pace.Rate == 0 {
		return Each(ctx, n, do)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(pacedConcurrency)
	start := time.Now()
	var lag, planned, reported time.Duration
	for i, due := range schedule(pace, n, s.Random) {
		if kube.Sleep(groupCtx, due-time.Since(start)) != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, i) })
		lag, planned = max(lag, time.Since(start)-due), due
		if due-reported >= tick {
			reported = due
			s.report(judge.Progress{Done: i + 1, Total: n, Noun: "requests made"})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if fellBehind(lag, planned) {
		s.runner.unreliable("step %s fell up to %s behind its rate", s.Spec.Name, lag.Round(100*time.Millisecond))
	}
	return context.Cause(ctx)
}
