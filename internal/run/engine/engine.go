// Package engine runs a plan's steps on a cluster that has a working KWOK, and
// records what happened in a result. It acts and waits; the judge decides. It
// knows neither the verbs nor which kind of cluster it has.
package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/scalesim/scalesim/internal/run/observe"
	"github.com/scalesim/scalesim/internal/run/observe/apicost"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Runner runs one plan once.
type Runner struct {
	plan    *scenario.Plan
	result  *result.Result
	cluster *Cluster

	// ctx ends with the run, and stop ends it for a reason.
	ctx       context.Context
	stop      context.CancelCauseFunc
	observer  *observe.Observer
	ledger    *ledger
	pulse     pulse
	processes []*undertest.Process
	// branches counts the branches of parallel steps that are running.
	branches atomic.Int32
	// requestsBefore and baseline are what the cluster had counted and held before the run's own work.
	requestsBefore apicost.Counts
	baseline       judge.Inventory

	// mu guards the world and everything that points into it.
	mu        sync.Mutex
	world     *world.World
	latches   map[*latch]struct{}
	operators judge.Operators
	lostNamed int

	notes sync.Mutex
	// distorted says once that the time scale has bent the waits.
	distorted sync.Once
}

// concurrency keeps the API server busy without queueing much inside it.
const concurrency = 16

// New returns a runner that will fill in res.
func New(env Env, plan *scenario.Plan, res *result.Result) *Runner {
	r := &Runner{
		plan: plan, result: res, latches: map[*latch]struct{}{},
		world: world.New(world.Options{Rules: plan.Rules, Owner: env.Fleet.Owner, SharedNodes: plan.Nodes == nil, Recorder: env.Recorder}),
	}
	r.cluster = &Cluster{Env: env, runner: r, requests: make(chan struct{}, concurrency), namespaces: map[string]*namespace{}, poolSizes: map[string]int{}}
	return r
}

// Run creates the nodes, starts the processes and runs the steps. The error is
// of one of outcome's classes, the cause of ctx's end, or the environment's fault.
func (r *Runner) Run(ctx context.Context) (err error) {
	var following sync.WaitGroup
	defer following.Wait()
	// The watches outlast an interrupt, so that the step it hits can say how far it got.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	r.ctx = ctx
	stopEarly := context.AfterFunc(ctx, stopWatching)
	c := r.cluster
	r.observer, err = observe.New(watching, observe.Options{
		Client: c.Client, Owner: c.Fleet.Owner, Start: c.Start, Blind: func(err error) { c.Warn("%v", err) },
	})
	stopEarly()
	if err != nil {
		return causeOr(ctx, err)
	}
	following.Go(func() { r.follow(watching) })
	following.Go(func() { c.followProvisioned(watching) })
	r.ledger = openLedger(r)
	defer r.ledger.finish()
	defer r.view(func(w *world.World) {
		for _, doubt := range judge.Doubts(w) {
			r.unreliable("%s", doubt)
		}
	})

	root := &scope{targets: map[string]*world.Group{}}
	err = r.setUp(ctx, root)
	if err == nil {
		r.ledger.startMeters(ctx)
		root.last, err = r.ledger.read(ctx)
	}
	r.result.SetupSeconds = metric.InSeconds(r.observer.Now())
	if err != nil {
		r.result.Steps = skipped("", r.plan.Steps)
		return causeOr(ctx, err)
	}
	first := root.last
	r.result.Steps, err = r.runSteps(ctx, root, r.plan.Steps)
	r.view(func(w *world.World) {
		r.result.NodeUse = judge.NodeUse(w, judge.Scene{SharedNodes: r.plan.Nodes == nil}, first.at, root.last.at)
	})
	if err == nil {
		r.warnOfUnawaited()
	}
	return err
}

func (r *Runner) setUp(ctx context.Context, root *scope) error {
	c := r.cluster
	if err := r.preflight(ctx); err != nil {
		return err
	}
	if err := c.Apply(ctx, Batch{Objects: r.plan.Stages, Namespace: c.Namespace}); err != nil {
		return err
	}
	if c.First != nil {
		s := r.newStep(ctx, root, scenario.Step{Name: "surplus"})
		if err := c.First.Do(ctx, s); err != nil {
			return err
		}
		s.claim.Over = true
	}
	s := r.newStep(ctx, root, scenario.Step{Name: "nodes"})
	if err := s.AddNodes(ctx, r.plan.Nodes...); err != nil {
		return err
	}
	r.view(func(w *world.World) { r.result.Nodes = len(s.scene().Fleet(w)) })
	if made := s.Result.Objects; made > 0 {
		c.Progress.Phase(fmt.Sprintf("%s Ready (%s)", text.Plural(made, "node"), metric.Seconds.Format(s.Elapsed().Seconds())))
	}
	if err := r.startProcesses(ctx); err != nil {
		return err
	}
	go r.takePulse(ctx)
	return nil
}

// Close stops the processes under test. They outlive Run because they may have
// finalizers to remove when the run's objects are deleted.
func (r *Runner) Close() error {
	var errs []error
	for _, process := range r.processes {
		errs = append(errs, process.Stop())
	}
	return errors.Join(errs...)
}

// follow keeps the world up to date. The observer stamps and queues events by
// itself, so however long this takes, no time is wrong.
func (r *Runner) follow(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.observer.Arrived():
			r.view(func(*world.World) {})
		}
	}
}

// view calls f with the world as it is after every event so far, and holds later ones back.
func (r *Runner) view(f func(*world.World)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	batches, now := r.observer.Take()
	for _, batch := range batches {
		r.world.Apply(batch)
		r.lookAtLatches()
	}
	r.world.Advance(now)
	f(r.world)
	r.lookAtLatches()
	if err := r.operators.Check(); err != nil {
		r.stop(err)
	}
	// A wait may fail for lost nodes much later, so they are named at once.
	for ; r.lostNamed < min(text.Examples, len(r.world.Vanished)); r.lostNamed++ {
		r.cluster.Progress.Warn("node " + r.world.Vanished[r.lostNamed] + " was deleted by something else")
	}
}

// warnOfUnawaited speaks up because a run passes without them.
func (r *Runner) warnOfUnawaited() {
	var behind map[string][]string
	r.view(func(w *world.World) { behind = judge.Behind(w) })
	for _, step := range slices.Sorted(maps.Keys(behind)) {
		r.cluster.Warn("step %s has wait: false, and the run ended before these were ready: %s", step, text.Few(behind[step]))
	}
}

func (r *Runner) unreliable(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); r.remember(&r.result.Unreliable, text) {
		r.cluster.Progress.Warn("unreliable: " + text)
	}
}

// maxNotes bounds a result's warnings over a soak.
const maxNotes = 100

func (r *Runner) remember(notes *[]string, text string) (isNew bool) {
	r.notes.Lock()
	defer r.notes.Unlock()
	if len(*notes) >= maxNotes || slices.Contains(*notes, text) {
		return false
	}
	*notes = append(*notes, text)
	return true
}
