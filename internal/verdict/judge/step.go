package judge

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// step is one execution of a scenario's step.
type step struct {
	judge *Judge
	world *world.World
	id    timeline.ID
	spec  plan.Step
	// last says that no step follows it in its sequence.
	setup, last bool
	// in is its own sequence, and inner those inside it, of which some may be open.
	in    *sequence
	inner []*sequence
	open  int

	// result is what it records, but for its verdict and checks.
	result result.Step
	// checks are those made so far. placed has the checks of placement, which may need another look first.
	checks, placed []result.Check
	// err is why it does not pass, as far as is known.
	err error
	evidence

	// group holds the objects that it is about: by default, all the run's.
	group     *world.Group
	requester *world.Requester
	// ended, if set, is when the work ended and only checking began.
	began, ended time.Duration
	// before is its group's pods when it got the group, and retired those of the objects that the run had deleted when it began.
	before, retired world.Counts
	// judged says that its expectations have been dealt with, and acted that its verb has finished.
	judged, acted bool
	// atActionEnd is what closes with the verb.
	atActionEnd []func()

	requests
	subjects
	nodes []*world.Node
	fault *fault
	pending
	measures
}

// errJudgedOtherwise can only come of a timeline that another judge has steered.
var errJudgedOtherwise = errors.New("the recorded run did not go on long enough to decide this: the scalesim that made it judged otherwise")

func (j *Judge) startStep(id timeline.ID, e timeline.StepStarted) bool {
	in, spec, w := j.sequences[e.Sequence], e.Spec, j.world
	unknown := func(limit plan.Limit) bool {
		entry, _ := metric.Lookup(limit.Metric)
		return entry == nil
	}
	if in == nil || slices.ContainsFunc(spec.Limits, unknown) {
		return false
	}
	name := in.prefix + spec.Name
	s := &step{
		judge: j, world: w, id: id, spec: spec, setup: e.Setup, last: e.Last, in: in, result: result.Step{Name: name, Verb: spec.Verb, NoWait: spec.NoWait},
		group: w.All, began: w.Now, evidence: evidence{gaps: j.gaps, flaps: len(w.Flapped)}, retired: w.Retired, subjects: subjects{asks: cmp.Or(e.Asks, id)},
		requester: &world.Requester{Step: name, NoWait: spec.NoWait, Fault: spec.Traits.Has(plan.Fault)},
	}
	s.startMeasuring()
	j.running = append(j.running, s)
	return true
}

// apply reports whether an event is one that a step can have.
func (s *step) apply(event timeline.Event) bool {
	switch e := event.(type) {
	case timeline.SequenceStarted:
		if s.judge.sequences[e.Sequence] != nil {
			return false
		}
		s.startSequence(e)
	case timeline.SequenceEnded:
		return s.endSequence(e.Sequence)
	case timeline.ClockStarted:
		s.began = s.world.Now
	case timeline.ActionEnded:
		s.endAction(e.Cause())
	case timeline.Metered:
		s.noteCost(e)
		s.confirmGangs()
	case timeline.Restarted:
		s.result.Startup = &e.Startup
	case timeline.KWOKVerified:
		s.discredited = cmp.Or(e.Cause(), s.discredited)
	case timeline.StepEnded:
		s.end(e.Cause())
	default:
		return s.applyRequest(event) || s.applyFault(event) || s.applyWait(event) || s.applyEvidence(event)
	}
	return true
}

// fail ends whatever the step waits for. The first error stands.
func (s *step) fail(err error) {
	s.err = cmp.Or(s.err, err)
	s.endWait()
}

// asFailure makes a deadline that has passed the failure of whatever it cut short.
func asFailure(err error) error {
	_, failed := errors.AsType[*outcome.Failure](err)
	if deadline, late := errors.AsType[*outcome.Deadline](err); late && !failed {
		return outcome.Failf("%v", deadline)
	}
	return err
}

// failure is the step's own, if it has one, and not that of a step inside it.
func (s *step) failure() *outcome.Failure {
	if failure, failed := errors.AsType[*outcome.Failure](s.err); failed && failure.Step == "" {
		return failure
	}
	return nil
}

func (s *step) endAction(err error) {
	err = cmp.Or(s.innerError(), s.judge.abort, err)
	if s.need != Nothing {
		err = cmp.Or(err, errJudgedOtherwise)
	}
	s.fail(asFailure(err))
	s.acted, s.ended = true, cmp.Or(s.ended, s.world.Now)
	for _, finish := range s.atActionEnd {
		finish()
	}
	// Neither a pass nor a failure stands on an old view.
	if !s.setup && (s.err == nil || s.failure() != nil) {
		s.require(Barrier, s.ended, s.measure)
	} else {
		s.measure()
	}
}

func (s *step) end(stopping error) {
	j := s.judge
	if s.need != Nothing || !s.acted {
		s.fail(errJudgedOtherwise)
	}
	s.requester.Over, s.world.Commands = true, s.world.Commands-s.commands
	j.running = slices.DeleteFunc(j.running, func(other *step) bool { return other == s })
	if s.queried {
		s.world.Dissolve(s.group)
	}
	if s.gathered {
		s.world.Dissolve(s.apart)
	}
	s.err = cmp.Or(s.err, j.abort, stopping)
	if s.setup {
		s.in.err = s.err
		return
	}
	s.in.owner.adopt(s)
	s.checks = append(s.checks, s.placed...)
	s.weighEvidence()
	s.conclude()
	j.keepUnawaitedAllocation()
	if j.branches == 0 {
		s.world.Prune()
	} else {
		s.world.PruneWhileRunning()
	}
}

// conclude is the one place where a step gets its verdict and checks. It names the step in the error.
func (s *step) conclude() {
	out, q := s.result, s.in
	out.Verdict, out.Checks, q.err = outcome.VerdictOf(s.err), s.checks, s.err
	switch failure, failed := errors.AsType[*outcome.Failure](s.err); {
	case failed && failure.Step == "":
		named := *failure // one cause can end several steps at once
		named.Step, q.err = out.Name, &named
		out.Reason, out.Short, out.Causes, out.Hint = failure.Reason, failure.Short, failure.Causes, failure.Hint
	case failed:
		out.Reason = "step " + failure.Step + " failed"
	case s.err != nil:
		out.Reason = s.err.Error()
	}
	q.latest, q.results = out, append(q.results, out)
	for _, inner := range s.inner {
		q.results = append(q.results, inner.results...)
	}
}

func (s *step) environment() check.Environment {
	env := s.judge.environment()
	env.Nudged = s.nudges >= maxNudges
	return env
}
