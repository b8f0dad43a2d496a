// Package engine runs a plan's steps on a cluster that has a working KWOK. It appends what
// happens to the timeline, and gathers the evidence that the judge asks for. It decides
// nothing, and knows neither the verbs nor which kind of cluster it has.
package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/run/observe"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Runner runs one plan once.
type Runner struct {
	env  Env
	plan *scenario.Plan

	// stop ends the run for a reason.
	stop      context.CancelCauseFunc
	observer  *observe.Observer
	cluster   *cluster.Cluster
	meter     *meter.Meter
	processes *Processes
	lastID    atomic.Int64
	// frozen holds the names of the components that are.
	frozen sync.Map
	// conditions maps each expression to its timeline.ID.
	conditions sync.Map
	// pacing holds the timeline.ID of each step that waits for its next arrival.
	pacing sync.Map

	// mu guards the judge, and keeps the timeline in order on its way there.
	mu    sync.Mutex
	judge *judge.Judge
	// waiting holds the steps that are to be woken once they need more than time.
	waiting map[*Step]struct{}
	// told counts the judge's notices that the user has had.
	told int
}

// New returns a runner.
func New(env Env, plan *scenario.Plan) *Runner {
	env.Clock = cmp.Or(env.Clock, clock.New())
	return &Runner{env: env, plan: plan, processes: &Processes{}, judge: judge.New(), waiting: map[*Step]struct{}{}}
}

// Run does the set-up, starts the processes, runs the steps and has the judge fill in res. The
// error is of one of outcome's classes, the cause of ctx's end, or the environment's fault.
func (r *Runner) Run(ctx context.Context, res *result.Result) (err error) {
	// The watches outlast an interrupt, so that the step it hits can say how far it got.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	stopEarly := context.AfterFunc(ctx, stopWatching)
	env := r.env
	r.observer, err = observe.New(watching, observe.Options{
		Client: env.Client, Owner: env.Fleet.Owner, Start: env.Start, Clock: env.Clock, Rules: r.plan.Rules, Recorder: env.Recorder,
	})
	stopEarly()
	if err != nil {
		return cluster.CauseOr(ctx, err)
	}
	r.take(timeline.Entry{Events: []timeline.Event{r.describe()}})
	r.cluster = cluster.New(env.Env, r.plan, r.observer, func(name string) (has bool) {
		r.ask(func(j *judge.Judge) { has = j.HasNode(name) })
		return has
	})
	r.meter = meter.Start(r.meterOptions(), env.Components())
	r.processes.meter = r.meter
	var following sync.WaitGroup
	following.Go(func() { r.follow(watching) })
	following.Go(func() {
		wait.Until(func() { r.observer.Append(0, timeline.Tick{}) }, timeline.TickInterval, watching.Done())
	})
	following.Go(func() { r.cluster.FollowProvisioned(watching) })

	err = r.runPlan(ctx)
	r.observer.Append(0, r.meter.Stop(!env.Empty))
	stopWatching()
	following.Wait()
	r.ask(func(j *judge.Judge) { j.Fill(res) })
	res.Processes = r.processes.results(env.Start)
	return err
}

func (r *Runner) describe() timeline.RunStarted {
	env, p := r.env, r.plan
	run := timeline.RunStarted{Owner: env.Fleet.Owner, Namespace: env.Namespace, TimeScale: p.TimeScale, SkipsIdleTime: p.SkipsIdleTime, Environment: timeline.Environment{
		Alone: env.Alone, Confined: env.Confined, Operators: len(p.Processes)+len(p.Installed) > 0, Profiles: len(p.Cluster.Scheduler) > 0,
		Embedded: !env.Real, Stages: len(p.Stages) > 0,
		Metrics: !env.Real, StockKWOK: env.StockKWOK, Tainted: env.Fleet.Tainted, SharedNodes: p.Nodes == nil, Overhead: env.Overhead, NodeGracePeriod: env.NodeGracePeriod,
	}}
	for _, pool := range p.Nodes {
		for _, level := range pool.Topology {
			run.Topology = append(run.Topology, level.Label)
		}
	}
	return run
}

func (r *Runner) meterOptions() meter.Options {
	options := meter.Options{
		Now: r.observer.Now, Warn: r.cluster.Warn, Clients: []string{meter.Self, "kube-scheduler", "kube-controller-manager"},
		PodTotals: func() (started, removed int) {
			r.ask(func(j *judge.Judge) { started, removed = j.PodTotals() })
			return started, removed
		},
	}
	if !r.env.StockKWOK {
		options.Clients = append(options.Clients, "kwok")
	}
	if !r.env.Real {
		options.Latencies = r.env.Client
	}
	// Counting costs the server nothing unless the plan has a use for it.
	if !r.env.Real && (r.plan.Cluster.APICost || len(r.plan.Processes) > 0) {
		options.Requests = r.env.Client
	}
	return options
}

func (r *Runner) runPlan(ctx context.Context) error {
	root := &sequence{}
	err := r.setUp(ctx, root)
	if err == nil {
		var stop func()
		stop, err = r.startJumping(ctx)
		defer stop()
	}
	if err == nil {
		r.meter.Follow(ctx, r.processes.All)
		root.last, err = r.meter.Read(ctx)
	}
	r.processes.closeStarts(ctx, root.last)
	r.observer.Append(0, timeline.SetupEnded{})
	if err != nil {
		r.skip(root, r.plan.Steps)
		return cluster.CauseOr(ctx, err)
	}
	return r.runSteps(ctx, root, r.plan.Steps)
}

// Preflighter is an action that needs something of the cluster, and can say so
// before any node is created.
type Preflighter interface {
	Preflight(ctx context.Context, c *cluster.Cluster, plan *scenario.Plan) error
}

func (r *Runner) setUp(ctx context.Context, root *sequence) (err error) {
	c := r.cluster
	plan.Walk(slices.Concat(r.env.Setup, r.plan.Steps), func(step plan.Step) {
		if action, ok := step.Action.(Preflighter); ok && err == nil {
			err = action.Preflight(ctx, c, r.plan)
		}
	})
	if err != nil {
		return err
	}
	if err := c.Apply(ctx, cluster.Batch{Objects: r.plan.Stages, Namespace: c.Namespace}); err != nil {
		return err
	}
	for _, spec := range r.env.Setup {
		if err := r.newStep(ctx, root, spec).runSetup(ctx); err != nil {
			return err
		}
	}
	if err := r.startProcesses(ctx); err != nil {
		return err
	}
	r.listenForSilence(ctx)
	return nil
}

// Close stops the processes under test. They outlive Run because they may have
// finalizers to remove when the run's objects are deleted.
func (r *Runner) Close() error {
	var errs []error
	for _, process := range r.processes.All {
		errs = append(errs, process.Stop())
	}
	return errors.Join(errs...)
}

// follow keeps the judge up to date. The observer stamps and queues events by
// itself, so however long this takes, no time is wrong.
func (r *Runner) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.observer.Arrived():
			r.ask(func(*judge.Judge) {})
		}
	}
}

// ask calls f when the judge has had every event so far, and holds later ones back.
func (r *Runner) ask(f func(*judge.Judge)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, entry := range r.observer.Take() {
		r.take(entry)
	}
	for s := range r.waiting {
		if need, _ := r.judge.View(s.id).Need(); need != judge.Time {
			select {
			case s.wake <- struct{}{}:
			default:
			}
		}
	}
	for _, notice := range r.judge.Notices(r.told) {
		r.env.Progress.Warn(notice)
		r.told++
	}
	if err := r.judge.Abort(); err != nil {
		r.stop(judged{err})
	}
	f(r.judge)
}

func (r *Runner) take(entry timeline.Entry) {
	if r.env.Timeline != nil {
		r.env.Timeline.Write(entry)
	}
	if err := r.judge.Apply(entry); err != nil {
		r.stop(err)
	}
}

// judged marks an error that has come from the judge.
type judged struct{ error }

func (e judged) Unwrap() error { return e.error }

func fromJudge(err error) error {
	if err == nil {
		return nil
	}
	return judged{err}
}

// News is an error for the timeline. One that came from the judge is left out, so that a replay has to find it again.
func News(err error) timeline.Error {
	if _, known := errors.AsType[judged](err); known {
		return timeline.Error{}
	}
	return timeline.ErrorOf(err)
}
