package digest

import "github.com/scalesim/scalesim/internal/verdict/result"

// Phase is a part of a pod's start, in which it waits for one owner.
type Phase struct {
	Name, Owner string
	span        func(*result.Latency) *result.Distribution
}

// Phases add up to the whole start.
var Phases = []Phase{
	{"request to created", "its controller", func(l *result.Latency) *result.Distribution { return l.PodCreated }},
	{"created to bound", "the scheduler", func(l *result.Latency) *result.Distribution { return l.PodBound }},
	{"bound to Ready", "its node", func(l *result.Latency) *result.Distribution { return l.PodStarted }},
}

// Mean is the time that a step's pods spent in the phase. Means add up, unlike percentiles.
func (p Phase) Mean(step *result.Step) (seconds float64, measured bool) {
	if span := p.span(&step.Latency); span != nil {
		return span.Mean, true
	}
	return 0, false
}
