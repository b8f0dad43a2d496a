package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// groupColours is how many the style sheet has, and so how many groups a plot or a terminal shows.
const groupColours = 12

// isAboutQueues leaves out steps such as a plain rollout, whose workloads only repeat what its pods say,
// and those that have nothing to show, such as one that creates the queues.
func isAboutQueues(row *stepRow) bool {
	if row.Workloads == nil {
		return row.History != nil && len(usedResources(row.Step)) > 0
	}
	return row.History != nil || row.Workloads.GroupBy != ""
}

func timeScaleNote(v view) (s page.Section) {
	for i := range v.Steps {
		if w := v.Steps[i].Workloads; w != nil && w.TimeScale != 0 {
			s.Note = "Workloads' times are the scenario's, " + metric.Count.Format(w.TimeScale) + "s to a real second."
		}
	}
	return s
}

// byInterest puts accelerators and devices, whose names have a domain, before CPU and memory.
func byInterest[V any](resources map[string]V) []string {
	return slices.SortedFunc(maps.Keys(resources), func(a, b string) int {
		return cmp.Or(strings.Count(b, ".")-strings.Count(a, "."), cmp.Compare(a, b))
	})
}

// usedResources lists those that pods held. Their number is of interest only if they ask for nothing.
func usedResources(step *result.Step) []string {
	used := where(byInterest(step.Utilization), func(resource string) bool { return step.Utilization[resource] > 0 })
	if len(used) > 1 {
		return where(used, func(resource string) bool { return resource != "pods" })
	}
	return used
}

// largestGroups names up to n, in alphabetical order.
func largestGroups(w *result.Workloads, n int) []string {
	names := slices.SortedFunc(maps.Keys(w.Groups), func(a, b string) int { return cmp.Or(w.Groups[b].Count-w.Groups[a].Count, cmp.Compare(a, b)) })
	return slices.Sorted(slices.Values(names[:min(len(names), n)]))
}

func workloadRows(v view, s *stepRow) (table page.Table) {
	w, resources := s.Workloads, usedResources(s.Step)
	if w == nil {
		return nil
	}
	add := func(label, group string, stats result.WorkloadStats) {
		cells := s.cells(metric.WorkloadTable, group)
		for _, value := range s.measurements {
			// Workloads that were still going make a time a lower bound.
			open := value.Needs&metric.Waits != 0 && stats.Unstarted > 0 || value.Needs&metric.Completions != 0 && stats.Unfinished > 0
			if i := slices.IndexFunc(cells, func(c page.Cell) bool { return c.Column == value.Column }); open && value.Row == group && i >= 0 {
				cells[i].Text = "≥ " + cells[i].Text
			}
		}
		share := page.Text("Share", "")
		if len(resources) > 0 && stats.Share != nil {
			share.Text = fmt.Sprintf("%.0f%% of %s", stats.Share[resources[0]], resources[0])
		}
		counts := page.Row{page.Text("Group", label), count("Workloads", stats.Count), unlessZero("Unstarted", stats.Unstarted), unlessZero("Unfinished", stats.Unfinished)}
		table = append(table, slices.Concat(counts, cells, page.Row{share}))
	}
	shown := largestGroups(w, limits{groupColours, 40, 200}[v.format])
	for _, group := range shown {
		add(group, group, w.Groups[group])
	}
	switch {
	case len(shown) < len(w.Groups):
		add(fmt.Sprintf("(all %d)", len(w.Groups)), "", w.WorkloadStats)
	case len(shown) > 1:
		add("(all)", "", w.WorkloadStats)
	case len(shown) == 0:
		add("", "", w.WorkloadStats)
	}
	return table
}

func capacityRows(_ view, s *stepRow) (table page.Table) {
	for _, resource := range usedResources(s.Step) {
		table = append(table, append(page.Row{page.Text("Resource", resource)}, s.cells(metric.CapacityTable, resource)...))
	}
	return table
}

func queueFigures(rows []*stepRow) (figures []page.Figure) {
	for _, row := range rows {
		colours := groupClasses(row.Step)
		for _, c := range append(usageCharts(row.History, colours), waitCharts(row.Workloads, colours)...) {
			c.Title = row.label + ": " + c.Title
			figures = append(figures, c)
		}
		for _, m := range nodeMaps(row.NodeMap) {
			m.Title = row.label + ": " + m.Title
			figures = append(figures, m)
		}
	}
	return figures
}

// groupClasses gives each plotted group one colour for all of a step's charts.
func groupClasses(step *result.Step) map[string]string {
	var names []string
	if step.History != nil {
		names = slices.Sorted(maps.Keys(step.History.Groups))
	} else if step.Workloads != nil {
		names = largestGroups(step.Workloads, groupColours)
	}
	classes := map[string]string{}
	for i, name := range names {
		classes[name] = fmt.Sprint("c", i%groupColours)
		if name == result.OtherGroups {
			classes[name] = "faint"
		}
	}
	return classes
}

// usageCharts plots utilisation and queue depth, with the groups stacked.
func usageCharts(h *result.History, colours map[string]string) (charts []*chart) {
	if h == nil || h.Interval <= 0 {
		return nil
	}
	plot := func(title, whole string, unit metric.Unit, of func(result.Course) []float64) *chart {
		total := of(h.Course)
		stairs := func(name, class string, values []float64) line {
			l := line{Name: name, Class: class, filled: true}
			for i, value := range values {
				l.add(float64(i)*h.Interval, value)
				l.add(float64(i+1)*h.Interval, value)
			}
			return l
		}
		c := &chart{Title: title, Wide: true, short: len(charts) > 0, xUnit: metric.Seconds, yUnit: unit}
		stacked := make([]float64, len(total))
		for _, group := range slices.Sorted(maps.Keys(h.Groups)) {
			values := of(h.Groups[group])
			for i := range min(len(values), len(stacked)) {
				stacked[i] += values[i]
			}
			c.Lines = append(c.Lines, stairs(group, "band "+colours[group], stacked))
		}
		unexplained := 0.0
		for i := range total {
			unexplained = max(unexplained, total[i]-stacked[i])
		}
		if len(h.Groups) == 0 {
			c.Lines = append(c.Lines, stairs("", "band c0", total))
		} else if unexplained > 0.5 { // more than rounding
			c.Lines = append(c.Lines, stairs(whole, "band rest", total))
		}
		// Each band is drawn from zero, so the highest goes first. The legend then reads from the top down.
		slices.Reverse(c.Lines)
		return c
	}
	for _, resource := range byInterest(h.Utilization) {
		if len(h.Utilization[resource]) > 0 {
			c := plot("Utilisation of "+resource, "other pods", metric.Percent, func(c result.Course) []float64 { return c.Utilization[resource] })
			c.yTo = 100
			charts = append(charts, c)
		}
	}
	if slices.ContainsFunc(h.QueueDepth, func(depth float64) bool { return depth > 0 }) {
		c := plot("Workloads waiting", "others", metric.Count, func(c result.Course) []float64 { return c.QueueDepth })
		c.short = false
		charts = append(charts, c)
	}
	return charts
}

// waitCharts draws cumulative shares, in which groups of any size can be compared.
func waitCharts(w *result.Workloads, colours map[string]string) []*chart {
	if w == nil {
		return nil
	}
	c := &chart{Title: "Waits", Note: "share of the workloads that waited at most this long", Wide: true, xUnit: metric.Seconds, yUnit: metric.Percent, yTo: 100}
	add := func(name, class string, d *result.Distribution) {
		if d == nil || d.Count <= 0 || len(d.Histogram) == 0 {
			return
		}
		l, sum := line{Name: name, Class: class}, 0
		l.add(d.Min, 0)
		for i, count := range d.Histogram {
			sum += count
			l.add(d.Min+(d.Max-d.Min)*float64(i+1)/float64(len(d.Histogram)), 100*float64(sum)/float64(d.Count))
		}
		c.Lines = append(c.Lines, l)
	}
	for _, group := range slices.Backward(slices.Sorted(maps.Keys(colours))) {
		add(group, colours[group], w.Groups[group].Wait)
	}
	if len(c.Lines) == 0 {
		add("", "c0", w.Wait)
	}
	if len(c.Lines) == 0 {
		return nil
	}
	if w.Unstarted > 0 {
		c.Note += fmt.Sprintf("; %s had not started, and would have waited longer", text.Number(w.Unstarted))
	}
	return []*chart{c}
}
