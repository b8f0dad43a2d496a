package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/measure"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

func (s *step) wait(ctx context.Context, action *scenario.Wait) error {
	g := &goal{state: action.State, condition: action.Condition, count: action.Count}
	if action.Target != "" {
		if err := s.aim(action.Target); err != nil {
			return err
		}
	} else {
		resource, err := s.env.Client.Resource(ctx, action.Kind)
		if err != nil {
			return blame(ctx, "step "+s.out.Name, err)
		}
		inScope := s.usesNamespace
		if action.Namespace != "" {
			inScope = func(name string) bool { return name == action.Namespace }
		}
		watching, stop := context.WithCancel(context.WithoutCancel(ctx))
		defer stop()
		if s.group, err = s.observer.WatchMatching(watching, resource, action.Selector, inScope); err != nil {
			return err
		}
		defer s.observer.Do(s.snapshot)
	}
	err := s.settle(ctx, g)
	s.out.Objects = len(s.objects())
	return err
}

// hold checks the expectations after every single event, so that a dip of a
// millisecond fails it.
func (s *step) hold(ctx context.Context, action *scenario.Hold) error {
	if err := s.aim(action.Target); err != nil {
		return err
	}
	s.out.Objects = len(s.objects())
	g := &goal{step: s, state: s.spec.Expect.State}
	broken := make(chan struct{})
	var checks []result.Check
	var heldFor time.Duration
	var pods []*observe.Pod
	s.observer.Do(func() {
		if expect := &s.spec.Expect; !hasCounts(*expect) && expect.State == "" {
			now := s.group.Pods
			expect.PodsReady, expect.PodsCompleted, expect.PodsFailed, expect.PodsPending = &now.Ready, &now.Completed, &now.Failed, &now.Pending
		}
	})
	stop := s.observer.Probe(func() {
		if checks != nil || g.talliesMatch() && g.allStay() {
			return
		}
		heldFor, checks = s.observer.Now()-s.began, g.holdChecks()
		s.observer.EachPodIn(s.group, func(pod *observe.Pod, _ *observe.Object) {
			if pod.Down >= s.began || pod.Created >= s.began {
				pods = append(pods, new(*pod))
			}
		})
		close(broken)
	})
	err := s.pass(ctx, action.Duration, broken)
	stop()
	if errors.Is(err, errBroken) || checks != nil {
		s.out.Checks = checks
		failure := outcome.Failf("held for %s of %s: %v", heldFor.Round(time.Millisecond), action.Duration, failedChecks(checks))
		failure.Causes = changedPods(pods, s.began)
		return failure
	}
	s.observer.Do(func() { s.out.Checks = g.holdChecks() })
	return err
}

// allStay says whether every object is, right now, in the state that a hold asks for.
func (g *goal) allStay() bool {
	return g.state == "" || g.group.Gone == 0 && g.group.States[g.state] > 0 && g.group.States[g.state] == g.withStates()
}

func (g *goal) withStates() (n int) {
	for _, count := range g.group.States {
		n += count
	}
	return n
}

// holdChecks is checks with the state read as it is now, not as it has been.
func (g *goal) holdChecks() []result.Check {
	checks := g.checks()
	if i := slices.IndexFunc(checks, func(c result.Check) bool { return c.Name == "state" }); i >= 0 {
		checks[i] = measure.NewCheck(measure.Expectation, "state", fmt.Sprintf("%d %s", g.withStates(), g.state),
			fmt.Sprintf("%d %s, %d deleted", g.group.States[g.state], g.state, g.group.Gone), g.allStay())
	}
	return checks
}

func changedPods(pods []*observe.Pod, since time.Duration) []result.Cause {
	var d diagnosis
	for _, pod := range pods {
		switch {
		case pod.Down < since:
			d.add(1, "created meanwhile", "", pod.Name, 0)
		case pod.Deleting || pod.Gone != observe.Never:
			d.add(1, "deleted", "", pod.Name, 0)
		case pod.Ended():
			d.add(1, string(pod.Phase), "", pod.Name, 0)
		default:
			d.add(1, "stopped being Ready", pod.Message, pod.Name, 0)
		}
	}
	return d.summary()
}

// SecondsHeld is the noun of a hold's progress, which has no rate to speak of.
const SecondsHeld = "seconds held"

var errBroken = errors.New("an expectation stopped holding")

// pass lets time go by, and reports it.
func (s *step) pass(ctx context.Context, d time.Duration, broken <-chan struct{}) error {
	over := time.NewTimer(d)
	defer over.Stop()
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for {
		select {
		case <-broken:
			return errBroken
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-over.C:
			return nil
		case <-ticker.C:
			s.report(int((s.observer.Now() - s.began).Seconds()), int(d.Seconds()), SecondsHeld)
		}
	}
}
