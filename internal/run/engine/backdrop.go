package engine

import (
	"context"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
)

// cues orders the branches of a parallel step. Those that are a backdrop go first,
// because a quick step could otherwise be over before the backdrop is in force.
type cues struct {
	backdrops, others sync.WaitGroup
}

// cue is one backdrop's part in that.
type cue struct {
	inForce func()
	others  *sync.WaitGroup
}

type cueKey struct{}

func newCues(specs []scenario.Step) *cues {
	c := &cues{}
	for _, spec := range specs {
		if spec.Traits.Has(scenario.Backdrop) {
			c.backdrops.Add(1)
		} else {
			c.others.Add(1)
		}
	}
	return c
}

// enter returns when a branch may start. The branch calls leave when it has ended.
func (c *cues) enter(ctx context.Context, spec scenario.Step) (_ context.Context, leave func()) {
	if spec.Traits.Has(scenario.Backdrop) {
		leave = sync.OnceFunc(c.backdrops.Done)
		return context.WithValue(ctx, cueKey{}, cue{leave, &c.others}), leave
	}
	c.backdrops.Wait()
	return ctx, c.others.Done
}

// Backdrop says that the step's conditions are in force, and waits for a time or,
// if that is zero, until the steps beside it have ended.
func (s *Step) Backdrop(ctx context.Context, duration time.Duration) (err error) {
	s.StartClock()
	cue, isBranch := ctx.Value(cueKey{}).(cue)
	if isBranch {
		cue.inForce()
	}
	if isBranch && duration == 0 {
		ended := make(chan struct{})
		go func() {
			cue.others.Wait()
			close(ended)
		}()
		select {
		case <-ended:
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	}
	for err == nil && s.Elapsed() < duration {
		if !isBranch {
			s.report(judge.Progress{Done: int(s.Elapsed().Seconds()), Total: int(duration.Seconds()), Noun: SecondsHeld})
		}
		err = kube.Sleep(ctx, min(tick, duration-s.Elapsed()))
	}
	return err
}
