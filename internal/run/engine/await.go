package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// reportInterval paces progress reports. No verdict waits for it.
const reportInterval = 250 * time.Millisecond

// Await starts one of the timeline's waits, and returns when the judge has decided it.
func (s *Step) Await(ctx context.Context, wait timeline.Event) error {
	s.Append(wait)
	return s.supply(ctx)
}

// supply gathers what the judge needs until it needs nothing, and returns why the step does not pass.
func (s *Step) supply(ctx context.Context) error {
	for {
		var need judge.Need
		var since time.Duration
		var verdict, err error
		s.Ask(func(v judge.View) {
			need, since = v.Need()
			verdict = v.Err()
		})
		switch need {
		case judge.Nothing:
			return fromJudge(verdict)
		case judge.Time:
			err = s.letTimePass(ctx)
		case judge.Barrier:
			s.sync(since)
		case judge.Causes:
			s.readCauses(ctx)
		case judge.Nudge:
			var pods []judge.Pod
			s.Ask(func(v judge.View) { pods = v.PodsToNudge() })
			s.Append(timeline.Nudged{Pods: s.Cluster.Nudge(ctx, pods)})
		case judge.Autoscalers:
			err = s.readAutoscalers(ctx)
		case judge.Inventory:
			err = s.list(ctx, since)
		}
		if deadline, late := errors.AsType[*outcome.Deadline](err); late {
			s.Append(timeline.TimedOut{When: deadline.When})
		} else if err != nil {
			return err
		}
	}
}

// letTimePass returns when the step needs something else, or ctx ends.
func (s *Step) letTimePass(ctx context.Context) error {
	r := s.runner
	r.ask(func(*judge.Judge) { r.waiting[s] = struct{}{} })
	defer r.ask(func(*judge.Judge) { delete(r.waiting, s) })
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	for {
		var status judge.Status
		s.Ask(func(v judge.View) { status = v.Status() })
		if status.Noun != "" {
			s.Progress.Update(status)
		}
		select {
		case <-s.wake:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
	}
}

// sync is the freshness barrier: afterwards the timeline has all that happened before it.
func (s *Step) sync(notBefore time.Duration) {
	_ = kube.Sleep(s.outer, notBefore-s.Now()) // the barrier fails for the same cause
	since := s.Now()
	err := cluster.CauseOr(s.outer, s.runner.observer.Sync(s.outer))
	s.Append(timeline.Synced{Since: since, Error: News(err), Stopped: err != nil && s.outer.Err() != nil})
}

// readCauses quotes logs too, which often say why pods are missing.
func (s *Step) readCauses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	r := s.runner
	_ = r.observer.ReadRefusals(ctx) // without them a pod is "not created yet", which is never final
	var causes timeline.CausesRead
	// A stage can compile and still fail on the objects that it meets.
	if r.env.KWOKLogs != nil {
		for _, log := range r.env.KWOKLogs() {
			causes.KWOK = cmp.Or(causes.KWOK, kwok.LastError(log, r.env.Start))
		}
	}
	for _, process := range r.processes.All {
		if line := process.LastError(); line != "" {
			causes.Processes = append(causes.Processes, fmt.Sprintf("process %s logs: %s", process.Name(), line))
		}
	}
	s.Append(causes)
}

func (s *Step) list(ctx context.Context, notBefore time.Duration) error {
	if err := kube.Sleep(ctx, notBefore-s.Now()); err != nil {
		return err
	}
	since := s.Now()
	objects, err := s.Cluster.Inventory(ctx)
	if err == nil {
		s.Append(timeline.Listed{Since: since, Objects: objects})
	}
	return cluster.CauseOr(ctx, err)
}

func (s *Step) readAutoscalers(ctx context.Context) error {
	var scaled judge.Scaled
	s.Ask(func(v judge.View) { scaled = v.Scaled() })
	read, err := s.Cluster.ReadAutoscalers(ctx, scaled)
	if err == nil {
		s.Append(read)
	}
	return err
}
