package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// tick paces progress reports and the search for a dead end. Success never
	// waits for it: that is checked after each event.
	tick = 250 * time.Millisecond
	// quietPeriod is how long nothing must change before a dead end is looked for.
	quietPeriod = 3 * time.Second
)

// latch catches the first moment at which a wait is reached, or hopeless.
type latch struct {
	judge.Wait
	// reached, if set, is called at that very moment.
	reached  func(*world.World)
	hopeless bool
	done     chan struct{}
}

func (r *Runner) lookAtLatches() {
	for l := range r.latches {
		reached := l.Reached()
		l.hopeless = !reached && l.Hopeless()
		if reached && l.reached != nil {
			l.reached(r.world)
		}
		if reached || l.hopeless {
			delete(r.latches, l)
			close(l.done)
		}
	}
}

// Await waits for what its function returns. It fails, with a diagnosis, when no progress
// is possible or the time is up.
func (s *Step) Await(ctx context.Context, wait func(*world.World) judge.Wait) error {
	l := &latch{}
	s.View(func(w *world.World) { l.Wait = wait(w) })
	return s.await(ctx, l)
}

func (s *Step) await(ctx context.Context, l *latch) error {
	vigil := judge.Vigil{World: s.runner.world, Group: s.Group, Expect: s.Spec.Expect, Began: s.began}
	l.done = make(chan struct{})
	s.View(func(*world.World) {
		s.runner.latches[l], vigil.Patience = struct{}{}, cmp.Or(l.Patience(), judge.DefaultPatience)
	})
	defer s.View(func(*world.World) { delete(s.runner.latches, l) })
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks := 1; ; ticks++ {
		select {
		case <-l.done:
			if l.hopeless {
				return s.giveUp(l, "and the rest cannot follow")
			}
			return nil
		case <-ctx.Done():
			if deadline, ok := errors.AsType[*outcome.Deadline](context.Cause(ctx)); ok {
				return s.giveUp(l, deadline.When)
			}
			return context.Cause(ctx)
		case <-ticker.C:
		}

		var progress judge.Progress
		var quiet time.Duration
		var stalled bool
		var misplaced []result.Check
		eachSecond := ticks%int(time.Second/tick) == 0
		s.View(func(w *world.World) {
			progress, quiet = l.Progress(), min(w.Quiet(), w.Now-s.began)
			stalled = s.Spec.Timeout == 0 && vigil.Stalled(w.Now, progress)
			if eachSecond {
				misplaced = s.placement(w).Broken(s.Spec.Expect.Placement)
			}
		})
		s.reportWait(progress)
		switch {
		case len(misplaced) > 0:
			s.Result.Checks = append(s.Result.Checks, misplaced...)
			return outcome.Failf("%s", judge.Faults(misplaced))
		case stalled:
			return s.giveUp(l, fmt.Sprintf("with no progress for %s", vigil.Patience))
		case eachSecond && quiet > quietPeriod:
			if deadEnd, err := s.isDeadEnd(ctx, l, quiet); err != nil {
				return err
			} else if deadEnd {
				return s.giveUp(l, "and no progress is possible")
			}
		}
	}
}

// isDeadEnd also gives a push to pods that KWOK has overlooked.
func (s *Step) isDeadEnd(ctx context.Context, l *latch, quiet time.Duration) (deadEnd bool, err error) {
	d := s.explain(ctx, l)
	if s.nudge(ctx, d.Untouched, quiet) || !d.Final(quiet, s.scene()) {
		return false, nil
	}
	// The quiet may be only that of a watch that is behind.
	err = s.sync()
	s.View(func(w *world.World) { deadEnd = w.Quiet() >= quiet && !l.Reached() })
	return deadEnd, err
}

func (s *Step) explain(ctx context.Context, wait judge.Wait) (d judge.Diagnosis) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_ = s.runner.observer.ReadRefusals(ctx) // without them a pod is "not created yet", which is never final
	s.View(func(*world.World) { d = wait.Explain(s.scene()) })
	return d
}

func (s *Step) giveUp(wait judge.Wait, why string) error {
	var p judge.Progress
	s.View(func(*world.World) { p = wait.Progress() })
	s.StopClock()
	d := s.explain(context.WithoutCancel(s.outer), wait)
	if d.BlamesKWOK {
		d.Hint = cmp.Or(s.Cluster.kwokError(), d.Hint)
	}
	d.Hint = strings.TrimSpace(strings.Join(append([]string{d.Hint}, s.runner.lastWords()...), "\n  "))
	return d.Failure(fmt.Sprintf("%s of %s %s after %s, %s", text.Number(p.Done), text.Number(p.Total), p.Noun, (s.ended - s.began).Round(100*time.Millisecond), why))
}

func (s *Step) scene() judge.Scene {
	c, plan := s.Cluster, s.runner.plan
	return judge.Scene{
		Alone: c.Alone, Operators: len(plan.Processes)+len(plan.Installed) > 0, Siblings: s.runner.branches.Load() > 1,
		Profiles: len(plan.Cluster.Scheduler) > 0, StockKWOK: c.StockKWOK, Nudged: s.nudges >= maxNudges,
		Tainted: c.Fleet.Tainted, SharedNodes: plan.Nodes == nil, Overhead: c.Overhead,
	}
}

func (s *Step) placement(w *world.World) judge.Placement {
	return judge.Placement{World: w, Group: s.Group, Scene: s.scene(), Began: s.began, Throughout: s.Spec.Traits.Has(scenario.Throughout)}
}
