package engine

import (
	"context"
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Disruption is a fault, and the sign that the cluster has noticed it.
type Disruption struct {
	// Victims names the nodes or pods that were picked. Inject may add to them.
	Victims []string
	// Restores is for the end of an outage.
	Restores bool
	Inject   func(context.Context) error
	// Detect, if set, waits until the cluster shows all of the fault.
	Detect func(context.Context) error
	// PodsHit says, afterwards, how many of the run's pods that was.
	PodsHit func() int
}

// Hit times the replacements of pods from the start of the step. It is called inside View.
func (s *Step) Hit(w *world.World, pods []*world.Pod) {
	for _, pod := range pods {
		s.recoveries.Hit(pod)
		if workload := pod.Workload(); workload != nil && !workload.Dismissed {
			w.Ask(workload, world.Request{At: s.began, By: s.claim})
		}
	}
}

// Disrupt injects a fault and measures its effect until the workloads recover.
func (s *Step) Disrupt(ctx context.Context, d *Disruption) error {
	fault := &result.Fault{}
	s.Result.Fault = fault
	var recovery judge.Aim
	var availability *judge.Availability
	s.View(func(w *world.World) {
		s.began = w.Now
		recovery, availability = judge.Recovery(s.Group, s.Spec.Expect, d.Restores), judge.NewAvailability(w, s.Group)
		s.recoveries = judge.NewRecoveries(w, recovery)
	})
	// Once the limit has passed, waiting longer could not change the verdict.
	within, exceeded := judge.RecoveryBound(s.Spec.Limits)
	tooLate := &outcome.Deadline{When: fmt.Sprintf("when the recovery limit of %s ran out", within)}
	if within > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, within, tooLate)
		defer cancel()
	}

	whole, err := s.disrupt(ctx, d, recovery)
	failure, _ := errors.AsType[*outcome.Failure](err)
	s.View(func(*world.World) {
		fault.Availability = availability.Close()
		fault.Workloads, fault.WorkloadsOmitted = s.recoveries.Close(s.scene(), failure)
	})
	if s.Spec.NoWait {
		fault.Workloads, fault.WorkloadsOmitted = nil, 0
	}
	fault.Victims, fault.Examples, fault.Pods = len(d.Victims), d.Victims[:min(text.Examples, len(d.Victims))], new(d.PodsHit())
	s.Result.Objects = fault.Victims
	if whole && err == nil {
		fault.Recovery = new(metric.InSeconds(s.ended - s.began))
	}
	if *fault.Pods == 0 && err == nil {
		s.Cluster.Warn("step %s hit no pod of the run, so it shows nothing about recovery", s.Spec.Name)
	}
	if *fault.Pods == 0 || s.Spec.NoWait {
		fault.Recovery, fault.Availability = nil, nil
	}
	if err != nil && errors.Is(context.Cause(ctx), tooLate) {
		s.Result.Checks = append(s.Result.Checks, exceeded)
	}
	return asFailure(ctx, err)
}

func (s *Step) disrupt(ctx context.Context, d *Disruption, recovery judge.Aim) (whole bool, err error) {
	if err := d.Inject(ctx); err != nil || s.Spec.NoWait {
		return false, err
	}
	if d.Detect != nil {
		if err := d.Detect(ctx); err != nil {
			return false, err
		}
		s.Result.Fault.Detection = new(metric.InSeconds(s.Elapsed()))
	}
	return s.settle(ctx, recovery)
}
