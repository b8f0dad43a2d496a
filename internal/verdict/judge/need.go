package judge

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Need is the evidence that a step lacks, which names the event that supplies it.
type Need int

// The needs.
const (
	// Nothing is for a step that waits for nothing, or no longer.
	Nothing Need = iota
	// Time has to pass, unless it runs out: timeline.TimedOut.
	Time
	// Barrier is timeline.Synced.
	Barrier
	// Causes is timeline.CausesRead.
	Causes
	// Nudge is timeline.Nudged.
	Nudge
	// Inventory is timeline.Listed.
	Inventory
	// Autoscalers is timeline.AutoscalersRead.
	Autoscalers
)

// pending is how far a step has come with what it waits for.
type pending struct {
	// need is for evidence from since or later. then goes on with it.
	need  Need
	since time.Duration
	then  func()
	// These are the latest of each kind of evidence.
	causes     timeline.CausesRead
	listed     timeline.Listed
	nudgedPods int
	// autoscalers is nil unless the step looks at them.
	autoscalers *check.Autoscalers

	wait *waiting
	// accounting says that its own work is done, and its timeout no longer runs.
	accounting bool
	// toNudge lists pods that KWOK has overlooked. nudges counts the pushes that it has had, the last of them at nudged.
	toNudge []*world.Pod
	nudges  int
	nudged  time.Duration
}

// waiting is a wait that is under way.
type waiting struct {
	check.Wait
	// group, if set, holds its objects in place of the step's.
	group *world.Group
	// reached, if set, is called at the first moment that it is reached, and has the say on how it goes on.
	reached func()
	// closed, if set, is called however it ends.
	closed func()
	// blame, if set, has the last word on its failure.
	blame func(*outcome.Failure) error
	// late, if set, is its failure should time run out while nothing is watched.
	late error
	// timed waits end by the clock alone, so they can neither stall nor meet a dead end.
	// One that polls is for autoscalers, whose metrics cannot be watched.
	timed, polls bool

	watched  bool
	ticks    int
	stall    check.Stall
	progress check.Progress
}

const (
	// Success is looked for after every event. Progress and dead ends visit every pod, and so wait for some ticks.
	ticksPerLook   = 2
	ticksPerSearch = 10
	// quietPeriod is how long nothing must change before a dead end is looked for.
	quietPeriod = 3 * time.Second
	// nudgeAfter is how long a bound pod may sit untouched in a quiet cluster.
	nudgeAfter = 5 * time.Second
	maxNudges  = 3
)

func (s *step) require(need Need, since time.Duration, then func()) {
	s.need, s.since, s.then = need, since, then
}

// supply goes on if the evidence is what the step needs.
func (s *step) supply(evidence Need) {
	if then := s.then; s.need == evidence {
		s.require(Nothing, 0, nil)
		then()
	}
}

// applyEvidence reports whether an event is evidence for a step.
func (s *step) applyEvidence(event timeline.Event) bool {
	switch e := event.(type) {
	case timeline.Synced:
		s.sync(e)
	case timeline.CausesRead:
		s.causes = e
		s.supply(Causes)
	case timeline.Nudged:
		s.nudgedPods = e.Pods
		s.supply(Nudge)
	case timeline.Listed:
		s.listed = e
		s.supply(Inventory)
	case timeline.AutoscalersRead:
		if s.need == Autoscalers {
			s.autoscalers.Read = &e
			s.supply(Autoscalers)
		}
	case timeline.TimedOut:
		if s.wait != nil && s.wait.watched {
			if s.world.Quiet() < min(quietPeriod, (s.world.Now-s.began)/4) && s.group.Pods.Blocked == 0 {
				s.cutShort = s.wait.Progress()
			}
			s.giveUp(e.When)
		} else if s.need == Inventory {
			s.fail(cmp.Or(s.wait.late, asFailure(&outcome.Deadline{When: e.When})))
		}
	default:
		return false
	}
	return true
}

func (s *step) sync(e timeline.Synced) {
	j, err := s.judge, e.Cause()
	switch {
	case err == nil && !e.Stopped:
		j.synced = max(j.synced, e.Since)
		return
	case s.need != Barrier:
		return
	case e.Stopped:
		s.fail(asFailure(cmp.Or(j.abort, err, errJudgedOtherwise)))
	default:
		// Even a failure says nothing, if the view that it was found in may be old.
		s.err = j.silences.explain(s.began, s.world.Now, err)
		s.endWait()
	}
	if s.acted {
		s.measure()
	}
}

func (s *step) await(w *waiting) {
	s.endWait()
	s.wait = w
	s.watch()
	if s.err != nil {
		s.endWait()
	}
}

// watch has the wait looked at after every entry from now on.
func (s *step) watch() {
	w := s.wait
	w.watched, w.ticks, s.need = true, 0, Time
	w.stall = check.Stall{World: s.world, Group: cmp.Or(w.group, s.group), Expect: s.spec.Expect, Began: s.began, Patience: cmp.Or(w.Patience(), check.DefaultPatience)}
}

func (s *step) endWait() {
	w := s.wait
	s.wait = nil
	s.require(Nothing, 0, nil)
	if w != nil && w.closed != nil {
		w.closed()
	}
}

// proceed takes the step as far as the timeline allows.
func (s *step) proceed() {
	for {
		switch w := s.wait; {
		case s.need == Barrier && s.judge.synced >= s.since:
			s.supply(Barrier)
		case w == nil || !w.watched:
			return
		case w.Reached():
			w.watched = false
			if w.reached == nil {
				s.endWait()
			} else {
				w.reached()
			}
		case w.Hopeless():
			s.giveUp("and the rest cannot follow")
		default:
			return
		}
	}
}

func (s *step) tick() {
	w, now := s.wait, s.world.Now
	if w == nil || !w.watched || s.need != Time {
		return
	}
	if w.ticks++; w.ticks%ticksPerLook != 0 {
		return
	}
	w.progress = w.Progress()
	searches := w.ticks%ticksPerSearch == 0
	var misplaced []result.Check
	if searches {
		misplaced = s.placement().Broken(s.spec.Expect.Placement)
	}
	switch quiet := min(s.world.Quiet(), now-s.began); {
	case len(misplaced) > 0:
		s.placed = misplaced
		s.fail(outcome.Failf("%s", check.Faults(misplaced)))
	case w.timed:
	case (s.spec.Timeout == 0 || s.accounting) && w.stall.Stalled(now-s.world.Skipped, w.progress):
		s.giveUp(fmt.Sprintf("with no progress for %s", w.stall.Patience))
	case searches && w.polls:
		s.pollAutoscalers()
	case searches && quiet > quietPeriod:
		s.require(Causes, now, func() { s.lookForDeadEnd(quiet) })
	}
}

// lookForDeadEnd first gives a push to pods that KWOK has overlooked: stock KWOK
// has no resync, and does not retry a patch that failed with a 500.
func (s *step) lookForDeadEnd(quiet time.Duration) {
	d, now := s.wait.Explain(s.environment()), s.world.Now
	decide := func() {
		if s.need = Time; !d.Final(quiet, s.environment()) {
			return
		}
		// The quiet may be only that of a watch that is behind.
		s.require(Barrier, s.world.Now, func() {
			if s.need = Time; s.world.Quiet() >= quiet && !s.wait.Reached() {
				s.giveUp("and no progress is possible")
			}
		})
	}
	if len(d.Untouched) == 0 || s.nudges >= maxNudges || quiet < nudgeAfter || now-s.nudged < nudgeAfter {
		decide()
		return
	}
	s.toNudge, s.nudged = d.Untouched, now
	s.require(Nudge, now, func() {
		if s.nudgedPods == 0 {
			decide()
			return
		}
		s.nudges, s.need = s.nudges+1, Time
		s.judge.unreliable("step %s nudged %s that KWOK had left untouched", s.spec.Name, text.Plural(s.nudgedPods, "bound pod"))
	})
}

// giveUp fails the wait, once the causes are known.
func (s *step) giveUp(why string) {
	w := s.wait
	p := w.Progress()
	w.watched, s.ended = false, s.world.Now
	s.require(Causes, s.ended, func() {
		d := w.Explain(s.environment())
		s.awaitedKWOK = s.environment().Nudged && len(d.Untouched) > 0
		if d.BlamesKWOK && s.causes.KWOK != "" {
			d.Hint = "KWOK's last error: " + s.causes.KWOK
		}
		d.Hint = strings.TrimSpace(strings.Join(append([]string{d.Hint}, s.causes.Processes...), "\n  "))
		failure := d.Failure(fmt.Sprintf("%s after %s, %s", p, (s.ended - s.began).Round(100*time.Millisecond), why))
		if w.blame != nil {
			s.fail(w.blame(failure))
		} else {
			s.fail(failure)
		}
	})
}
