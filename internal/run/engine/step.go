package engine

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Action is what a verb does. If it leaves the step's expectations alone, the
// engine waits for them afterwards.
type Action interface {
	Do(ctx context.Context, s *Step) error
}

// Step is one execution of a scenario's step, and all that its verb acts through.
type Step struct {
	Spec plan.Step
	// Name has those of the steps around it in front.
	Name      string
	Cluster   *cluster.Cluster
	Processes *Processes
	Progress  Progress
	// Random is the step's own stream, so its choices are the same whatever runs beside it.
	Random *rand.Rand

	runner *Runner
	id     timeline.ID
	in     *sequence
	began  time.Duration
	// outer is the context without the step's own deadlines, which checking is not subject to.
	outer context.Context
	wake  chan struct{}
	// last is the latest reading that it, or a step inside it, has closed with.
	last *meter.Reading
	// stops end its own watches.
	stops []func()
}

func (r *Runner) newStep(ctx context.Context, in *sequence, spec plan.Step) *Step {
	name := in.prefix + spec.Name
	stream := fnv.New64a()
	_, _ = stream.Write([]byte(name))
	return &Step{
		Spec: spec, Name: name, Cluster: r.cluster, Processes: r.processes, Progress: r.env.Progress, Random: rand.New(rand.NewPCG(uint64(r.plan.Seed), stream.Sum64())),
		runner: r, id: timeline.ID(r.lastID.Add(1)), in: in, began: r.observer.Now(), outer: ctx, wake: make(chan struct{}, 1), last: in.last,
	}
}

// Now reads the timeline's clock.
func (s *Step) Now() time.Duration { return s.runner.observer.Now() }

// Timestamp is the time for a pod's status, which controllers compare with the scenario's clock.
func (s *Step) Timestamp() time.Time { return s.runner.env.Clock.Now() }

// Append tells the timeline what the step does.
func (s *Step) Append(events ...timeline.Event) { s.runner.observer.Append(s.id, events...) }

// AppendObject is Append for an event that has the server's answer, which is not the caller's afterwards.
func (s *Step) AppendObject(resource kube.Resource, answer *unstructured.Unstructured, event func(timeline.Object) timeline.Event) {
	s.runner.observer.AppendObject(s.id, resource, answer, event)
}

// Ask calls f when the judge has had every event so far. It has what f appends before any
// other step can ask, so steps side by side cannot pick on the same old answer.
func (s *Step) Ask(f func(judge.View)) {
	s.runner.ask(func(j *judge.Judge) { f(j.View(s.id)) })
}

// Watch makes the step's objects whichever of a resource match, whoever made them.
func (s *Step) Watch(ctx context.Context, resource kube.Resource, selector string, inNamespace func(string) bool) error {
	s.Append(timeline.Querying{})
	// The watch lasts until the step's last barrier, which its deadline does not cut short.
	watching, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer context.AfterFunc(ctx, stop)()
	s.stops = append(s.stops, stop)
	return s.runner.observer.WatchMatching(watching, resource, selector, s.id, inNamespace)
}

// Report shows the user how far the verb's own work has come.
func (s *Step) Report(progress judge.Progress) {
	s.Progress.Update(judge.Status{Step: s.Name, Progress: progress, Elapsed: s.Now() - s.began})
}

func (s *Step) runSetup(ctx context.Context) error {
	s.Append(timeline.StepStarted{Spec: s.Spec, Setup: true})
	s.Append(timeline.ActionEnded{Error: News(s.act(ctx))})
	_, err := s.end(ctx)
	return err
}

// run returns why the step did not pass.
func (s *Step) run(ctx context.Context, last bool) error {
	r := s.runner
	period := r.meter.Open(s.last)
	if judge.AboutQueues(s.Spec, r.describe()) {
		r.observer.LookForDevices(ctx)
	}
	_, asks := r.conditionOf(s.Spec)
	s.Append(timeline.StepStarted{Sequence: s.in.id, Spec: s.Spec, Last: last, Asks: asks})
	err := s.act(ctx)
	if err == nil {
		err = s.Await(ctx, timeline.AwaitOthers{})
	}
	r.lookForFrozen()
	s.Append(timeline.ActionEnded{Error: News(err)})
	// A verdict that a deadline brought about needs checking all the more.
	if _, late := errors.AsType[*outcome.Deadline](context.Cause(ctx)); late {
		s.outer = context.WithoutCancel(ctx)
	}
	s.closePeriod(ctx, period, s.supply(s.outer))
	if s.supply(s.outer) == nil {
		// The check that runs each second may not have had the time to see one.
		r.checkProcesses(ctx)
	}
	// It adds a node for a moment, which operators see too, so it is left to a step that may end the run.
	mayEnd := last && s.in.id == 0 || len(s.Spec.Limits) > 0
	s.Ask(func(v judge.View) { mayEnd = mayEnd || v.Err() != nil })
	if verify := r.env.VerifyKWOK; verify != nil && mayEnd {
		s.Append(timeline.KWOKVerified{Error: timeline.ErrorOf(verify())})
	}
	out, err := s.end(ctx)
	if err == nil && s.in.id == 0 {
		s.Progress.Phase(summarise(out, s.Spec.Traits))
	}
	return err
}

func (s *Step) act(ctx context.Context) error {
	action, known := s.Spec.Action.(Action)
	if !known {
		return fmt.Errorf("step %s has no action", s.Name)
	}
	if s.Spec.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, s.Spec.Timeout, &outcome.Deadline{When: fmt.Sprintf("when the %s timeout of %s ran out", s.Spec.Timeout, s.Spec.Name)})
		defer cancel()
	}
	err := action.Do(ctx, s)
	if err == nil {
		err = s.Await(ctx, timeline.AwaitExpectations{})
	}
	if outcome.VerdictOf(err) == result.Failed {
		return err
	}
	return cluster.CauseOr(ctx, err)
}

func (s *Step) end(ctx context.Context) (out result.Step, err error) {
	s.Append(timeline.StepEnded{Error: News(context.Cause(ctx))})
	for _, stop := range s.stops {
		stop()
	}
	s.runner.ask(func(j *judge.Judge) { out, err = j.Latest(s.in.id) })
	return out, fromJudge(err)
}

func summarise(out result.Step, traits plan.Traits) string {
	if deleted := out.Latency.PodDeleted; traits.Has(plan.Removes) && deleted != nil {
		return fmt.Sprintf("%s: %s gone (%s)", out.Name, text.Plural(deleted.Count, "pod"), metric.Seconds.Format(out.Seconds))
	}
	if traits.Has(plan.WritesNodes) && out.Pods == (result.Pods{}) {
		return fmt.Sprintf("%s: %s (%s)", out.Name, text.Plural(out.Objects, "node"), metric.Seconds.Format(out.Seconds))
	}
	if traits.Has(plan.Creates|plan.OnlyWaits) && out.Pods == (result.Pods{}) && out.Objects > 0 {
		return fmt.Sprintf("%s: %s, no pods (%s)", out.Name, text.Plural(out.Objects, "object"), metric.Seconds.Format(out.Seconds))
	}
	line := fmt.Sprintf("%s: %s Ready", out.Name, text.Plural(out.Pods.Ready, "pod"))
	for i, n := range []int{out.Pods.Completed, out.Pods.Pending, out.Pods.Failed} {
		if n > 0 {
			line += fmt.Sprintf(", %s %s", text.Number(n), []string{"Completed", "Pending", "Failed"}[i])
		}
	}
	return line + " (" + metric.Seconds.Format(out.Seconds) + ")"
}
