package metric

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Subject names what a sample is of. Node is a pod's.
type Subject struct{ Kind, Namespace, Name, Node string }

// Arrival is one object's way from a request to its goal.
type Arrival struct {
	Subject
	Labels           map[string]string
	Requested, Ready time.Duration
	Late             bool
	// Passive says that there was nothing to wait for but the answer.
	Passive bool
}

// Arrivals lists the samples of objects that count. An object that was timed to two goals counts for
// the later step's. Passive ones count only by themselves, or they would hide the slow ones in a percentile.
func (s Samples) Arrivals() (counted []Arrival) {
	type request struct {
		Subject
		at time.Duration
	}
	anyActive, seen := slices.ContainsFunc(s.Arrived, func(a Arrival) bool { return !a.Passive }), map[request]bool{}
	for _, a := range slices.Backward(s.Arrived) {
		if key := (request{a.Subject, a.Requested}); !seen[key] && (!a.Passive || !anyActive) {
			counted, seen[key] = append(counted, a), true
		}
	}
	return counted
}

func objectReady(arrivals []Arrival) *result.Distribution {
	return distribution(arrivals, func(a Arrival) (time.Duration, bool) { return a.Ready - a.Requested, a.Late })
}

// maxGroups bounds a step's groups of objects, apart from those that a limit names.
const maxGroups = 100

// ByGroup splits the objects' latency by a label. It is nil if none has the label.
func (s Samples) ByGroup(label string, limits []plan.Limit) map[string]result.Latency {
	if label == "" {
		return nil
	}
	groups := map[string][]Arrival{}
	for _, a := range s.Arrivals() {
		value := cmp.Or(a.Labels[label], result.Ungrouped)
		groups[value] = append(groups[value], a)
	}
	if _, someLack := groups[result.Ungrouped]; len(groups) == 0 || len(groups) == 1 && someLack {
		return nil
	}
	named := Named(limits, Groups)
	bySize := func(a, b string) int { return cmp.Or(len(groups[b])-len(groups[a]), cmp.Compare(a, b)) }
	for _, value := range slices.SortedFunc(maps.Keys(groups), bySize)[min(len(groups), maxGroups):] {
		if !slices.Contains(named, value) {
			groups[result.OtherGroups] = append(groups[result.OtherGroups], groups[value]...)
			delete(groups, value)
		}
	}
	latencies := map[string]result.Latency{}
	for value, arrivals := range groups {
		d := objectReady(arrivals)
		d.Histogram, latencies[value] = nil, result.Latency{ObjectReady: d}
	}
	return latencies
}

// objectEntries are not gated, since results from before they existed must stay comparable.
func objectEntries() []Entry {
	var whole, grouped []Entry
	for i, percentile := range []string{"p50", "p90", "p99", "max"} {
		read := func(d *result.Distribution, words ...string) []reading {
			if d == nil || d.Count == 0 {
				return nil
			}
			return []reading{{words: words, value: []float64{d.P50, d.P90, d.P99, d.Max}[i], saw: d.Count}}
		}
		entry := Entry{Name: "objectReady." + percentile, Unit: Seconds, Threshold: usual, Floor: timeFloor, Needs: Objects, Table: ObjectTable, Column: percentile}
		entry.read = func(step *result.Step) []reading { return read(step.Latency.ObjectReady) }
		whole = append(whole, entry)

		entry.Name, entry.Needs = "groups.VALUE."+entry.Name, Objects|Groups
		entry.read = func(step *result.Step) (readings []reading) {
			for _, value := range slices.Sorted(maps.Keys(step.Groups)) {
				readings = append(readings, read(step.Groups[value].ObjectReady, value)...)
			}
			return readings
		}
		grouped = append(grouped, entry)
	}
	return append(whole, grouped...)
}

func writesPerObject(step *result.Step) []reading { return writesPer(step, step.APIObjects) }
