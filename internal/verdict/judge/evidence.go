package judge

import (
	"cmp"
	"fmt"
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
	// gaps counts those that the watches had had when the step began.
	gaps int
}

// weighEvidence judges the limits, and lets no verdict stand that rests on what is known to be wrong.
func (s *step) weighEvidence() {
	j, name := s.judge, s.result.Name
	held := s.spec.Traits.Has(plan.Throughout)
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
		s.doubts = append(s.doubts, check.Slowed("a watch had a gap, after which changes were seen late"))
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
		doubts := append(s.doubts, check.Scaled(s.result.Workloads))
		s.checks = append(s.checks, check.Limits(&s.result, s.spec.Limits, doubts, s.unfinished()...)...)
		if s.err = check.Outcome(s.checks); outcome.VerdictOf(s.err) == result.Error {
			s.err = fmt.Errorf("%s: %w", name, s.err)
		}
	}
	if s.discredited != nil && (s.err == nil || s.failure() != nil) {
		s.err, s.checks = s.discredited, check.NotShown(s.checks, "the environment failed")
	}
}
