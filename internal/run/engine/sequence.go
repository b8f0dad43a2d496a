package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// sequence is steps that run one after another: a plan's, an iteration's, or one branch.
type sequence struct {
	id     timeline.ID
	prefix string
	// last is the reading that the next step's period opens with.
	last *meter.Reading
}

// runSteps runs steps in order until one does not pass.
func (r *Runner) runSteps(ctx context.Context, in *sequence, specs []plan.Step) error {
	defer r.evaluate(specs)()
	for i, spec := range specs {
		if spec.LeftOut {
			r.observer.Append(0, timeline.StepSkipped{Sequence: in.id, Name: spec.Name, Verb: spec.Verb, LeftOut: true})
			continue
		}
		s := r.newStep(ctx, in, spec)
		err := s.run(ctx, !slices.ContainsFunc(specs[i+1:], func(later plan.Step) bool { return !later.LeftOut }))
		if in.last = s.last; err != nil {
			r.skip(in, specs[i+1:])
			return err
		}
	}
	return nil
}

func (r *Runner) skip(in *sequence, specs []plan.Step) {
	for _, spec := range specs {
		r.observer.Append(0, timeline.StepSkipped{Sequence: in.id, Name: spec.Name, Verb: spec.Verb})
	}
}

func (s *Step) openSequence(prefix string, branch bool) *sequence {
	q := &sequence{id: timeline.ID(s.runner.lastID.Add(1)), prefix: s.Name + "/" + prefix, last: s.last}
	s.Append(timeline.SequenceStarted{Sequence: q.id, Prefix: prefix, Branch: branch})
	return q
}

// Run runs steps in order inside this one, with a prefix to their names.
func (s *Step) Run(ctx context.Context, prefix string, specs []plan.Step) error {
	q := s.openSequence(prefix, false)
	defer s.Append(timeline.SequenceEnded{Sequence: q.id})
	err := s.runner.runSteps(ctx, q, specs)
	s.last = q.last
	return err
}

// RunBranches runs steps at the same time. The first to fail stops the others.
func (s *Step) RunBranches(ctx context.Context, specs []plan.Step) error {
	branchCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	branches, errs, order := make([]*sequence, len(specs)), make([]error, len(specs)), newStartOrder(specs)
	for i := range specs {
		branches[i] = s.openSequence("", true)
	}
	var running sync.WaitGroup
	for i, q := range branches {
		running.Go(func() {
			branchCtx, leave := order.enter(branchCtx, specs[i])
			defer leave()
			defer s.Append(timeline.SequenceEnded{Sequence: q.id})
			if errs[i] = s.runner.runSteps(branchCtx, q, specs[i:i+1]); errs[i] != nil {
				stop(outcome.ErrSiblingEnded)
			}
		})
	}
	running.Wait()
	for _, q := range branches {
		if q.last.At > s.last.At {
			s.last = q.last
		}
	}
	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, outcome.ErrSiblingEnded) })
	return cmp.Or(append(errs, context.Cause(ctx))...)
}

// startOrder lets the branches of a parallel step that run in the background go first,
// because a quick step could otherwise be over before their conditions are in force.
type startOrder struct {
	background, others sync.WaitGroup
}

// backgroundBranch is one such branch's part in that.
type backgroundBranch struct {
	inForce func()
	others  *sync.WaitGroup
}

type backgroundKey struct{}

func newStartOrder(specs []plan.Step) *startOrder {
	order := &startOrder{}
	for _, spec := range specs {
		if spec.Traits.Has(plan.Background) {
			order.background.Add(1)
		} else {
			order.others.Add(1)
		}
	}
	return order
}

// enter returns when a branch may start. The branch calls leave when it has ended.
func (order *startOrder) enter(ctx context.Context, spec plan.Step) (_ context.Context, leave func()) {
	if spec.Traits.Has(plan.Background) {
		leave = sync.OnceFunc(order.background.Done)
		return context.WithValue(ctx, backgroundKey{}, backgroundBranch{leave, &order.others}), leave
	}
	order.background.Wait()
	return ctx, order.others.Done
}

// Linger says that the step's conditions are in force, and waits for a time or,
// if that is zero, until the steps beside it have ended.
func (s *Step) Linger(ctx context.Context, duration time.Duration) (err error) {
	s.Append(timeline.ClockStarted{})
	branch, isBranch := ctx.Value(backgroundKey{}).(backgroundBranch)
	if isBranch {
		branch.inForce()
	}
	if isBranch && duration == 0 {
		ended := make(chan struct{})
		go func() {
			branch.others.Wait()
			close(ended)
		}()
		select {
		case <-ended:
		case <-ctx.Done():
		}
		return context.Cause(ctx)
	}
	for began := s.Now(); err == nil && s.Now()-began < duration; {
		if !isBranch {
			s.Report(judge.Progress{Done: int((s.Now() - began).Seconds()), Total: int(duration.Seconds()), Noun: judge.SecondsHeld})
		}
		err = kube.Sleep(ctx, min(reportInterval, began+duration-s.Now()))
	}
	return err
}
