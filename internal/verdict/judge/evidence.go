package judge

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// evidence is what is known against the evidence for one step.
type evidence struct {
	// discredited is why none of it is any good, and doubts may each bear on some limits.
	discredited error
	doubts      []check.Doubt
	// gaps and flaps count those that the watches and the nodes had had when the step began.
	gaps, flaps int
	// behindRate says that it made its requests more slowly than it was asked to.
	behindRate bool
	// restsOnQuiet says that it passes because nothing was seen to happen.
	restsOnQuiet bool
	// cutShort is how far it had come, if time ran out while things were still moving and no pod was stuck.
	cutShort check.Progress
	// awaitedKWOK says that it gave up on pods that KWOK had yet to touch.
	awaitedKWOK bool
}

// weighEvidence judges the limits, and lets no verdict stand that rests on what is known to be wrong.
func (s *step) weighEvidence() {
	j, name := s.judge, s.result.Name
	held := s.spec.Traits.Has(plan.Throughout) || s.restsOnQuiet
	if length, who := j.silences.longest(s.began, s.measuredAt); check.Disturbs(length, s.ended-s.began) {
		hung := fmt.Sprintf("%s did not answer for %s during step %s", who, length.Round(time.Second), name)
		switch failure := s.failure(); {
		case failure != nil:
			s.discredited = cmp.Or(s.discredited, fmt.Errorf("%s, so this says nothing of the workloads: %s", hung, failure.Error()))
		case held:
			s.discredited = cmp.Or(s.discredited, fmt.Errorf("%s, so nothing shows that its expectations held", hung))
		case s.err == nil:
			s.doubts = append(s.doubts, check.Slowed(hung))
			j.unreliable("%s", hung)
		}
	}
	if j.gaps > s.gaps && held && s.err == nil {
		s.discredited = cmp.Or(s.discredited, fmt.Errorf("a watch had a gap during step %s, so nothing shows that its expectations held", name))
	} else if j.gaps > s.gaps {
		s.doubts = append(s.doubts, check.Slowed("a watch had a gap, after which changes were seen late"), check.Missed("a watch had a gap, in which a dip may have been missed"))
	}
	// Only the user's own programs and stages have a reason to touch nodes outside a fault.
	if lost := check.LostNodes(j.world.Flapped[s.flaps:], j.world.Vanished); len(lost) > 0 && !j.ranCommand && !j.run.Operators && !j.run.Stages {
		why := strings.Join(lost, "; ")
		if failure := s.failure(); failure != nil {
			s.discredited = cmp.Or(s.discredited, fmt.Errorf("%s, so this says nothing of the workloads: %s", why, failure.Error()))
		}
		s.doubts = append(s.doubts, check.Harmed(why))
	}
	// Pods that an operator makes with no template are not kept to the run's nodes, as all others are.
	if j.run.Embedded && j.run.Confined && !j.run.SharedNodes && s.err == nil {
		s.discredited = cmp.Or(s.discredited, check.OnOthersNodes(j.world, s.group))
	}
	if s.nudges > 0 {
		s.doubts = append(s.doubts, check.Slowed("KWOK overlooked some pods until they were nudged"))
	}
	if a := s.autoscalers; a != nil && a.Load != nil && a.Read != nil && a.Read.Count == 0 && !s.spec.Traits.Has(plan.OnlyWaits) {
		const none = "no HorizontalPodAutoscaler has a scaleTargetRef among the step's objects and a metric that the load sets"
		j.warn("step %s waits for no autoscaler: %s", name, none)
		if !j.run.Operators && j.run.Alone {
			s.doubts = append(s.doubts, check.Untested(none))
		}
	}
	if s.err == nil {
		doubts := slices.Concat(s.doubts, j.unawaitedLags, []check.Doubt{check.Scaled(s.result.Workloads, s.queues.AtLeast()...)})
		s.checks = append(s.checks, check.Limits(&s.result, s.spec.Limits, doubts, s.unfinished()...)...)
		if s.err = check.Outcome(s.checks); outcome.VerdictOf(s.err) == result.Error {
			s.err = fmt.Errorf("%s: %w", name, s.err)
		}
	}
	s.weighCopy()
	if s.discredited != nil && (s.err == nil || s.failure() != nil) {
		s.err, s.checks = s.discredited, check.NotShown(s.checks, "the environment failed")
	}
}

// crowded is for a step during which other programs took a share of the machine, in percent.
func (s *step) crowded(why string, others float64) {
	s.doubts = append(s.doubts, check.Crowded(why, others))
	switch failure := s.failure(); {
	case failure == nil:
	case s.cutShort.Finishes(others):
		s.discredited = cmp.Or(s.discredited, fmt.Errorf("%s, without which time might not have run out: %s", why, failure.Error()))
	case s.awaitedKWOK && !s.judge.run.Stages && !s.judge.ranCommand:
		s.discredited = cmp.Or(s.discredited, fmt.Errorf("%s, and KWOK fell behind: %s", why, failure.Error()))
	}
}

// lagged puts a doubt on every step that can measure this one's workloads.
func (s *step) lagged(doubt check.Doubt) {
	if s.spec.NoWait {
		s.judge.unawaitedLags = append(s.judge.unawaitedLags, doubt)
	}
	for ; s != nil; s = s.in.owner {
		s.doubts = append(s.doubts, doubt)
	}
}
