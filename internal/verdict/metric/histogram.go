package metric

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bucket counts the values above one bound and up to another, which may be infinite.
type Bucket struct{ Above, AtMost, Count float64 }

// Histogram is buckets in any order. Those of different series may overlap.
type Histogram []Bucket

// Percentiles is nil if nothing was counted.
func (h Histogram) Percentiles() *result.Percentiles {
	counts, total := map[Bucket]float64{}, 0.0
	for _, b := range h {
		if b.Count > 0 {
			counts[Bucket{Above: b.Above, AtMost: b.AtMost}] += b.Count
			total += b.Count
		}
	}
	if total == 0 {
		return nil
	}
	// find also says how far into its bucket a rank is.
	find := func(rank float64, order func(a, b Bucket) int) (found Bucket, share float64) {
		for _, found = range slices.SortedFunc(maps.Keys(counts), order) {
			if share = rank / counts[found]; share <= 1 {
				break
			}
			rank -= counts[found]
		}
		return found, min(1, share)
	}
	estimate := func(percent float64) result.Estimate {
		rank := total * percent / 100
		lowest, _ := find(rank, func(a, b Bucket) int { return cmp.Or(cmp.Compare(a.Above, b.Above), cmp.Compare(a.AtMost, b.AtMost)) })
		highest, share := find(rank, func(a, b Bucket) int { return cmp.Or(cmp.Compare(a.AtMost, b.AtMost), cmp.Compare(a.Above, b.Above)) })
		if math.IsInf(highest.AtMost, 1) {
			return result.Estimate{Value: lowest.Above, Above: lowest.Above}
		}
		return result.Estimate{Value: significant(lowest.Above+(highest.AtMost-lowest.Above)*share, 6), Above: lowest.Above, AtMost: &highest.AtMost}
	}
	return &result.Percentiles{Count: int(math.Ceil(total)), P50: estimate(50), P90: estimate(90), P99: estimate(99)}
}

func significant(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64)
	return rounded
}

const (
	// BucketSuffix ends the name of a histogram's series.
	BucketSuffix = "_bucket"
	// BoundLabel has each one's upper bound.
	BoundLabel = "le"
)

// histogramOf adds up the histograms that a selector picks. One whose counts
// disagree, or that has no finite bound, says nothing, and then neither does the sum.
func histogramOf(samples []Sample, selector Selector) (sum Histogram) {
	selector.Name += BucketSuffix
	cumulative := map[string]Histogram{}
	for _, sample := range samples {
		if !selector.Matches(sample.Selector) {
			continue
		}
		bound, err := strconv.ParseFloat(sample.Labels[BoundLabel], 64)
		if err != nil || math.IsNaN(bound) || math.IsInf(bound, -1) || !isFinite(sample.Value) {
			return nil
		}
		series := Selector{Labels: maps.Clone(sample.Labels)}
		delete(series.Labels, BoundLabel)
		cumulative[series.String()] = append(cumulative[series.String()], Bucket{AtMost: Rounded(bound), Count: sample.Value})
	}
	for _, buckets := range cumulative {
		slices.SortFunc(buckets, func(a, b Bucket) int { return cmp.Compare(a.AtMost, b.AtMost) })
		if len(buckets) < 2 || !math.IsInf(buckets[len(buckets)-1].AtMost, 1) {
			return nil
		}
		before := Bucket{AtMost: min(0, buckets[0].AtMost)}
		for _, b := range buckets {
			if b.Count < before.Count {
				return nil
			}
			sum, before = append(sum, Bucket{before.AtMost, b.AtMost, b.Count - before.Count}), b
		}
	}
	return sum
}

// Histograms gives the percentiles of each selector that picks a histogram which grew.
func Histograms(process string, samples []Sample, selectors []string) (all []result.Histogram) {
	for _, text := range slices.Compact(slices.Sorted(slices.Values(selectors))) {
		selector, _ := ParseSelector(text)
		if p := histogramOf(samples, selector).Percentiles(); p != nil {
			all = append(all, result.Histogram{Process: process, Name: text, Percentiles: *p})
		}
	}
	return all
}

// percentileEntries makes three entries of one. Its column, if it has one, is that of the p99.
func percentileEntries(base Entry, each func(step *result.Step, yield func(p *result.Percentiles, words ...string))) (entries []Entry) {
	base.Threshold, base.Needs = usual, base.Needs|Bucketed
	for i, percentile := range []string{"p50", "p90", "p99"} {
		entry := base
		entry.Name += "." + percentile
		if entry.Column = ""; base.Column != "" && percentile == "p99" {
			entry.Column = base.Column + " p99"
		}
		entry.read = func(step *result.Step) (readings []reading) {
			each(step, func(p *result.Percentiles, words ...string) {
				if p != nil {
					estimate := []result.Estimate{p.P50, p.P90, p.P99}[i]
					readings = append(readings, reading{words: words, value: estimate.Value, saw: p.Count, estimate: &estimate})
				}
			})
			return readings
		}
		entries = append(entries, entry)
	}
	return entries
}

// requestFloor is for times that are mostly a few milliseconds.
const requestFloor = 0.05

// histogramEntries come before metric.PROCESS.NAME, whose NAME would match their percentile too.
func histogramEntries() []Entry {
	ofControllers := func(name, column string, field func(result.Controller) *result.Percentiles) []Entry {
		entry := Entry{Name: "controller.PROCESS.NAME." + name, Unit: Seconds, Floor: requestFloor, Needs: Controllers, Table: ControllerTable, Column: column}
		return percentileEntries(entry, func(step *result.Step, yield func(*result.Percentiles, ...string)) {
			for _, c := range step.ControllersWithTotals() {
				yield(field(c), c.Process, c.Name)
			}
		})
	}
	ofControlPlane := func(name, column string, field func(result.ControlPlane) *result.Percentiles) []Entry {
		entry := Entry{Name: name, Unit: Seconds, Floor: requestFloor, Needs: ControlPlane, Table: ControlPlaneTable, Column: column}
		return percentileEntries(entry, func(step *result.Step, yield func(*result.Percentiles, ...string)) { yield(field(step.ControlPlane)) })
	}
	return slices.Concat(
		ofControlPlane("apiLatency.writes", "API writes", func(c result.ControlPlane) *result.Percentiles { return c.Writes }),
		ofControlPlane("apiLatency.reads", "API reads", func(c result.ControlPlane) *result.Percentiles { return c.Reads }),
		ofControlPlane("apiLatency.lists", "API lists", func(c result.ControlPlane) *result.Percentiles { return c.Lists }),
		ofControlPlane("scheduler.attempt", "Scheduling", func(c result.ControlPlane) *result.Percentiles { return c.Attempts }),
		percentileEntries(Entry{Name: "webhook.PROCESS", Unit: Seconds, Floor: requestFloor, Needs: ControlPlane | Webhooks, Table: HistogramTable},
			func(step *result.Step, yield func(*result.Percentiles, ...string)) {
				for _, process := range slices.Sorted(maps.Keys(step.ControlPlane.Webhooks)) {
					yield(step.ControlPlane.Webhooks[process], process)
				}
			}),
		percentileEntries(Entry{Name: "metric.PROCESS.NAME", Unit: Count, Floor: requestFloor, Range: Signed, Needs: Scrape, Table: HistogramTable},
			func(step *result.Step, yield func(*result.Percentiles, ...string)) {
				for _, h := range step.Histograms {
					yield(&h.Percentiles, h.Process, h.Name)
				}
			}),
		ofControllers("time", "Reconcile", func(c result.Controller) *result.Percentiles { return c.Time }),
		ofControllers("queueWait", "Queue wait", func(c result.Controller) *result.Percentiles { return c.QueueWait }),
	)
}
