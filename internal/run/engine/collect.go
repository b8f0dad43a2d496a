package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// TakeSamples moves to the step the samples that are its own so far.
func (s *Step) TakeSamples(w *world.World) {
	traits := s.Spec.Traits
	if s.Spec.NoWait || !traits.Has(scenario.TimesPods) {
		return
	}
	s.samples.Add(w.TakeSamples(s.Group, world.Taker{
		Claim: s.claim, Began: s.began, OnlyWaits: traits.Has(scenario.OnlyWaits),
		// A step that is about everything leaves others' pods to one that names them, unless it would miss them.
		Awaits: s.Group != w.All || s.limitsSamples(),
	}))
}

func (s *Step) limitsSamples() bool {
	return s != nil && (s.Spec.LimitsAny(metric.Sampled) || s.scope.owner.limitsSamples())
}

// Collect records what the step's pods and objects went through. Only the first
// call counts: a step that empties its group calls it beforehand.
func (s *Step) Collect() {
	if s.collected {
		return
	}
	s.collected = true
	s.View(func(w *world.World) {
		if !s.judged {
			s.countPods(s.Group.Pods)
		}
		s.TakeSamples(w)
		s.takeWorkloads(w)
		if len(s.Spec.Limits) > 0 {
			s.stragglers = judge.Stragglers(w, s.Group, s.Spec, s.claim, s.began)
		}
		if !s.Spec.Traits.Has(scenario.Nests) {
			s.Result.States = timeline(s.Group.Objects(), s.began)
		}
	})
}

func (s *Step) countPods(pods world.Counts) {
	s.Result.Pods = result.Pods{Ready: pods.Ready, Completed: pods.Completed, Pending: pods.Pending, Failed: pods.Failed}
}

// maxSamples bounds what a repeat keeps of its steps' samples.
const maxSamples = 1 << 20

// adopt adds what a step inside this one has measured. It is called inside View.
func (s *Step) adopt(inner *Step) {
	if s == nil {
		return
	}
	if inner.last != nil && inner.last.at > s.last.at {
		s.last = inner.last
	}
	s.samples.Add(inner.samples)
	s.adoptWorkloads(inner)
	if s.overflowed || inner.overflowed || s.samples.Len() > maxSamples {
		s.DropSamples()
	}
}

// DropSamples leaves the samples to the steps inside this one, when there is no end to them.
func (s *Step) DropSamples() { s.samples, s.survey.Cohort, s.overflowed = metric.Samples{}, nil, true }

// timeline lists, for each kind, the states that objects entered since a time.
func timeline(objects []*world.Object, since time.Duration) []result.StateSpan {
	type key struct {
		kind  string
		state state.State
	}
	var spans []result.StateSpan
	index := map[key]int{}
	for _, object := range objects {
		for _, entry := range object.History {
			if entry.At < since || object.Passive {
				continue
			}
			at := metric.InSeconds(entry.At)
			i, ok := index[key{object.Kind, entry.State}]
			if !ok {
				i, index[key{object.Kind, entry.State}] = len(spans), len(spans)
				spans = append(spans, result.StateSpan{Kind: object.Kind, State: string(entry.State), First: at, Last: at})
			}
			spans[i].Entered++
			spans[i].First, spans[i].Last = min(spans[i].First, at), max(spans[i].Last, at)
		}
	}
	slices.SortStableFunc(spans, func(a, b result.StateSpan) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.First, b.First))
	})
	return spans
}
