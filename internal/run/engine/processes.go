package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

func (r *Runner) startProcesses(ctx context.Context) error {
	// Counting starts first, to catch a permission that is missing at start-up.
	var err error
	if r.requestsBefore, err = r.ledger.readRequests(ctx); err != nil {
		return err
	}
	c := r.cluster
	for _, spec := range r.plan.Processes {
		process, err := undertest.Start(ctx, undertest.Env{
			Client: c.Client, Dir: c.Dir, Namespace: c.Namespace, Embedded: !c.Real,
			Apply: func(ctx context.Context, objects []input.Object) error {
				return c.Apply(ctx, Batch{Objects: objects, Namespace: c.Namespace})
			},
			Warn: func(text string) { c.Warn("%s", text) },
		}, spec)
		if err != nil {
			return processError(ctx, err)
		}
		r.ledger.add(process.Name(), process.Usage)
		r.processes = append(r.processes, process)
		c.Progress.Phase("process " + spec.Name + " is running")
		go func() {
			select {
			case err := <-process.Died():
				r.stop(processError(ctx, err))
			case <-ctx.Done():
			}
		}()
	}
	if err := r.rediscover(ctx); err != nil {
		return err
	}
	if err := r.checkWebhooks(ctx); err != nil || len(r.plan.Processes)+len(r.plan.Installed) == 0 {
		return err
	}
	r.view(func(w *world.World) { r.operators, err = judge.FindOperators(w, r.plan.Installed) })
	if err != nil {
		return err
	}
	// Left alone, most operators retry a forbidden request in silence until the step times out.
	go wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := r.checkPermissions(ctx); err != nil {
			r.stop(err)
		}
	}, time.Second)
	r.baseline, err = c.Inventory(ctx)
	return err
}

// rediscover makes the garbage collector and quotas see the processes' CRDs now,
// and not at their next look, where the cluster can be told to.
func (r *Runner) rediscover(ctx context.Context) error {
	c := r.cluster
	if c.lastCRD.Load() == 0 || c.RestartControllers == nil {
		return nil
	}
	r.ledger.sample()
	restarted, err := c.RestartControllers(ctx)
	if err != nil {
		return err
	}
	if restarted != nil {
		r.ledger.add(restarted.Name, restarted.Usage)
	}
	c.lastCRD.Store(0)
	return nil
}

// processError makes the exit of a process under test a verdict on it.
func processError(ctx context.Context, err error) error {
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && ctx.Err() == nil {
		return ExitFailure("process "+exit.Name, exit)
	}
	return err
}

// Processes lists the processes under test.
func (s *Step) Processes() []*undertest.Process { return s.runner.processes }

// Restart stops a process under test and starts it again.
func (s *Step) Restart(ctx context.Context, process *undertest.Process, outage undertest.Outage) error {
	// Only the stop holds up the ledger: other steps may end during the downtime.
	outage.Around = func(stop func(context.Context) error) error { return s.runner.ledger.across(ctx, process, stop) }
	err := process.Interrupt(ctx, outage)
	if errors.Is(err, undertest.ErrNotReady) { // it was ready on this machine before
		return outcome.Failf("%v", err)
	}
	return processError(ctx, err)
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

// checkPermissions fails if a process has been refused a request since the run began.
func (r *Runner) checkPermissions(ctx context.Context) error {
	if len(r.processes) == 0 {
		return nil
	}
	counts, _ := r.ledger.readRequests(ctx) // an unreachable server is the pulse's to report
	for _, process := range r.processes {
		denied := map[string]int{}
		for key, count := range counts {
			count -= r.requestsBefore[key]
			if count > 0 && key.Denied && key.User == process.User() {
				denied[key.Verb+" "+key.Resource] += count
			}
		}
		if r.cluster.Real {
			for _, denial := range process.Denials() {
				denied[denial]++
			}
		}
		if len(denied) > 0 {
			return judge.Denials(process.Name(), process.User(), denied)
		}
	}
	return nil
}

// lastWords quotes the processes under test, whose logs often say why pods are missing.
func (r *Runner) lastWords() (quotes []string) {
	for _, process := range r.processes {
		if line := process.LastError(); line != "" {
			quotes = append(quotes, fmt.Sprintf("process %s logs: %s", process.Name(), line))
		}
	}
	return quotes
}
