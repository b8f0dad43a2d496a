package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Processes are those under test.
type Processes struct {
	All   []*undertest.Process
	meter *meter.Meter
	// starting has the periods of their first starts, and startups what came of those.
	starting []*meter.Period
	startups []*result.Startup

	mu sync.Mutex
	// denied has each one's refused requests, as of the last look.
	denied map[string]map[string]int
}

// Named finds one, or nil.
func (p *Processes) Named(name string) *undertest.Process {
	if i := slices.IndexFunc(p.All, func(process *undertest.Process) bool { return process.Name() == name }); i >= 0 {
		return p.All[i]
	}
	return nil
}

// Restart stops one and starts it again. It has no start-up to return if it did not get that far.
func (p *Processes) Restart(ctx context.Context, name string, outage undertest.Outage) (startup *result.Startup, err error) {
	process := p.Named(name)
	var starting *meter.Period
	// Only the stop holds up the meter: other steps may end during the downtime.
	outage.Around = func(stop func(context.Context) error) error {
		err := p.meter.Across(ctx, process, stop)
		if err == nil {
			starting = p.meter.Open(p.readCost(ctx))
		}
		return err
	}
	err = process.Interrupt(ctx, outage)
	if starting != nil {
		startup = p.meter.CloseStart(starting, p.readCost(ctx), process)
	}
	if errors.Is(err, undertest.ErrNotReady) { // it was ready on this machine before
		return startup, outcome.Failf("%v", err)
	}
	return startup, processError(ctx, err)
}

// readCost is brief once the run is ending, but is still tried: the cost of a start that failed matters most.
func (p *Processes) readCost(ctx context.Context) *meter.Reading {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
	}
	return p.meter.ReadCost(ctx)
}

// closeStarts ends the first starts with the reading that the first step opens with, if there is one.
func (p *Processes) closeStarts(ctx context.Context, to *meter.Reading) {
	for i, period := range p.starting {
		if to == nil {
			to = p.readCost(ctx)
		}
		p.startups = append(p.startups, p.meter.CloseStart(period, to, p.All[i]))
	}
}

func (p *Processes) results(runStart time.Time) (results []result.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, startup := range p.startups {
		described := p.All[i].Describe(runStart)
		described.Startup, described.Denied = startup, p.denied[described.Name]
		results = append(results, described)
	}
	return results
}

// startInstall starts the processes of one install together.
func (r *Runner) startInstall(ctx context.Context, specs []scenario.Process) error {
	c, p := r.cluster, r.processes
	install, err := undertest.NewInstall(undertest.Env{
		Client: c.Client, Dir: c.Dir, Namespace: c.Namespace, Embedded: !c.Real,
		Apply: func(ctx context.Context, objects []input.Object) error {
			return c.Apply(ctx, cluster.Batch{Objects: objects, Namespace: c.Namespace})
		},
		Warn: func(text string) { c.Warn("%s", text) },
	}, specs)
	if err != nil {
		return err
	}
	for _, process := range install {
		if err := r.meter.Enrol(ctx, process); err != nil {
			return err
		}
		p.All, p.starting = append(p.All, process), append(p.starting, r.meter.Open(p.readCost(ctx)))
		go func() {
			select {
			case err := <-process.Died():
				r.stop(processError(ctx, err))
			case <-ctx.Done():
			}
		}()
	}
	if err := install.Start(ctx); err != nil {
		return processError(ctx, err)
	}
	for _, process := range install {
		r.env.Progress.Phase("process " + process.Name() + " is running (" + metric.Seconds.Format(process.LastStart().Took.Seconds()) + ")")
	}
	return nil
}

func (r *Runner) startProcesses(ctx context.Context) error {
	// Counting starts first, to catch a permission that is missing at start-up.
	if err := r.meter.CountRequests(ctx); err != nil {
		return err
	}
	for _, specs := range undertest.Installs(r.plan.Processes) {
		if err := r.startInstall(ctx, specs); err != nil {
			return err
		}
	}
	if err := r.checkAccounts(); err != nil {
		return err
	}
	if err := r.rediscover(ctx); err != nil {
		return err
	}
	if err := r.checkWebhooks(ctx); err != nil || len(r.plan.Processes)+len(r.plan.Installed) == 0 {
		return err
	}
	r.observer.Append(0, timeline.OperatorsExpected{Installed: r.plan.Installed})
	// Left alone, most operators retry a forbidden request in silence until the step times out.
	go wait.UntilWithContext(ctx, r.checkProcesses, time.Second)
	baseline, err := r.cluster.Inventory(ctx)
	r.observer.Append(0, timeline.Listed{Objects: baseline})
	r.ask(func(j *judge.Judge) { err = cmp.Or(fromJudge(j.Abort()), err) })
	return err
}

// checkAccounts refuses a limit on the requests of a process that shares its account, since they are counted by account.
func (r *Runner) checkAccounts() (err error) {
	plan.Walk(r.plan.Steps, func(step plan.Step) {
		for _, limit := range step.Limits {
			entry, given := metric.Lookup(limit.Metric)
			if entry.Needs&metric.Requests == 0 {
				continue
			}
			limited := r.processes.Named(given[0])
			for _, other := range r.processes.All {
				if limited != nil && other != limited && other.User() == limited.User() {
					err = outcome.BadInput("step %s limits %s, but processes %s and %s share a ServiceAccount, so their requests cannot be told apart: give each its own",
						step.Name, limit.Metric, limited.Name(), other.Name())
				}
			}
		}
	})
	return err
}

// rediscover makes the garbage collector and quotas see the processes' CRDs now,
// and not at their next look, where the cluster can be told to.
func (r *Runner) rediscover(ctx context.Context) error {
	if r.cluster.CollectorDelay() == 0 || r.env.RestartControllers == nil {
		return nil
	}
	r.meter.Sample()
	restarted, err := r.env.RestartControllers(ctx)
	if err != nil {
		return err
	}
	if restarted != nil {
		r.meter.Add(restarted.Name, restarted.Usage)
	}
	r.cluster.CollectorRestarted()
	return nil
}

// processError makes the exit of a process under test a verdict on it.
func processError(ctx context.Context, err error) error {
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && ctx.Err() == nil {
		return ExitFailure("process "+exit.Name, exit)
	}
	return err
}

// checkWebhooks reports, before the load, webhooks that nothing will answer.
// One among a process's manifests is a mistake in the scenario; any other may
// never be called, and says so itself if it is.
func (r *Runner) checkWebhooks(ctx context.Context) error {
	c := r.cluster
	if c.Real || c.Empty && len(r.plan.Processes) == 0 {
		return nil
	}
	dangling, err := undertest.DanglingWebhooksIn(ctx, c.Client)
	if c.Empty && len(dangling) > 0 {
		return outcome.BadInput("%s", strings.Join(dangling, "\n"))
	}
	for _, text := range dangling {
		c.Warn("%s", text)
	}
	return err
}

// checkProcesses ends the run if one has died or is over its memory limit, and tells the judge of requests that one has been refused.
func (r *Runner) checkProcesses(ctx context.Context) {
	for _, process := range r.processes.All {
		if err := process.Fault(); err != nil {
			r.stop(processError(ctx, err))
		}
	}
	for _, denied := range r.meter.Denials(ctx, r.processes.All) {
		r.processes.noteDenied(denied)
		r.observer.Append(0, denied)
	}
}

func (p *Processes) noteDenied(denied timeline.Denied) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.denied == nil {
		p.denied = map[string]map[string]int{}
	}
	p.denied[denied.Process] = denied.Requests
}

// ExitFailure blames the system under test for a user's process that ended.
func ExitFailure(name string, exit *proc.ExitError) *outcome.Failure {
	failure := outcome.Failf("%s %s", name, exit.Status)
	failure.Hint = strings.TrimSpace(proc.QuoteTail("  its output", exit.LogTail))
	return failure
}
