package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

func (s *step) runParallel(ctx context.Context, action *scenario.Parallel) error {
	branchCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	results, errs := make([][]result.Step, len(action.Steps)), make([]error, len(action.Steps))
	// The branches take the place of this step, if it is a branch itself.
	nested := s.parallel.Load() > 0
	s.parallel.Add(int32(len(action.Steps)))
	if nested {
		s.parallel.Add(-1)
		defer s.parallel.Add(1)
	}
	var branches sync.WaitGroup
	for i, spec := range action.Steps {
		branches.Go(func() {
			defer s.parallel.Add(-1)
			if results[i], errs[i] = s.newStep(s, s.out.Name+"/"+spec.Name, spec).run(branchCtx); errs[i] != nil {
				stop(outcome.ErrSiblingEnded)
			}
		})
	}
	branches.Wait()
	s.children = slices.Concat(results...)
	for _, err := range errs {
		if err != nil && !errors.Is(err, outcome.ErrSiblingEnded) {
			return err
		}
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return s.settleIfExpected(ctx)
}

// keptIterations is how many of a repeat's first iterations a result lists
// step by step. The last is listed too, and all are summed up as cycles.
const keptIterations = 20

func (s *step) repeat(ctx context.Context, action *scenario.Repeat) error {
	var cycles measure.Thinned[result.Cycle]
	var last []result.Step
	defer func() { s.children, s.out.Cycles = append(s.children, last...), cycles.Items() }()
	for i := 0; i < action.Times || action.Times == 0 && s.observer.Now()-s.began < action.Duration; i++ {
		specs, err := action.Steps(i)
		if err != nil {
			return &outcome.InputError{Err: err}
		}
		if i <= keptIterations {
			s.children = append(s.children, last...)
		}
		began := s.observer.Now()
		if last, err = s.runSteps(ctx, s, fmt.Sprintf("%s/%d/", s.out.Name, i), specs); err != nil {
			return err
		}
		cycle := result.Cycle{Iteration: i, Seconds: measure.Seconds(s.observer.Now() - began)}
		if action.Soak != nil {
			if err := s.measureCycle(ctx, &cycle); err != nil {
				return err
			}
		}
		cycles.Add(cycle)
		// A soak has no end to its samples, so its steps alone report them.
		if action.Times == 0 {
			s.samples, s.overflowed = measure.Samples{}, true
		}
	}
	if action.Soak != nil {
		s.out.Checks = measure.CheckSoak(*action.Soak, cycles.Items(), s.processNames())
	}
	return s.settleIfExpected(ctx)
}

func (s *step) measureCycle(ctx context.Context, cycle *result.Cycle) error {
	cycle.MemoryBytes = map[string]uint64{self: proc.UsageOf(os.Getpid()).ResidentBytes}
	for _, process := range s.subjects {
		cycle.MemoryBytes[process.Name()] = process.Usage().ResidentBytes
	}
	objects, err := s.takeInventory(ctx)
	cycle.Objects = len(objects)
	return err
}
