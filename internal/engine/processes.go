package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/undertest"
	"github.com/scalesim/scalesim/internal/words"
)

func (r *Runner) startProcesses(ctx context.Context) error {
	// Counting starts first, to catch a permission that is missing at start-up.
	if _, err := r.meter.readRequests(ctx); err != nil {
		return err
	}
	for _, spec := range r.plan.Processes {
		process, err := undertest.Start(ctx, undertest.Env{
			Client: r.env.Client, Dir: r.env.Dir, Namespace: r.env.Namespace, Embedded: !r.env.Real,
			Apply: func(ctx context.Context, objects []input.Object) error {
				return r.applyObjects(ctx, batch{objects: objects, namespace: r.env.Namespace})
			},
			Warn: func(text string) { r.warn("%s", text) },
		}, spec)
		if err != nil {
			return processError(ctx, err)
		}
		r.meter.add(process.Name(), process.Usage)
		r.subjects = append(r.subjects, process)
		r.env.Progress.Phase("process " + spec.Name + " is running")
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
	if err := r.checkWebhooks(ctx); err != nil {
		return err
	}
	if len(r.plan.Processes)+len(r.plan.Installed) == 0 {
		return nil
	}
	if err := r.guardInstalled(ctx); err != nil {
		return err
	}
	go r.guardPermissions(ctx)
	var err error
	r.baseline, err = r.takeInventory(ctx)
	return err
}

// rediscover makes the garbage collector and quotas see the processes' CRDs now,
// and not at their next look, where the cluster can be told to.
func (r *Runner) rediscover(ctx context.Context) error {
	if r.lastCRD.Load() == 0 || r.env.RestartControllers == nil {
		return nil
	}
	r.meter.sample()
	restarted, err := r.env.RestartControllers(ctx)
	if err == nil {
		r.meter.add(restarted.Name, restarted.Usage)
		r.lastCRD.Store(0)
	}
	return err
}

// processError makes the exit of a process under test a verdict on it.
func processError(ctx context.Context, err error) error {
	if exit, ok := errors.AsType[*proc.ExitError](err); ok && ctx.Err() == nil {
		return exitFailure("process "+exit.Name, exit)
	}
	return err
}

func (r *Runner) processNames() []string {
	var names []string
	for _, process := range r.subjects {
		names = append(names, process.Name())
	}
	return names
}

func (s *step) restart(ctx context.Context, action *scenario.Restart) error {
	i := slices.Index(s.processNames(), action.Process)
	if i < 0 {
		return outcome.BadInput("step %s: there is no process %q", s.out.Name, action.Process)
	}
	if err := s.subjects[i].Restart(ctx); err != nil {
		return processError(ctx, err)
	}
	return s.settleIfExpected(ctx)
}

// checkWebhooks reports, before the load, webhooks that nothing will answer.
// One among a process's manifests is a mistake in the scenario; any other may
// never be called, and says so itself if it is.
func (r *Runner) checkWebhooks(ctx context.Context) error {
	if r.env.Real {
		return nil
	}
	var dangling []string
	if !r.env.Empty || len(r.plan.Processes) > 0 {
		var err error
		if dangling, err = undertest.DanglingWebhooksIn(ctx, r.env.Client); err != nil {
			return err
		}
		if r.env.Empty && len(dangling) > 0 {
			return outcome.BadInput("%s", strings.Join(dangling, "\n"))
		}
	}
	scenario.Walk(r.plan.Steps, func(spec scenario.Step) {
		if action, ok := spec.Action.(*scenario.Apply); ok && action.Count > 0 {
			objects, _ := action.Objects(0) // the step itself reports an error
			dangling = append(dangling, undertest.DanglingWebhooks(objects)...)
		}
	})
	for _, text := range dangling {
		r.warn("%s", text)
	}
	return nil
}

// guardPermissions fails the run when a process is refused a request. Left
// alone, most operators retry in silence until the step times out.
func (r *Runner) guardPermissions(ctx context.Context) {
	for kube.Sleep(ctx, time.Second) == nil {
		if err := r.checkPermissions(ctx); err != nil {
			r.stop(err)
		}
	}
}

func (r *Runner) checkPermissions(ctx context.Context) error {
	counts, _ := r.meter.readRequests(ctx) // an unreachable server is guardCluster's to report
	for _, process := range r.subjects {
		var d diagnosis
		for key, count := range counts {
			if key.Denied && key.User == process.User() {
				d.add(count, "refused", key.Verb+" "+key.Resource, "", 0)
			}
		}
		if r.env.Real {
			for _, denial := range process.Denials() {
				d.add(1, "refused", denial, "", 0)
			}
		}
		if len(d.causes) > 0 {
			return &outcome.Failure{
				Reason: fmt.Sprintf("process %s lacks a permission: its requests are forbidden", process.Name()),
				Causes: d.summary(),
				Hint:   "grant it to " + process.User() + " in the process's manifests",
			}
		}
	}
	return nil
}

// guardInstalled fails the run when a pod of an installed operator restarts or goes.
func (r *Runner) guardInstalled(ctx context.Context) (err error) {
	restarts := map[*observe.Pod]int{}
	r.observer.Do(func() {
		for _, operator := range r.plan.Installed {
			selector, before := labels.SelectorFromSet(operator.Selector), len(restarts)
			r.observer.EachPod(func(pod *observe.Pod) {
				if pod.Namespace == operator.Namespace && selector.Matches(labels.Set(pod.Labels)) && !pod.Ended() && !pod.Deleting {
					restarts[pod] = pod.Restarts
				}
			})
			if len(restarts) == before {
				err = outcome.Failf("no pod of the installed operator runs: none in namespace %s matches %s", operator.Namespace, selector)
			}
		}
	})
	if err != nil || len(restarts) == 0 {
		return err
	}
	context.AfterFunc(ctx, r.observer.Probe(func() {
		for pod, before := range restarts {
			if pod.Restarts > before {
				r.stop(outcome.Failf("the installed operator's pod %s/%s restarted (%s)", pod.Namespace, pod.Name, cmp.Or(pod.Message, words.Plural(pod.Restarts, "restart"))))
			} else if pod.Gone != observe.Never || pod.Deleting || pod.Ended() {
				r.stop(outcome.Failf("the installed operator's pod %s/%s was stopped", pod.Namespace, pod.Name))
			}
		}
	}))
	return nil
}

// guardCluster ends the run when the API server stops answering. Watches retry
// in silence, so a wait would otherwise blame the pods for it.
func (r *Runner) guardCluster(ctx context.Context) {
	for kube.Sleep(ctx, 2*time.Second) == nil {
		if err := r.ping(ctx); err != nil {
			r.stop(err)
		}
	}
}

func (r *Runner) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	err := kube.Retry(ctx, func() error {
		_, err := r.env.Client.Version(ctx)
		return err
	})
	if err != nil {
		return fmt.Errorf("the cluster stopped answering: %w", err)
	}
	return nil
}

// lastLook keeps a step from passing on a fault that its guards had no time to see.
func (r *Runner) lastLook(ctx context.Context) error {
	if len(r.subjects) > 0 {
		if err := r.checkPermissions(ctx); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}
