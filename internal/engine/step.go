package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/words"
)

// step is one execution of a scenario.Step.
type step struct {
	*Runner
	spec   scenario.Step
	parent *step
	out    result.Step
	// children are the results of the steps inside a repeat or parallel.
	children []result.Step

	// group holds the objects that the step is about.
	group *observe.Group
	// ended, if set, is when the work ended and only checking began.
	began, ended time.Duration
	random       *rand.Rand
	samples      measure.Samples
	// overflowed says that there were too many samples to keep them all.
	overflowed  bool
	snapshotted bool
	// nudges counts the pushes given to KWOK, the last of them at nudged.
	nudges int
	nudged time.Duration
}

func (r *Runner) newStep(parent *step, name string, spec scenario.Step) *step {
	// A stream for each step keeps its choices the same whatever runs beside it.
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(name))
	s := &step{
		Runner: r, spec: spec, parent: parent, group: r.observer.All,
		random: rand.New(rand.NewPCG(uint64(r.plan.Seed), stream.Sum64())),
		out:    result.Step{Name: name, Verb: spec.Verb},
	}
	s.began = r.observer.Now()
	return s
}

// runSteps runs steps in order until one does not pass.
func (r *Runner) runSteps(ctx context.Context, parent *step, prefix string, specs []scenario.Step) ([]result.Step, error) {
	var results []result.Step
	for i, spec := range specs {
		ran, err := r.newStep(parent, prefix+spec.Name, spec).run(ctx)
		results = append(results, ran...)
		if err != nil {
			return append(results, skipped(prefix, specs[i+1:])...), err
		}
		if r.parallel.Load() == 0 {
			r.observer.Prune()
		} else {
			r.observer.Shed()
		}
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

// run returns the step's result followed by those of the steps inside it.
func (s *step) run(ctx context.Context) ([]result.Step, error) {
	before, err := s.meter.begin(ctx)
	s.began = s.observer.Now()
	if err == nil {
		err = s.actWithin(ctx)
	}
	if s.ended == 0 {
		s.ended = s.observer.Now()
	}
	s.out.Start, s.out.Seconds = measure.Seconds(s.began), measure.Seconds(s.ended-s.began)
	s.collect()
	if costErr := s.meter.end(ctx, before, &s.out); err == nil {
		err = causeOr(ctx, costErr)
	}
	if err == nil {
		err = s.lastLook(ctx)
	}
	if err == nil {
		s.out.Checks = append(s.out.Checks, measure.CheckLimits(&s.out, s.spec.Limits)...)
		err = failedChecks(s.out.Checks)
	}
	err = s.conclude(err)
	return append([]result.Step{s.out}, s.children...), err
}

// conclude writes the outcome into the result, and names the step in the error.
func (s *step) conclude(err error) error {
	s.out.Verdict = outcome.VerdictOf(err)
	failure, failed := errors.AsType[*outcome.Failure](err)
	switch {
	case err == nil:
		if s.parent == nil {
			s.env.Progress.Phase(summarise(&s.out))
		}
	case failed && failure.Step == "":
		named := *failure // one cause can end several steps at once
		named.Step = s.out.Name
		s.out.Reason, s.out.Causes, s.out.Hint = failure.Reason, failure.Causes, failure.Hint
		return &named
	case failed:
		s.out.Reason = "step " + failure.Step + " failed"
	default:
		s.out.Reason = err.Error()
	}
	return err
}

func (s *step) actWithin(ctx context.Context) error {
	timedOut := &outcome.Deadline{When: fmt.Sprintf("when the %s timeout of %s ran out", s.spec.Timeout, s.spec.Name)}
	if s.spec.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.spec.Timeout, timedOut)
		defer cancel()
	}
	err := s.act(ctx)
	if _, failed := errors.AsType[*outcome.Failure](err); !failed {
		err = causeOr(ctx, err)
	}
	if limit, ok := errors.AsType[*outcome.Deadline](err); ok {
		return outcome.Failf("not finished %s", limit.When)
	}
	return err
}

func (s *step) act(ctx context.Context) error {
	switch action := s.spec.Action.(type) {
	case *scenario.Apply:
		return s.apply(ctx, action)
	case *scenario.Scale:
		return s.scale(ctx, action)
	case *scenario.Patch:
		return s.patch(ctx, action)
	case *scenario.Delete:
		return s.delete(ctx, action)
	case *scenario.Wait:
		return s.wait(ctx, action)
	case *scenario.Hold:
		return s.hold(ctx, action)
	case *scenario.Repeat:
		return s.repeat(ctx, action)
	case *scenario.Parallel:
		return s.runParallel(ctx, action)
	case *scenario.Exec:
		return s.exec(ctx, action)
	case *scenario.Restart:
		return s.restart(ctx, action)
	case *scenario.AddNodes:
		return s.addNodes(ctx, action)
	case *scenario.NodeFault:
		return s.disturbNodes(ctx, action)
	case *scenario.PodFault:
		return s.disturbPods(ctx, action)
	case *scenario.Churn:
		return s.churn(ctx, action)
	}
	return fmt.Errorf("step %s has no action", s.out.Name)
}

// aim makes an earlier apply step's objects this step's. No name means all the run's.
func (s *step) aim(target string) error {
	if target == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	group := s.targets[target]
	if group == nil {
		return outcome.BadInput("step %s: target %q has not been applied, or has been deleted", s.out.Name, target)
	}
	s.group = group
	return nil
}

// objects copies the list of the step's objects, whose names and resources never change.
func (s *step) objects() (objects []*observe.Object) {
	s.observer.Do(func() { objects = slices.Clone(s.group.Objects) })
	return objects
}

// maxSamples bounds what a repeat keeps of its steps' samples.
const maxSamples = 1 << 20

// collect fills in what the step's pods and objects went through.
func (s *step) collect() {
	s.observer.Do(s.snapshot)
	if parent := s.parent; parent != nil {
		s.mu.Lock()
		if parent.overflowed = parent.overflowed || s.overflowed || parent.samples.Len() > maxSamples; parent.overflowed {
			parent.samples = measure.Samples{}
		} else {
			parent.samples.Add(s.samples)
		}
		s.mu.Unlock()
	}
	s.out.Latency = s.samples.Latency()
	s.out.PodsPerSecond = s.samples.Throughput(s.began, s.ended, s.spec.Verb == "wait")
}

// snapshot reads the group, under the observer's lock. Only the first call
// counts: a step that empties its group takes the snapshot itself beforehand.
func (s *step) snapshot() {
	if s.snapshotted {
		return
	}
	s.snapshotted = true
	pods := s.group.Pods
	s.out.Pods = result.Pods{Ready: pods.Ready, Completed: pods.Completed, Pending: pods.Pending, Failed: pods.Failed}
	switch s.spec.Action.(type) {
	case *scenario.Repeat, *scenario.Parallel:
		return
	case *scenario.Hold, *scenario.Exec, *scenario.Restart: // they cause no pods
	default:
		if !s.spec.NoWait {
			s.samples.Add(s.observer.TakeSamples(s.group))
		}
	}
	s.out.States = timeline(s.group.Objects, s.began)
}

// timeline lists, for each kind, the states that objects entered since a time.
func timeline(objects []*observe.Object, since time.Duration) []result.StateSpan {
	type key struct {
		kind  string
		state state.State
	}
	var spans []result.StateSpan
	index := map[key]int{}
	for _, object := range objects {
		for _, entry := range object.History {
			if entry.At < since || object.Passive {
				continue
			}
			at := measure.Seconds(entry.At)
			i, ok := index[key{object.Kind, entry.State}]
			if !ok {
				i, index[key{object.Kind, entry.State}] = len(spans), len(spans)
				spans = append(spans, result.StateSpan{Kind: object.Kind, State: string(entry.State), First: at, Last: at})
			}
			spans[i].Entered++
			spans[i].First, spans[i].Last = min(spans[i].First, at), max(spans[i].Last, at)
		}
	}
	slices.SortStableFunc(spans, func(a, b result.StateSpan) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.First, b.First))
	})
	return spans
}

func failedChecks(checks []result.Check) error {
	var faults []string
	for _, check := range checks {
		if check.Verdict != result.Passed {
			faults = append(faults, fmt.Sprintf("%s: want %s, got %s", check.Name, check.Want, check.Got))
		}
	}
	if len(faults) == 0 {
		return nil
	}
	return &outcome.Failure{Reason: strings.Join(faults, "; ")}
}

func summarise(out *result.Step) string {
	if deleted := out.Latency.PodDeleted; out.Verb == "delete" && deleted != nil {
		return fmt.Sprintf("%s: %s gone (%s)", out.Name, words.Plural(deleted.Count, "pod"), metric.Seconds.Format(out.Seconds))
	}
	text := fmt.Sprintf("%s: %s Ready", out.Name, words.Plural(out.Pods.Ready, "pod"))
	for i, n := range []int{out.Pods.Completed, out.Pods.Pending, out.Pods.Failed} {
		if n > 0 {
			text += fmt.Sprintf(", %s %s", words.Number(n), []string{"Completed", "Pending", "Failed"}[i])
		}
	}
	return text + " (" + metric.Seconds.Format(out.Seconds) + ")"
}
