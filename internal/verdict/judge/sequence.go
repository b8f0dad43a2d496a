package judge

import (
	"errors"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// sequence is steps that run one after another: a scenario's, an iteration's, or one branch.
type sequence struct {
	// owner is the step that they are inside, or nil.
	owner  *step
	prefix string
	branch bool
	// targets holds, by step name, what was applied in the sequence or in those inside
	// it. So a target means this iteration's objects inside a repeat, and all of them after it.
	targets map[string]*world.Group
	// results has each step, followed by those inside it. latest is the last to have ended, and err why it did not pass.
	results []result.Step
	latest  result.Step
	err     error
}

func newSequence(owner *step, prefix string) *sequence {
	return &sequence{owner: owner, prefix: prefix, targets: map[string]*world.Group{}}
}

// outward yields the sequence and those around it.
func (q *sequence) outward(yield func(*sequence) bool) {
	for yield(q) && q.owner != nil {
		q = q.owner.in
	}
}

// target finds the objects of an earlier step, or nil.
func (q *sequence) target(name string) *world.Group {
	for q := range q.outward {
		if group := q.targets[name]; group != nil {
			return group
		}
	}
	return nil
}

// keptIterations is how many of the first iterations a result lists step by
// step. The last is listed too, and all are summed up as cycles.
const keptIterations = 20

func (s *step) startSequence(e timeline.SequenceStarted) {
	q := newSequence(s, s.result.Name+"/"+e.Prefix)
	if q.branch = e.Branch; q.branch {
		s.judge.branches++
	} else {
		s.inner = s.inner[:min(len(s.inner), keptIterations)]
	}
	// The first takes the place of the step's own.
	if s.open++; s.open > 1 {
		s.judge.leaves++
	}
	s.inner, s.judge.sequences[e.Sequence] = append(s.inner, q), q
}

func (s *step) endSequence(id timeline.ID) bool {
	j := s.judge
	q := j.sequences[id]
	if q == nil || q.owner != s {
		return false
	}
	delete(j.sequences, id)
	for _, group := range q.targets {
		j.world.Dissolve(group)
	}
	if q.branch {
		j.branches--
	}
	if s.open--; s.open > 0 {
		j.leaves--
	}
	return true
}

// innerError is why a step inside this one did not pass, unless another's failure stopped it.
func (s *step) innerError() error {
	for _, q := range s.inner {
		if q.err != nil && !errors.Is(q.err, outcome.ErrSiblingEnded) {
			return q.err
		}
	}
	return nil
}

func (j *Judge) skipStep(e timeline.StepSkipped) bool {
	q := j.sequences[e.Sequence]
	if q == nil {
		return false
	}
	skipped := result.Step{Name: q.prefix + e.Name, Verb: e.Verb, Verdict: result.Skipped}
	if e.LeftOut {
		skipped.Reason = "its when is false"
	} else if q.err == nil && q.latest.Name != "" {
		q.err = errJudgedOtherwise
	}
	q.results = append(q.results, skipped)
	return true
}

// outerExpect is what a step around this one expects of the moment at which this one ends.
// A step that expects something itself, or that others will follow, has none.
func (s *step) outerExpect() plan.Expect {
	owner := s.in.owner
	switch {
	case s.spec.Expect.Any() || !s.last || owner == nil || owner.result.Times > 1 || owner.overflowed:
		return plan.Expect{}
	case owner.spec.Expect.Any():
		return owner.spec.Expect
	}
	return owner.outerExpect()
}
