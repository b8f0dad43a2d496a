package engine

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Settle waits, unless the step has wait: false, until its objects reach an aim
// and its expectations come true, and records those. The world must already show
// the step's own writes.
func (s *Step) Settle(ctx context.Context, aim judge.Aim) error {
	_, err := s.settle(ctx, aim)
	return err
}

// settle also reports whether the workloads were then whole, if the aim is a recovery.
func (s *Step) settle(ctx context.Context, aim judge.Aim) (whole bool, err error) {
	if s.Spec.NoWait {
		return false, nil
	}
	aim.Group, aim.Expect = s.Group, s.Spec.Expect
	var goal *judge.Goal
	var checks []result.Check
	var pods world.Counts
	note := func() { checks, pods = goal.Checks(), s.Group.Pods }
	s.View(func(w *world.World) {
		if s.Spec.Traits.Has(scenario.Nests) {
			aim.Earlier = w.Retired.Minus(s.retired)
		}
		goal = judge.NewGoal(w, aim, s.began)
	})
	defer s.View(func(*world.World) { goal.Close() })
	for holds := false; !holds && err == nil; {
		s.ended = 0
		err = s.await(ctx, &latch{Wait: goal, reached: func(w *world.World) {
			s.ended, whole = w.Now, aim.Before != nil && goal.Whole()
			note()
		}})
		if err == nil {
			err = s.sync()
		}
		s.View(func(w *world.World) {
			// Watches that lag by different amounts can show a state that there never was, so
			// the goal must still hold. A step beside this one, though, may well have moved things on.
			lasting := goal.Lasting() && !s.scene().Siblings
			holds = err == nil && (!lasting || goal.Reached())
			if holds && lasting && pods != s.Group.Pods {
				s.ended = max(s.ended, w.LastChange) // the last pods were seen late
			}
			if lasting || err != nil {
				note()
			}
			if holds {
				checks = append(checks, s.placement(w).Checks(aim.Expect.Placement)...)
				goal.Accept(s.claim)
			}
		})
	}
	s.record(pods, checks)
	return whole, err
}

// confirmGangs sees out a binding that the step ended in the middle of, outside the step's time.
func (s *Step) confirmGangs(ctx context.Context) error {
	wanted, binding := s.Spec.Expect.Placement, false
	s.View(func(w *world.World) { binding = s.placement(w).Binding(wanted) })
	if !binding || judge.Faults(s.Result.Checks) != "" {
		return nil
	}
	if err := kube.Sleep(ctx, judge.BindingMoment); err != nil {
		return asFailure(ctx, err)
	}
	if err := s.sync(); err != nil {
		return err
	}
	s.View(func(w *world.World) {
		for _, failed := range s.placement(w).Unbound(wanted) {
			if i := slices.IndexFunc(s.Result.Checks, func(c result.Check) bool { return c.Name == failed.Name && c.Verdict == result.Passed }); i >= 0 {
				s.Result.Checks[i] = failed
			}
		}
	})
	return nil
}

// record notes the step's verdict on its expectations.
func (s *Step) record(pods world.Counts, checks []result.Check) {
	s.judged, s.Result.Checks = true, append(s.Result.Checks, checks...)
	s.countPods(pods)
}

// Hold requires the step's expectations to be true after every event for a time.
func (s *Step) Hold(ctx context.Context, duration time.Duration) error {
	var hold *judge.Hold
	s.View(func(w *world.World) { hold = judge.NewHold(w, s.Group, s.Spec.Expect) })
	var err error
	var misplaced []result.Check
	for broken, ticks := false, 0; !broken && err == nil && s.Elapsed() < duration; ticks++ {
		err = kube.Sleep(ctx, min(tick, duration-s.Elapsed()))
		s.report(judge.Progress{Done: int(s.Elapsed().Seconds()), Total: int(duration.Seconds()), Noun: SecondsHeld})
		s.View(func(w *world.World) {
			if ticks%int(time.Second/tick) == 0 {
				misplaced = s.placement(w).Broken(s.Spec.Expect.Placement)
			}
			broken = hold.Broken != nil || len(misplaced) > 0
		})
	}
	s.StopClock()
	if err == nil {
		err = s.sync() // events from the last moments may still be on their way
	}
	s.View(func(w *world.World) {
		s.record(s.Group.Pods, append(hold.Close(), s.placement(w).Checks(s.Spec.Expect.Placement)...))
	})
	if len(s.Result.Checks)+len(s.Spec.Limits) == 0 {
		s.Cluster.Warn("step %s had no pod or Running object to hold, so it only let time pass", s.Spec.Name)
	}
	if failure := hold.Broken; failure != nil {
		failure.Reason = fmt.Sprintf("held for %s of %s: %s", (hold.BrokenAt - s.began).Round(time.Millisecond), duration, failure.Reason)
		return failure
	}
	return err
}
