// Package engine executes a plan on a cluster that has a working KWOK, and
// records what happened in a result. It does not know which kind of cluster it has.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/sim/fleet"
	"github.com/scalesim/scalesim/internal/undertest"
	"github.com/scalesim/scalesim/internal/words"
)

// Env is the cluster and the machine that a plan runs on.
type Env struct {
	Client *kube.Client
	// Fleet names the owner of everything the plan makes.
	Fleet fleet.Fleet
	// Slots places the owner's nodes with the cluster's KWOK.
	Slots Slots
	// Overhead is what others' DaemonSets request on each node.
	Overhead corev1.ResourceList
	// NodeGracePeriod is how long a silent node stays Ready, if that is known.
	NodeGracePeriod time.Duration
	// Namespace takes objects that name none; further ones are numbered after it.
	Namespace string

	// Empty says that the cluster held nothing of anybody's before this plan.
	Empty bool
	// Alone says that no controller runs there but Kubernetes' own and the plan's.
	Alone bool
	// Confined keeps the plan's pods on its own nodes.
	Confined bool
	// Real says that real nodes and disks may exist, and real webhooks answer.
	Real bool
	// StockKWOK says that upstream's binary drives the nodes.
	StockKWOK bool
	// Converge removes what an earlier plan of this owner made and this one
	// lacks: nodes, and generated Deployments.
	Converge bool

	// Kubeconfig is for users' commands. Dir holds their logs; OutDir, if set, profiles.
	Kubeconfig, Dir, OutDir string
	// Components lists the local processes whose cost is measured.
	Components func() []*proc.Process
	// RestartControllers, if set, restarts the controller manager and returns its new process.
	RestartControllers func(context.Context) (*proc.Process, error)
	// Start is time zero of the result.
	Start    time.Time
	Recorder observe.Recorder
	Progress Progress
}

// Slots gives each of an owner's nodes its controller and its address.
type Slots interface {
	NodeLabels(index int) map[string]string
	NodeIP(index int) string
}

// Progress is told how a run is going. Calls come from several goroutines.
type Progress interface {
	// Phase reports something that is finished, or is about to take a while.
	Phase(text string)
	Warn(text string)
	// Update reports a step that is under way.
	Update(Status)
}

// Status is how far a step has come.
type Status struct {
	Step string
	// Done and Total count Noun, such as "pods Ready". Total is 0 while unknown.
	Done, Total int
	Noun        string
	Elapsed     time.Duration
}

// Runner runs one plan once.
type Runner struct {
	env    Env
	plan   *scenario.Plan
	result *result.Result

	observer *observe.Observer
	meter    *meter
	subjects []*undertest.Process
	stop     context.CancelCauseFunc
	// parallel counts the branches of parallel steps that are running.
	parallel atomic.Int32
	// lastCRD is when a CRD was last applied that the garbage collector may not know, or 0.
	lastCRD atomic.Int64
	// requests bounds the unpaced requests in flight.
	requests chan struct{}

	mu         sync.Mutex
	targets    map[string]*observe.Group
	namespaces map[string]*namespace
	faults     map[string]nodeFault
	nodesMade  int
	poolSizes  map[string]int
	// unawaited names the step with wait: false that last touched each group.
	unawaited map[*observe.Group]string
	// baseline is what the cluster held before the first step, if leaks are looked for.
	baseline inventory
}

// concurrency keeps the API server busy without queueing much inside it.
const concurrency = 16

// New returns a runner that will fill in res.
func New(env Env, plan *scenario.Plan, res *result.Result) *Runner {
	return &Runner{
		env: env, plan: plan, result: res,
		requests:   make(chan struct{}, concurrency),
		targets:    map[string]*observe.Group{},
		namespaces: map[string]*namespace{},
		poolSizes:  map[string]int{},
		faults:     map[string]nodeFault{},
		unawaited:  map[*observe.Group]string{},
	}
}

// Run creates the nodes, starts the processes and runs the steps. The error is
// a *outcome.Failure, an *InputError, the cause of ctx's end, or the environment's fault.
func (r *Runner) Run(ctx context.Context) (err error) {
	// The watches outlast an interrupt, so that the step it hits can say how far it got.
	watching, stopWatching := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWatching()
	ctx, r.stop = context.WithCancelCause(ctx)
	defer r.stop(nil)
	stopEarly := context.AfterFunc(ctx, stopWatching)
	r.observer, err = observe.New(watching, observe.Options{
		Client: r.env.Client, Rules: r.plan.Rules, Owner: r.env.Fleet.Owner, Start: r.env.Start, Recorder: r.env.Recorder,
		Blind: func(err error) { r.warn("%v", err) },
	})
	if stopEarly(); err != nil {
		return causeOr(ctx, err)
	}
	r.meter = startMeter(r)
	defer r.meter.finish()
	defer r.noteReliability()

	err = r.setUp(ctx)
	r.result.SetupSeconds = measure.Seconds(r.observer.Now())
	if err != nil {
		r.result.Steps = skipped("", r.plan.Steps)
		return causeOr(ctx, err)
	}
	if r.result.Steps, err = r.runSteps(ctx, nil, "", r.plan.Steps); err == nil {
		r.warnOfUnawaited()
	}
	return err
}

func (r *Runner) setUp(ctx context.Context) error {
	if err := r.applyObjects(ctx, batch{objects: r.plan.Stages, namespace: r.env.Namespace}); err != nil {
		return err
	}
	if r.env.Converge {
		if err := r.removeStaleObjects(ctx); err != nil {
			return err
		}
	}
	if err := r.setUpNodes(ctx); err != nil {
		return err
	}
	go r.guardCluster(ctx)
	r.nameLostNodes(ctx)
	return r.startProcesses(ctx)
}

// Close stops the processes under test. They outlive Run because they may have
// finalizers to remove when the run's objects are deleted.
func (r *Runner) Close() error {
	var errs []error
	for _, process := range r.subjects {
		errs = append(errs, process.Stop())
	}
	return errors.Join(errs...)
}

// causeOr prefers the reason that ctx ended to the errors that followed from it.
func causeOr(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

func (r *Runner) warn(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.remember(&r.result.Warnings, text) {
		r.env.Progress.Warn(text)
	}
}

func (r *Runner) unreliable(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if r.remember(&r.result.Unreliable, text) {
		r.env.Progress.Warn("unreliable: " + text)
	}
}

// maxNotes bounds a result's warnings over a soak.
const maxNotes = 100

func (r *Runner) remember(notes *[]string, text string) (isNew bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(*notes) >= maxNotes || slices.Contains(*notes, text) {
		return false
	}
	*notes = append(*notes, text)
	return true
}

// nameLostNodes says at once that nodes are going, since a wait may fail for it much later.
func (r *Runner) nameLostNodes(ctx context.Context) {
	named := 0
	context.AfterFunc(ctx, r.observer.Probe(func() {
		for ; named < min(examples, len(r.observer.Vanished)); named++ {
			go r.env.Progress.Warn("node " + r.observer.Vanished[named] + " was deleted by something else")
		}
	}))
}

func (r *Runner) noteReliability() {
	var gaps int
	var flapped, vanished []string
	r.observer.Do(func() {
		gaps, flapped, vanished = r.observer.Gaps, slices.Clone(r.observer.Flapped), slices.Clone(r.observer.Vanished)
	})
	if gaps > 0 {
		r.unreliable("watches had %s: counts are exact, but samples marked late are upper bounds", words.Plural(gaps, "gap"))
	}
	if len(flapped) > 0 {
		r.unreliable("nodes flapped %s (%s)", words.Plural(len(flapped), "time"), words.Few(flapped))
	}
	if len(vanished) > 0 {
		r.unreliable("%s vanished (%s): something else deletes fake nodes, such as a cloud controller",
			words.Plural(len(vanished), "node"), words.Few(vanished))
	}
}
