package metric

import (
	"cmp"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// slowestKept is how many pods a step names, and how many objects.
const slowestKept = 5

// Slowest lists the pods that took longest to start or, if none did, to go, and then the objects.
func (s Samples) Slowest() []result.Slow {
	pods := slowest(s.Started, "podReady", func(p Start) (Subject, time.Duration) { return p.Subject, p.Ready - p.Requested }, func(p Start, slow *result.Slow) {
		slow.Created, slow.Bound, slow.Started = new(InSeconds(p.Created-p.Requested)), new(InSeconds(p.Bound-p.Created)), new(InSeconds(p.Ready-p.Bound))
	})
	if pods == nil {
		pods = slowest(s.Deleted, "podDeleted", func(p Deletion) (Subject, time.Duration) { return p.Subject, p.Took }, nil)
	}
	// A plain pod is listed already, and a passive object took no time of its own.
	objects := slices.DeleteFunc(s.Arrivals(), func(a Arrival) bool { return a.Passive || a.Kind == "Pod" && pods != nil })
	return append(pods, slowest(objects, "objectReady", func(a Arrival) (Subject, time.Duration) { return a.Subject, a.Ready - a.Requested }, nil)...)
}

func slowest[T any](samples []T, span string, read func(T) (Subject, time.Duration), detail func(T, *result.Slow)) (listed []result.Slow) {
	// Names break ties, so that a replay lists the same.
	slowerFirst := func(a, b T) int {
		x, xTook := read(a)
		y, yTook := read(b)
		if xTook != yTook {
			return cmp.Compare(yTook, xTook)
		}
		return cmp.Or(cmp.Compare(x.Name, y.Name), cmp.Compare(x.Namespace, y.Namespace), cmp.Compare(x.Kind, y.Kind))
	}
	var kept []T
	for _, sample := range samples {
		if i, _ := slices.BinarySearchFunc(kept, sample, slowerFirst); i < slowestKept {
			kept = slices.Insert(kept[:min(len(kept), slowestKept-1)], i, sample)
		}
	}
	for _, sample := range kept {
		of, took := read(sample)
		slow := result.Slow{Span: span, Kind: of.Kind, Namespace: of.Namespace, Name: of.Name, Node: of.Node, Seconds: InSeconds(took)}
		if detail != nil {
			detail(sample, &slow)
		}
		listed = append(listed, slow)
	}
	return listed
}
