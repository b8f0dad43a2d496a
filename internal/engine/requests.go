package engine

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/scenario"
)

// pacedConcurrency is high so that slow answers do not hold back the next request.
const pacedConcurrency = 512

// each calls do for 0 to n-1, a few at a time, and stops at the first error.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	return kube.Each(ctx, concurrency, n, do)
}

// paced is each on a schedule. It marks the run unreliable if it falls behind.
func (s *step) paced(ctx context.Context, pace scenario.Pace, n int, do func(ctx context.Context, i int) error) error {
	if pace.Rate == 0 {
		return each(ctx, n, do)
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(pacedConcurrency)
	start := time.Now()
	var lag, planned, reported time.Duration
	for i, due := range measure.Schedule(pace, n, s.random) {
		if kube.Sleep(groupCtx, due-time.Since(start)) != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, i) })
		lag, planned = max(lag, time.Since(start)-due), due
		if due-reported >= tick {
			reported = due
			s.report(i+1, n, "requests made")
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if measure.FellBehind(lag, planned) {
		s.unreliable("step %s fell up to %s behind its rate", s.spec.Name, lag.Round(100*time.Millisecond))
	}
	return context.Cause(ctx)
}

func (s *step) report(done, total int, noun string) {
	s.env.Progress.Update(Status{Step: s.out.Name, Done: done, Total: total, Noun: noun, Elapsed: s.observer.Now() - s.began})
}
