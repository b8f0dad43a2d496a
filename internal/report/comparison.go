package report

import (
	"io"
	"slices"

	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxOverlaid bounds the runs of each side in a chart, and maxOverlays the steps that get one.
const maxOverlaid, maxOverlays = 8, 6

// ComparisonHTML writes a comparison with both sides' curves, and the runs that it rests on.
// link gives the address of a run's own report, or nothing if it has none.
func ComparisonHTML(w io.Writer, c *compare.Comparison, link func(result.Stored) string) error {
	runs := page.Section{Title: "Runs"}
	for _, side := range sidesOf(c) {
		for _, row := range runList(side.runs, "", link).Table {
			runs.Table = append(runs.Table, slices.Insert(row, 0, page.Text("Side", side.name)))
		}
	}
	return page.WriteHTML(w, c.Page(page.Section{Title: "Both sides", Figures: overlays(c)}, runs))
}

type side struct {
	name, class string
	runs        []result.Stored
}

func sidesOf(c *compare.Comparison) []side {
	return []side{{"base", "c0", c.Base}, {"head", "c1", c.Head}}
}

// overlays has the whole run, and then the steps' latencies, those that changed first.
func overlays(c *compare.Comparison) (figures []page.Figure) {
	add := func(ch *chart, curve func(*result.Result) line) (drawn bool) {
		for _, side := range sidesOf(c) {
			name := side.name
			for _, run := range side.runs[max(0, len(side.runs)-maxOverlaid):] {
				if l := curve(run.Result); len(l.x) > 0 {
					l.Name, l.Class, name = name, side.class, ""
					ch.Lines, drawn = append(ch.Lines, l), drawn || slices.Max(l.y) > 0
				}
			}
		}
		if drawn {
			figures = append(figures, ch)
		}
		return drawn
	}
	const aligned = "a line for each run, from its first step"
	add(&chart{Title: "Pods Ready or completed", Note: aligned, Wide: true, xUnit: metric.Seconds, yUnit: metric.Count},
		overTime(func(p result.Point) int { return p.Ready + p.Completed }))
	if slices.ContainsFunc(slices.Concat(c.Base, c.Head), func(run result.Stored) bool { return run.NodesGrew() }) {
		add(&chart{Title: "Nodes Ready", Note: aligned, Wide: true, short: true, xUnit: metric.Seconds, yUnit: metric.Count},
			overTime(func(p result.Point) int { return p.NodesReady }))
	}
	steps, drawn := c.ChangedSteps(), 0
	for _, run := range c.Head[:min(len(c.Head), 1)] {
		for _, group := range digest.Groups(run.Result) {
			if !slices.Contains(steps, group.Name) {
				steps = append(steps, group.Name)
			}
		}
	}
	for _, name := range steps {
		ch := &chart{Title: name, xUnit: metric.Seconds, yUnit: metric.Percent}
		curve := func(r *result.Result) line {
			span, ok := mainSpan(r, name)
			if !ok {
				return line{}
			}
			ch.Note = span.Name + ", cumulative"
			return cumulative(span.Distribution)
		}
		if drawn < maxOverlays && add(ch, curve) {
			drawn++
		}
	}
	return figures
}

func overTime(value func(result.Point) int) func(*result.Result) line {
	return func(r *result.Result) (l line) {
		for i, point := range r.Series {
			if i+1 == len(r.Series) || r.Series[i+1].At > r.SetupSeconds {
				l.add(max(0, point.At-r.SetupSeconds), float64(value(point)))
			}
		}
		return l
	}
}

// mainSpan is that of a step's pods, or else of its objects. A repeated step is stood for by its middle iteration.
func mainSpan(r *result.Result, step string) (result.NamedSpan, bool) {
	for _, group := range digest.Groups(r) {
		if group.Name != step {
			continue
		}
		latency := group.Steps[len(group.Steps)/2].Latency
		if span, ok := latency.Main(); ok {
			return span, true
		}
		return result.NamedSpan{Name: "objectReady", Distribution: latency.ObjectReady}, latency.ObjectReady != nil && latency.ObjectReady.Count > 0
	}
	return result.NamedSpan{}, false
}

// cumulative is the share of samples, in percent, that took no longer than each time.
func cumulative(d *result.Distribution) (l line) {
	if len(d.Histogram) == 0 {
		return line{x: []float64{d.Min, d.P50, d.P90, d.P99, d.Max}, y: []float64{0, 50, 90, 99, 100}}
	}
	l.add(d.Min, 0)
	sum := 0
	for i, count := range d.Histogram {
		sum += count
		l.add(d.Min+(d.Max-d.Min)*float64(i+1)/float64(len(d.Histogram)), 100*float64(sum)/float64(d.Count))
	}
	return l
}
