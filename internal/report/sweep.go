package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// tolerance is how far above proportional a cost may be and still count as linear.
const tolerance = 1.25

// sweptParam names the parameter that the runs were swept over or, failing
// that, the only one that varies if it is a number. It is empty otherwise.
func sweptParam(runs []result.Stored) string {
	if runs[0].Sweep != "" {
		return runs[0].Sweep
	}
	varying := where(digest.ParamNames(runs), func(name string) bool {
		return len(digest.Distinct(runs, func(r *result.Result) string { return digest.Param(r, name) })) > 1
	})
	if len(varying) != 1 {
		return ""
	}
	if _, numeric := sweepLevels(runs, varying[0]); !numeric {
		return ""
	}
	return varying[0]
}

// level is one value of the swept parameter, and the runs made at it.
type level struct {
	label string
	x     float64
	runs  []int
}

// sweepLevels sorts numbers by size, and leaves other values in the order run.
func sweepLevels(runs []result.Stored, param string) (levels []level, numeric bool) {
	numeric = true
	for i, run := range runs {
		label := digest.Param(run.Result, param)
		at := slices.IndexFunc(levels, func(l level) bool { return l.label == label })
		if at < 0 {
			x, err := strconv.ParseFloat(label, 64)
			numeric = numeric && err == nil && x >= 0
			at, levels = len(levels), append(levels, level{label: label, x: x})
		}
		levels[at].runs = append(levels[at].runs, i)
	}
	for i := range levels {
		l := &levels[i]
		if !numeric {
			l.x, l.label = float64(i), strings.Trim(l.label, `"`)
		} else if n, err := strconv.Atoi(l.label); err == nil {
			l.label = text.Number(n)
		}
	}
	slices.SortStableFunc(levels, func(a, b level) int { return cmp.Compare(a.x, b.x) })
	return levels, numeric
}

// sample is a metric's median at one level.
type sample struct {
	level
	y float64
}

func sweep(runs []result.Stored, param string) runSet {
	levels, numeric := sweepLevels(runs, param)
	s := runSet{kind: "sweep", title: runs[0].Scenario + " by " + param}
	s.explanation = "Each value is the median of the runs at one value of " + param + "."
	if numeric {
		s.explanation += fmt.Sprintf(" A cost stops being linear where it is over %.0f%% above what a smaller size, scaled up in proportion, predicts.", (tolerance-1)*100)
	}
	for _, l := range levels {
		if i := slices.IndexFunc(l.runs, func(i int) bool { return runs[i].Verdict != result.Passed }); i >= 0 {
			s.findings = append(s.findings, fmt.Sprintf("at %s=%s a run did not pass: %s", param, l.label, digest.Failure(runs[l.runs[i]].Result)))
		}
	}
	if verdict, allPassed := largestPassing(runs, levels, param); numeric && allPassed {
		s.explanation = verdict + ". " + s.explanation
	} else if numeric {
		s.findings = slices.Insert(s.findings, 0, verdict)
	}

	var bent, straight []page.Figure
	for _, series := range slices.Concat(where(digest.Collect(runs), func(s *digest.Series) bool { return s.Gated }), wholeRun(runs)) {
		row := page.Row{page.Text("Step", series.Step), page.Text("Metric", series.Metric)}
		var samples []sample
		for _, l := range levels {
			var values []float64
			for _, run := range l.runs {
				values = append(values, series.Values(run, run+1)...)
			}
			text := "-"
			if len(values) > 0 {
				samples = append(samples, sample{l, digest.Median(values)})
				text = series.Unit.Format(digest.Median(values))
			}
			row = append(row, page.Number(l.label, text))
		}
		c := sweepChart(series, samples, levels, numeric)
		var shape page.Cell
		var b *bend
		if numeric && !series.HigherIsBetter {
			shape, b = growth(samples, series.Floor)
		}
		s.metrics = append(s.metrics, append(row, page.Text("Growth", shape.Text).In(shape.Tone)))
		if b == nil {
			straight = append(straight, c)
			continue
		}
		s.findings = append(s.findings, fmt.Sprintf("%s %s stops being linear between %s=%s and %s: %s, where linear growth gives %s",
			series.Step, series.Metric, param, b.before.label, b.after.label, series.Unit.Format(b.after.y), series.Unit.Format(b.slope*b.after.x)))
		end := samples[len(samples)-1].x
		c.Lines = append(c.Lines, line{Name: "linear", Class: "guide", x: []float64{0, end}, y: []float64{0, b.slope * end}})
		c.marks = []mark{{b.before.x, b.after.x, "stops being linear", "problem"}}
		bent = append(bent, c)
	}
	s.charts = append(bent, straight...)
	return s
}

// largestPassing finds the size up to which every run passed. A run that ended
// in an error, or whose copy was not like its source, shows neither that its size fits nor that it does not.
func largestPassing(runs []result.Stored, levels []level, param string) (verdict string, allPassed bool) {
	has := func(l level, is func(*result.Result) bool) bool {
		return slices.ContainsFunc(l.runs, func(i int) bool { return is(runs[i].Result) })
	}
	notPassed := func(l level) bool { return has(l, func(r *result.Result) bool { return r.Verdict != result.Passed }) }
	first := slices.IndexFunc(levels, notPassed)
	if first < 0 {
		return fmt.Sprintf("Every size fits, up to the largest that was tried, %s=%s", param, levels[len(levels)-1].label), true
	}
	next := fmt.Sprintf("%s=%s does not", param, levels[first].label)
	unlike := func(step result.Step) bool {
		return step.Verdict == result.Failed && (len(step.Likeness) > 0 || slices.ContainsFunc(step.Checks, func(c result.Check) bool { return c.Name() == result.MatchCheck }))
	}
	if !has(levels[first], func(r *result.Result) bool {
		return r.Verdict == result.Failed && !slices.ContainsFunc(r.Steps, unlike)
	}) {
		next = fmt.Sprintf("%s=%s has no verdict", param, levels[first].label)
	}
	// More of some parameters, such as nodes, makes a run easier.
	if later := slices.IndexFunc(levels[first:], func(l level) bool { return !notPassed(l) }); later >= 0 {
		next += fmt.Sprintf(", though %s=%s passed", param, levels[first+later].label)
	}
	if first == 0 {
		return "the smallest size is not shown to fit: " + next, false
	}
	return fmt.Sprintf("the largest size that fits is %s=%s; %s", param, levels[first-1].label, next), false
}

// wholeRun gives the costs that belong to no step. They are where the number of
// nodes shows most.
func wholeRun(runs []result.Stored) []*digest.Series {
	var all []*digest.Series
	record := func(run int, name string, entry *metric.Entry, value float64) {
		at := slices.IndexFunc(all, func(s *digest.Series) bool { return s.Metric == name })
		if at < 0 {
			at = len(all)
			all = append(all, &digest.Series{Key: digest.Key{Step: "(whole run)", Metric: name}, Entry: entry, ByRun: map[int]float64{}})
		}
		all[at].ByRun[run] = value
	}
	for i, run := range runs {
		if run.Verdict != result.Passed {
			continue
		}
		if run.SetupSeconds > 0 {
			like, _ := metric.Lookup(metric.Duration)
			record(i, "setup", like, run.SetupSeconds)
		}
		for _, value := range metric.OfRun(run.Result) {
			if value.Table == metric.UsageTable {
				record(i, value.Name, value.Entry, value.Value)
			}
		}
	}
	return all
}

// bend is the first interval over which a cost outgrew the parameter.
type bend struct {
	before, after sample
	// slope is the lowest cost per unit of the parameter up to before.
	slope float64
}

// growth describes how a cost follows the parameter. A fixed cost plus a
// proportional one can only get cheaper per unit as the size grows, so a cost
// per unit above the lowest so far is growth faster than any such line. Costs
// under the floor are mostly noise, and too small to scale up from.
func growth(samples []sample, floor float64) (page.Cell, *bend) {
	samples = where(samples, func(s sample) bool { return s.x > 0 })
	if len(samples) < 2 {
		return page.Cell{}, nil
	}
	slope := math.Inf(1)
	for i, after := range samples[1:] {
		before := samples[i]
		slope = min(slope, max(before.y, floor)/before.x)
		if predicted := slope * after.x; after.y > max(predicted*tolerance, predicted+floor) {
			return page.Cell{Text: "faster than linear after " + before.label, Tone: page.Warn}, &bend{before, after, slope}
		}
	}
	first, last := samples[0], samples[len(samples)-1]
	switch change := last.y - first.y; {
	case math.Abs(change) <= max(floor, first.y*(tolerance-1)):
		return page.Cell{Text: "flat"}, nil
	case change < 0:
		return page.Cell{Text: "falls"}, nil
	}
	return page.Cell{Text: "linear or slower"}, nil
}

func sweepChart(series *digest.Series, samples []sample, levels []level, numeric bool) *chart {
	measured := line{Class: "c0", dots: true, bare: !numeric}
	for _, s := range samples {
		measured.add(s.x, s.y)
	}
	c := &chart{Title: series.Step, Note: series.Metric, Lines: []line{measured}, xUnit: metric.Count, yUnit: series.Unit}
	if !numeric {
		for _, l := range levels {
			c.xTicks = append(c.xTicks, chartdraw.Tick{Value: l.x, Label: page.Shorten(page.Line(l.label), max(4, 40/len(levels)))})
		}
	}
	return c
}
