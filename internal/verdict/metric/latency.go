package metric

import (
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Start is one pod's way from the request that caused it to Ready.
type Start struct {
	Subject
	Requested, Created, Bound, Ready time.Duration
	// Late says that one of the times was learnt only after a watch gap.
	Late bool
}

// Deletion is one pod's way from a request to being gone.
type Deletion struct {
	Subject
	Requested, Took time.Duration
	Late            bool
}

// Samples is what a step saw of its pods and objects.
type Samples struct {
	Started []Start
	Deleted []Deletion
	Arrived []Arrival
}

// Len counts the samples.
func (s Samples) Len() int { return len(s.Started) + len(s.Deleted) + len(s.Arrived) }

// Add appends other samples.
func (s *Samples) Add(other Samples) {
	s.Started, s.Deleted = append(s.Started, other.Started...), append(s.Deleted, other.Deleted...)
	s.Arrived = append(s.Arrived, other.Arrived...)
}

// Latency summarises each span.
func (s Samples) Latency() result.Latency {
	return result.Latency{
		PodCreated:  distribution(s.Started, func(p Start) (time.Duration, bool) { return p.Created - p.Requested, p.Late }),
		PodBound:    distribution(s.Started, func(p Start) (time.Duration, bool) { return p.Bound - p.Created, p.Late }),
		PodStarted:  distribution(s.Started, func(p Start) (time.Duration, bool) { return p.Ready - p.Bound, p.Late }),
		PodReady:    distribution(s.Started, func(p Start) (time.Duration, bool) { return p.Ready - p.Requested, p.Late }),
		PodDeleted:  distribution(s.Deleted, func(p Deletion) (time.Duration, bool) { return p.Took, p.Late }),
		ObjectReady: objectReady(s.Arrivals()),
	}
}

// Throughput is the pods started, or else deleted, each second from began to
// ended. Pods that had a head start would inflate that, so they are timed from
// their first request to the last of them: always if the step only waited, and
// otherwise if one was done before it began.
func (s Samples) Throughput(began, ended time.Duration, onlyWaited bool) float64 {
	pods, requested, first, last := 0, ended, ended, time.Duration(0)
	note := func(from, to time.Duration) {
		pods, requested, first, last = pods+1, min(requested, from), min(first, to), max(last, to)
	}
	for _, p := range s.Started {
		note(p.Requested, p.Ready)
	}
	if pods == 0 {
		for _, p := range s.Deleted {
			note(p.Requested, p.Requested+p.Took)
		}
	}
	if onlyWaited || first < began {
		began, ended = requested, last
	}
	if seconds := InSeconds(ended - began); pods > 0 && seconds > 0 {
		return float64(pods) / seconds
	}
	return 0
}

const histogramBins = 30

func distribution[T any](samples []T, span func(T) (time.Duration, bool)) *result.Distribution {
	if len(samples) == 0 {
		return nil
	}
	d := &result.Distribution{Count: len(samples), Histogram: make([]int, histogramBins)}
	values, sum := make([]float64, len(samples)), 0.0
	for i, sample := range samples {
		took, late := span(sample)
		values[i] = InSeconds(took)
		if late {
			d.Late++
		}
	}
	slices.Sort(values)
	// In order, so that the rounding is the same in a replay.
	for _, value := range values {
		sum += value
	}
	// Nearest rank, so that every percentile is a latency some pod really had.
	rank := func(percent int) float64 { return values[(percent*len(values)+99)/100-1] }
	d.Min, d.P50, d.P90, d.P99, d.Max = values[0], rank(50), rank(90), rank(99), rank(100)
	d.Mean = math.Round(sum/float64(len(values))*1e6) / 1e6
	for _, value := range values {
		bin := 0
		if d.Max > d.Min {
			bin = min(histogramBins-1, int((value-d.Min)/(d.Max-d.Min)*histogramBins))
		}
		d.Histogram[bin]++
	}
	return d
}

// InSeconds is a duration as results store it, to the microsecond.
func InSeconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }
