package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

const (
	// tick paces progress reports and the search for a dead end. Success never
	// waits for it: that is checked when each event arrives.
	tick = 250 * time.Millisecond
	// quietPeriod is how long nothing must change before a dead end is looked for.
	quietPeriod = 3 * time.Second
	// defaultPatience is how long a step waits without progress if none of its
	// kinds says otherwise.
	defaultPatience = 5 * time.Minute
	// looksPerPatience keeps the search for progress, which visits every pod, rare.
	looksPerPatience = 20
)

// condition is something that a step waits for. Its functions are called under
// the observer's lock, except explain.
type condition struct {
	reached func() bool
	// hopeless, if set, ends the wait at once.
	hopeless func() bool
	progress func() (done, total int, noun string)
	// explain says what stands in the way.
	explain func(context.Context) diagnosis
	// patience is how long to wait without progress, if the step has no timeout.
	patience time.Duration
}

// await waits for a condition. It fails, with a diagnosis, when no progress is
// possible or the time is up.
func (s *step) await(ctx context.Context, c condition) error {
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	patience := cmp.Or(c.patience, defaultPatience)
	var way headway
	nextLook, explained := s.observer.Now(), s.observer.Now()
	for {
		var reached, hopeless bool
		changed := s.observer.Do(func() {
			reached = c.reached()
			hopeless = !reached && c.hopeless != nil && c.hopeless()
		})
		switch {
		case reached:
			return nil
		case hopeless:
			return s.giveUp(ctx, c, ", and the rest cannot follow")
		}
		select {
		case <-changed:
			continue
		case <-ctx.Done():
			if limit, ok := errors.AsType[*outcome.Deadline](context.Cause(ctx)); ok {
				return s.giveUp(ctx, c, ", "+limit.When)
			}
			return context.Cause(ctx)
		case <-ticker.C:
		}

		var done, total int
		var noun string
		var lastChange time.Duration
		now, stalled := s.observer.Now(), false
		s.observer.Do(func() {
			done, total, noun = c.progress()
			lastChange = s.observer.LastChange
			if s.spec.Timeout == 0 && now >= nextLook {
				way.note(s.headwayCounts(done), now)
				nextLook, stalled = now+patience/looksPerPatience, now-way.at > patience
			}
		})
		s.report(done, total, noun)
		if stalled {
			return s.giveUp(ctx, c, fmt.Sprintf(", with no progress for %s", patience))
		}
		if quiet := now - max(lastChange, s.began); quiet > quietPeriod && now-explained > time.Second {
			explained = now
			if s.isDeadEnd(ctx, c.explain(ctx), quiet) {
				return s.giveUp(ctx, c, ", and no progress is possible")
			}
		}
	}
}

// isDeadEnd also gives a push to pods that KWOK has overlooked.
func (s *step) isDeadEnd(ctx context.Context, d diagnosis, quiet time.Duration) bool {
	if s.nudge(ctx, d.untouched, quiet) {
		return false
	}
	// A step that runs beside this one may yet add nodes or free some room.
	return s.parallel.Load() <= 1 && d.isFinal(quiet)
}

func (s *step) giveUp(ctx context.Context, c condition, why string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	d := c.explain(ctx)
	if d.hint == "" || d.hint == untouchedHint {
		d.hint = cmp.Or(s.kwokError(), d.hint)
	}
	var done, total int
	var noun string
	s.observer.Do(func() { done, total, noun = c.progress() })
	return &outcome.Failure{
		Reason: fmt.Sprintf("%s of %s %s after %s%s", words.Number(done), words.Number(total), noun,
			(s.observer.Now() - s.began).Round(100*time.Millisecond), why),
		Causes: d.summary(),
		Hint:   d.hint,
	}
}

// settle waits for the step's objects to reach their goal, and records its expectations.
func (s *step) settle(ctx context.Context, g *goal) error {
	if s.noteAwaited(); s.spec.NoWait {
		return nil
	}
	g.step, g.state = s, cmp.Or(g.state, s.spec.Expect.State)
	c := condition{hopeless: g.hopeless, progress: g.progress, explain: g.explain}
	var checks []result.Check
	c.reached = func() bool {
		reached := g.reached()
		if reached {
			checks = g.checks() // at this very moment, before anything else changes
		}
		return reached
	}
	s.observer.Do(func() {
		g.outage = s.hasOutage()
		for _, object := range s.group.Objects {
			kind := s.plan.Rules.Kind(object.Resource.GroupVersion().WithKind(object.Kind).GroupKind())
			c.patience = max(c.patience, kind.Timeout)
		}
	})
	err := s.await(ctx, c)
	if err != nil {
		s.observer.Do(func() { checks = g.checks() })
	} else if g.requested {
		s.warnOfIdleDaemonSets()
	}
	s.out.Checks = append(s.out.Checks, checks...)
	return err
}

// noteAwaited keeps track of the objects that a step left on their way.
func (s *step) noteAwaited() {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.spec.NoWait:
		s.unawaited[s.group] = s.out.Name
	case s.group == s.observer.All:
		clear(s.unawaited)
	default:
		delete(s.unawaited, s.group)
	}
}

// warnOfUnawaited speaks up because a run passes without them.
func (r *Runner) warnOfUnawaited() {
	for group, stepName := range r.unawaited {
		var behind []string
		r.observer.Do(func() {
			for _, object := range group.Objects {
				if !object.Gone && !object.Passive && object.State != object.Goal {
					behind = append(behind, describe(object))
				}
			}
		})
		if len(behind) > 0 {
			r.warn("step %s has wait: false, and the run ended before these were ready: %s", stepName, words.Few(behind))
		}
	}
}

// warnOfIdleDaemonSets speaks up because a DaemonSet that fits no node is Running.
func (s *step) warnOfIdleDaemonSets() {
	var idle []string
	s.observer.Do(func() {
		for _, object := range s.group.Objects {
			if object.Kind == "DaemonSet" && object.Pods.Exist == 0 {
				idle = append(idle, object.Name)
			}
		}
	})
	if len(idle) > 0 {
		s.warn("no fake node matches DaemonSet %s, so it has no pods", words.Few(idle))
	}
}

// settleIfExpected is for steps that touch no workload: they wait only if the
// scenario says what for.
func (s *step) settleIfExpected(ctx context.Context) error {
	expect := s.spec.Expect
	if !hasCounts(expect) && expect.State == "" && len(expect.Placement) == 0 {
		return nil
	}
	return s.settle(ctx, &goal{countsOnly: hasCounts(expect) && expect.State == ""})
}

func hasCounts(expect scenario.Expect) bool {
	return cmp.Or(expect.PodsReady, expect.PodsCompleted, expect.PodsPending, expect.PodsFailed) != nil || len(expect.States) > 0
}

// fleetNodes lists, under the observer's lock, the nodes that the plan's pods may use.
func (r *Runner) fleetNodes() []*observe.Node {
	var nodes []*observe.Node
	for _, node := range r.observer.Nodes {
		if node.Mine || len(r.plan.Nodes) == 0 {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

func (r *Runner) hasOutage() bool {
	for _, node := range r.observer.Nodes {
		if node.Mine && node.Faulted {
			return true
		}
	}
	return false
}
