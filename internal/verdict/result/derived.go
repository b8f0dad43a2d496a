package result

import (
	"slices"
)

// AllClients is the client name under which a step's API costs are summed.
const AllClients = "total"

// NamedSpan is a latency span with its name.
type NamedSpan struct {
	Name string
	*Distribution
}

// Spans lists the spans that have samples, in the order of a pod's life.
func (l Latency) Spans() []NamedSpan {
	var spans []NamedSpan
	spanNames := []string{"podCreated", "podBound", "podStarted", "podReady", "podDeleted"}
	for i, d := range []*Distribution{l.PodCreated, l.PodBound, l.PodStarted, l.PodReady, l.PodDeleted} {
		if d != nil && d.Count > 0 {
			spans = append(spans, NamedSpan{spanNames[i], d})
		}
	}
	return spans
}

// APIWithTotal is the step's API costs followed by their sum, if there are any.
func (s *Step) APIWithTotal() []ClientCost {
	if len(s.API) == 0 {
		return nil
	}
	total := ClientCost{Client: AllClients}
	for _, cost := range s.API {
		total.Requests += cost.Requests
		total.Writes += cost.Writes
		total.Conflicts += cost.Conflicts
		total.Errors += cost.Errors
	}
	return append(slices.Clone(s.API), total)
}

// Main is the span that best describes a step: its pods' start or, if none started, their deletion.
func (l Latency) Main() (NamedSpan, bool) {
	if spans := (Latency{PodReady: l.PodReady, PodDeleted: l.PodDeleted}).Spans(); len(spans) > 0 {
		return spans[0], true
	}
	return NamedSpan{}, false
}

// Pods is how many pods were seen to start or, if none, to go.
func (l Latency) Pods() int {
	if span, ok := l.Main(); ok {
		return span.Count
	}
	return 0
}

// PodsTouched is how many pods the step's requests are divided by.
func (s *Step) PodsTouched() int {
	if s.APIPods != nil {
		return *s.APIPods
	}
	return s.Latency.Pods()
}
