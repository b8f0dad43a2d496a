package metric

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Sample is one series of a Prometheus metric.
type Sample struct {
	Selector
	Value float64
	// Counter says that the value only grows, from zero at each start.
	Counter bool
}

// Totals follows one process's series over its scrapes and restarts. It is never
// changed, so a step keeps the one that it began with. The zero value has seen nothing.
type Totals struct {
	series map[string]total
	// gaps counts the times at which some growth was lost for good.
	gaps int
}

type total struct {
	// Sample is as last seen, or zero after a restart. grown is a counter's growth in all.
	Sample
	grown float64
	// shown says that the latest scrape had it.
	shown bool
}

func (t Totals) with(change func(*total)) Totals {
	next := Totals{make(map[string]total, len(t.series)), t.gaps}
	for key, series := range t.series {
		change(&series)
		next.series[key] = series
	}
	return next
}

// After returns the totals after a scrape.
func (t Totals) After(scrape []Sample) Totals {
	t = t.with(func(series *total) { series.shown = false })
	for _, sample := range scrape {
		key := sample.String()
		before := t.series[key]
		if !isFinite(before.Value) || sample.Value < before.Value { // it has been reset
			before.Value = 0
		}
		if isFinite(sample.Value) {
			before.grown += sample.Value - before.Value
		}
		t.series[key] = total{sample, before.grown, true}
	}
	return t
}

// Restarted returns the totals of a process whose counters are about to start from zero.
func (t Totals) Restarted() Totals { return t.with(func(series *total) { series.Value = 0 }) }

// WithGap returns the totals of a process that is about to end, and could not be scraped first.
func (t Totals) WithGap() Totals { return Totals{t.series, t.gaps + 1} }

// Since gives each counter's growth and each gauge's last value, in order. A series
// that is not shown any more is left out, unless it grew before it went. Across a gap nothing is known.
func (t Totals) Since(earlier Totals) (samples []Sample) {
	if t.gaps != earlier.gaps {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(t.series)) {
		series := t.series[key]
		if series.Counter && isFinite(series.Value) {
			series.Value = series.grown - earlier.series[key].grown
		}
		if series.shown || series.Counter && series.Value > 0 {
			samples = append(samples, series.Sample)
		}
	}
	return samples
}

func isFinite(value float64) bool { return !math.IsNaN(value) && !math.IsInf(value, 0) }

// sum is nil if no series matches. So it is for NaN, which would pass every
// limit, and for an infinity, which JSON cannot hold.
func sum(samples []Sample, selector Selector) (total *float64) {
	for _, sample := range samples {
		if selector.Matches(sample.Selector) {
			total = cmp.Or(total, new(0.0))
			*total += sample.Value
		}
	}
	if total != nil && !isFinite(*total) {
		return nil
	}
	return total
}

// maxSeries is how many series of one metric a step lists. Some have one for each object.
const maxSeries = 20

// Scraped sums a step's samples by each selector, which has been validated. One
// without labels is followed by its series, unless they are many.
func Scraped(process string, samples []Sample, selectors []string) (scraped []result.Scraped) {
	add := func(name string, value *float64) {
		if value != nil && !slices.ContainsFunc(scraped, func(s result.Scraped) bool { return s.Name == name }) {
			scraped = append(scraped, result.Scraped{Process: process, Name: name, Value: *value})
		}
	}
	for _, text := range selectors {
		selector, _ := ParseSelector(text)
		add(text, sum(samples, selector))
		series := slices.DeleteFunc(slices.Clone(samples), func(s Sample) bool { return s.Name != text })
		if len(series) <= maxSeries {
			for _, sample := range series {
				add(sample.String(), sum(series, sample.Selector))
			}
		}
	}
	return scraped
}
