package engine

import (
	"context"
	"iter"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// schedule yields when each of n requests is due, counted from the first. The
// times are fixed beforehand, so a slow server shows as lag and cannot quietly
// lower the load that it is measured under.
func schedule(pace plan.Pace, n int, random *rand.Rand) iter.Seq2[int, time.Duration] {
	if pace.Times != nil {
		return slices.All(pace.Times)
	}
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

// pacedConcurrency is high so that slow answers do not hold back the next request.
const pacedConcurrency = 512

// Paced calls do for 0 to n-1, on a schedule or else a few at a time, and stops at the first error.
func (s *Step) Paced(ctx context.Context, pace plan.Pace, n int, do func(ctx context.Context, i int) error) error {
	if !pace.Scheduled() {
		return cluster.Each(ctx, n, do)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(pacedConcurrency)
	clock := s.runner.env.Clock
	start, reported := clock.Now(), time.Now()
	var lag, planned time.Duration
	var late lateness
	report := func(made int) {
		if time.Since(reported) >= reportInterval {
			reported = time.Now()
			s.Report(judge.Progress{Done: made, Total: n, Noun: "requests made"})
		}
	}
	for i, due := range schedule(pace, n, s.Random) {
		s.awaitTurn(groupCtx, start.Add(due), func() { report(i) })
		if groupCtx.Err() != nil {
			break
		}
		release := clock.Hold()
		group.Go(func() error {
			defer release(0)
			defer func() { late.note(clock.Since(start) - due) }()
			return do(groupCtx, i)
		})
		lag, planned = max(lag, clock.Since(start)-due), due
		report(i + 1)
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if pace.Times != nil {
		lag = late.worst
	}
	s.Append(timeline.FellBehind{Lag: lag, Planned: planned, Trace: pace.Times != nil})
	return context.Cause(ctx)
}

// awaitTurn returns at a time of the scenario's, or when ctx ends. The clock may jump to an arrival. Progress is shown in a long gap too.
func (s *Step) awaitTurn(ctx context.Context, due time.Time, report func()) {
	r := s.runner
	left := -r.env.Clock.Since(due)
	if left <= 0 {
		return
	}
	turn, ticker := r.env.Clock.NewTimer(left), time.NewTicker(reportInterval)
	defer turn.Stop()
	defer ticker.Stop()
	if s.Spec.Traits.Has(plan.Creates) {
		r.pacing.Store(s.id, true)
		defer r.pacing.Delete(s.id)
	}
	for {
		select {
		case <-turn.C():
			return
		case <-ctx.Done():
			return
		case <-ticker.C:
			report()
		}
	}
}

// lateness is the longest that a request took to be answered, counted from when it was due.
type lateness struct {
	mu    sync.Mutex
	worst time.Duration
}

func (l *lateness) note(late time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.worst = max(l.worst, late)
}
