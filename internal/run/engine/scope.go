package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// scope is steps that run one after another: a plan's, an iteration's, or one branch.
type scope struct {
	// owner is the step that they are inside, or nil.
	owner  *Step
	prefix string
	// targets holds, by step name, what was applied in the scope or in those inside
	// it. So a target means this iteration's objects inside a repeat, and all of them after it.
	targets map[string]*world.Group
	// last is the reading that the next step's account opens with.
	last *reading
}

func (sc *scope) enclosing() *scope {
	if sc.owner == nil {
		return nil
	}
	return sc.owner.scope
}

// runSteps runs steps in order until one does not pass.
func (r *Runner) runSteps(ctx context.Context, in *scope, specs []scenario.Step) (results []result.Step, err error) {
	for i, spec := range specs {
		if spec.LeftOut {
			results = append(results, result.Step{Name: in.prefix + spec.Name, Verb: spec.Verb, Verdict: result.Skipped, Reason: "its when is false"})
			continue
		}
		s := r.newStep(ctx, in, spec)
		ran, err := s.run(ctx)
		results, in.last = append(results, ran...), s.last
		if err != nil {
			return append(results, skipped(in.prefix, specs[i+1:])...), err
		}
		r.view(func(w *world.World) {
			if r.branches.Load() == 0 {
				w.Prune()
			} else {
				w.Shed()
			}
		})
	}
	return results, nil
}

func skipped(prefix string, specs []scenario.Step) []result.Step {
	steps := []result.Step{}
	for _, spec := range specs {
		steps = append(steps, result.Step{Name: prefix + spec.Name, Verb: spec.Verb, Verdict: result.Skipped})
	}
	return steps
}

// RunInside runs steps in order inside this one, with a prefix to their names,
// and returns their results for Keep.
func (s *Step) RunInside(ctx context.Context, prefix string, specs []scenario.Step) ([]result.Step, error) {
	return s.runInside(ctx, prefix, s.last, specs)
}

func (s *Step) runInside(ctx context.Context, prefix string, from *reading, specs []scenario.Step) ([]result.Step, error) {
	in := &scope{owner: s, prefix: s.Result.Name + "/" + prefix, targets: map[string]*world.Group{}, last: from}
	defer s.View(func(w *world.World) {
		for _, group := range in.targets {
			w.Dissolve(group)
		}
	})
	return s.runner.runSteps(ctx, in, specs)
}

// Keep lists the results of steps inside this one after its own.
func (s *Step) Keep(results []result.Step) { s.inner = append(s.inner, results...) }

// RunBranches runs steps at the same time. The first to fail stops the others.
func (s *Step) RunBranches(ctx context.Context, specs []scenario.Step) error {
	branchCtx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	results, errs, from := make([][]result.Step, len(specs)), make([]error, len(specs)), s.last
	// The branches take the place of this step, if it is a branch itself.
	running := &s.runner.branches
	nested := running.Load() > 0
	running.Add(int32(len(specs)))
	if nested {
		running.Add(-1)
		defer running.Add(1)
	}
	var branches sync.WaitGroup
	cues := newCues(specs)
	for i := range specs {
		branches.Go(func() {
			defer running.Add(-1)
			branchCtx, leave := cues.enter(branchCtx, specs[i])
			defer leave()
			results[i], errs[i] = s.runInside(branchCtx, "", from, specs[i:i+1])
			if errs[i] != nil {
				stop(outcome.ErrSiblingEnded)
			}
		})
	}
	branches.Wait()
	s.Keep(slices.Concat(results...))
	errs = slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, outcome.ErrSiblingEnded) })
	return cmp.Or(append(errs, context.Cause(ctx))...)
}

// Aim makes an earlier step's objects this step's. No name means all the run's.
func (s *Step) Aim(target string) error {
	if target == "" {
		return nil
	}
	var group *world.Group
	s.View(func(*world.World) {
		for in := s.scope; in != nil && group == nil; in = in.enclosing() {
			group = in.targets[target]
		}
	})
	if group == nil {
		return outcome.BadInput("step %s: target %q has not been applied", s.Result.Name, target)
	}
	s.Group = group
	return nil
}

// Create makes the step a target, and returns what tracks the answers to its
// requests. If selects is set, it picks the step's pods in place of owner references.
func (s *Step) Create(selects func(*world.World, *world.Pod) bool) (track func(world.Answer)) {
	var groups []*world.Group
	var selection *world.Object
	s.View(func(w *world.World) {
		for in := s.scope; in != nil; in = in.enclosing() {
			in.targets[s.Spec.Name] = cmp.Or(in.targets[s.Spec.Name], &world.Group{})
			groups = append(groups, in.targets[s.Spec.Name])
		}
		if selects != nil {
			selection = w.Select(s.Spec.Name, func(pod *world.Pod) bool { return selects(w, pod) }, groups...)
		}
	})
	s.Group = groups[0]
	return func(answer world.Answer) {
		answer.By, answer.Selection = s.claim, selection
		s.View(func(w *world.World) { w.Track(answer, groups...) })
	}
}

// AimAtKind makes the step's objects whichever of a resource match, whoever made them.
func (s *Step) AimAtKind(ctx context.Context, resource kube.Resource, selector string, inNamespace func(string) bool) error {
	var query world.Query
	s.View(func(w *world.World) { query, s.Group = w.NewQuery() })
	// The watch lasts until the step has been vouched for, which its deadline does not cut short.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	s.cleanups = append(s.cleanups, func(w *world.World) {
		stop()
		w.Dissolve(s.Group)
	})
	return s.runner.observer.WatchMatching(watching, resource, selector, query, inNamespace)
}
