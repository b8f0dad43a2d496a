package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Action is what a verb does. If it leaves the step's expectations alone, the
// engine waits for them afterwards.
type Action interface {
	Do(ctx context.Context, s *Step) error
}

// Step is one execution of a scenario's step, and all that its verb acts through.
type Step struct {
	Spec    scenario.Step
	Cluster *Cluster
	// Result is what the step records, as far as it has come.
	Result result.Step
	// Group holds the objects that the step is about: by default, all the run's.
	Group *world.Group
	// Random is the step's own stream, so its choices are the same whatever runs beside it.
	Random *rand.Rand

	runner *Runner
	scope  *scope
	claim  *world.Claim
	// outer is the context without the step's own deadlines, which checking is not subject to.
	outer context.Context
	// ended, if set, is when the work ended and only checking began. Everything
	// that happened before synced is in the world.
	began, ended, synced time.Duration
	// judged says that the expectations have been dealt with, and collected that the group has been read.
	judged, collected   bool
	samples, stragglers metric.Samples
	survey              judge.Survey
	// retired is the pods of the objects that the run had deleted when the step began.
	retired world.Counts
	// overflowed says that there were too many samples to keep them all.
	overflowed bool
	// inner holds the results of the steps inside this one, and last the reading that the latest of them closed with.
	inner []result.Step
	last  *reading
	// nudges counts the pushes given to KWOK, the last of them at nudged.
	nudges int
	nudged time.Duration
	// recoveries follows each workload while a fault lasts.
	recoveries *judge.Recoveries
	// cleanups run when the step has been recorded.
	cleanups []func(*world.World)
}

func (r *Runner) newStep(ctx context.Context, in *scope, spec scenario.Step) *Step {
	name := in.prefix + spec.Name
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(name))
	return &Step{
		Spec: spec, Cluster: r.cluster, Result: result.Step{Name: name, Verb: spec.Verb, NoWait: spec.NoWait}, Group: r.world.All,
		Random: rand.New(rand.NewPCG(uint64(r.plan.Seed), stream.Sum64())),
		runner: r, scope: in, outer: ctx, began: r.observer.Now(), last: in.last,
		claim: &world.Claim{Step: name, NoWait: spec.NoWait, Fault: spec.Traits.Has(scenario.Fault)},
	}
}

// Now reads the clock that stamps events.
func (s *Step) Now() time.Duration { return s.runner.observer.Now() }

// Began is when the step's clock started.
func (s *Step) Began() time.Duration { return s.began }

// Elapsed is the time since then.
func (s *Step) Elapsed() time.Duration { return s.Now() - s.began }

// StartClock leaves what the step has done so far out of its time.
func (s *Step) StartClock() { s.began = s.Now() }

// StopClock leaves what it does from here on out.
func (s *Step) StopClock() { s.ended = s.Now() }

// View calls f with the current world. Pods, nodes and objects change with every
// event: outside f, use only their names, UIDs and resources.
func (s *Step) View(f func(*world.World)) { s.runner.view(f) }

// Request is one that the step is about to make.
func (s *Step) Request() world.Request { return world.Request{At: s.Now(), By: s.claim} }

// Objects lists the step's objects.
func (s *Step) Objects() (objects []*world.Object) {
	s.View(func(*world.World) { objects = s.Group.Objects() })
	return objects
}

// run returns the step's result followed by those of the steps inside it.
func (s *Step) run(ctx context.Context) ([]result.Step, error) {
	account := s.runner.ledger.open(s.last)
	s.openSurvey(ctx)
	s.View(func(w *world.World) { s.began, s.retired = w.Now, w.Retired })
	err := s.act(ctx)
	if s.ended == 0 {
		s.StopClock()
	}
	err = s.vouchFor(err)
	s.Collect()
	s.Result.Start, s.Result.Seconds = metric.InSeconds(s.began), metric.InSeconds(s.ended-s.began)
	s.Result.Latency = s.samples.Latency()
	s.Result.PodsPerSecond = s.samples.Throughput(s.began, s.ended, s.Spec.Traits.Has(scenario.OnlyWaits))
	err = cmp.Or(err, s.closeSurvey(), s.closeAccount(ctx, account, err))
	if err == nil {
		err = s.confirmGangs(ctx)
	}
	s.View(func(w *world.World) {
		s.claim.Over = true
		s.scope.owner.adopt(s)
		for _, cleanup := range s.cleanups {
			cleanup(w)
		}
	})
	if err == nil {
		// The guards may not have had the time to see a fault.
		err = cmp.Or(s.runner.checkPermissions(ctx), context.Cause(ctx))
	}
	if err == nil {
		limits := judge.Limits(&s.Result, s.Spec.Limits)
		judge.Outrun(limits, s.Spec.Limits, s.samples, s.stragglers)
		s.View(func(*world.World) { s.survey.Outstanding(limits, s.Result.Workloads) })
		s.Result.Checks = append(s.Result.Checks, limits...)
		if faults := judge.Faults(s.Result.Checks); faults != "" {
			err = s.vouchFor(outcome.Failf("%s", faults))
		}
	}
	err = s.conclude(err)
	return append([]result.Step{s.Result}, s.inner...), err
}

func (s *Step) act(ctx context.Context) error {
	action, known := s.Spec.Action.(Action)
	if !known {
		return fmt.Errorf("step %s has no action", s.Result.Name)
	}
	if s.Spec.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Spec.Timeout, &outcome.Deadline{When: fmt.Sprintf("when the %s timeout of %s ran out", s.Spec.Timeout, s.Spec.Name)})
		defer cancel()
	}
	err := action.Do(ctx, s)
	if err == nil && s.Spec.Settles {
		err = s.Await(ctx, func(*world.World) judge.Wait { return judge.Settled(s.Group) })
	}
	if expect := s.Spec.Expect; err == nil && !s.judged && (expect.HasCounts() || expect.State != "" || len(expect.Placement) > 0) {
		// The verb has not looked at what its writes did, and some may be another program's.
		if err = s.sync(); err == nil {
			err = s.Settle(ctx, judge.Aim{CountsOnly: expect.HasCounts() && expect.State == ""})
		}
	}
	return asFailure(ctx, err)
}

// asFailure makes a deadline that has passed the failure of whatever it cut short.
func asFailure(ctx context.Context, err error) error {
	if _, failed := errors.AsType[*outcome.Failure](err); failed {
		return err
	}
	err = causeOr(ctx, err)
	if deadline, ok := errors.AsType[*outcome.Deadline](err); ok {
		return outcome.Failf("%v", deadline)
	}
	return err
}

// conclude writes the outcome into the result, and names the step in the error.
func (s *Step) conclude(err error) error {
	out := &s.Result
	out.Verdict = outcome.VerdictOf(err)
	failure, failed := errors.AsType[*outcome.Failure](err)
	switch {
	case err == nil:
		if s.scope.owner == nil {
			s.Cluster.Progress.Phase(summarise(out, s.Spec.Traits))
		}
	case failed && failure.Step == "":
		named := *failure // one cause can end several steps at once
		named.Step = out.Name
		out.Reason, out.Short, out.Causes, out.Hint = failure.Reason, failure.Short, failure.Causes, failure.Hint
		return &named
	case failed:
		out.Reason = "step " + failure.Step + " failed"
	default:
		out.Reason = err.Error()
	}
	return err
}

func (s *Step) report(progress judge.Progress) {
	s.Cluster.Progress.Update(Status{Step: s.Result.Name, Progress: progress, Elapsed: s.Elapsed()})
}

func summarise(out *result.Step, traits scenario.Traits) string {
	if deleted := out.Latency.PodDeleted; traits.Has(scenario.Removes) && deleted != nil {
		return fmt.Sprintf("%s: %s gone (%s)", out.Name, text.Plural(deleted.Count, "pod"), metric.Seconds.Format(out.Seconds))
	}
	line := fmt.Sprintf("%s: %s Ready", out.Name, text.Plural(out.Pods.Ready, "pod"))
	for i, n := range []int{out.Pods.Completed, out.Pods.Pending, out.Pods.Failed} {
		if n > 0 {
			line += fmt.Sprintf(", %s %s", text.Number(n), []string{"Completed", "Pending", "Failed"}[i])
		}
	}
	return line + " (" + metric.Seconds.Format(out.Seconds) + ")"
}
