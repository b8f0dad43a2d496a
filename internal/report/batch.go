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

const (
	// groupColours is how many the style sheet has, and so how many groups a plot or a terminal shows.
	groupColours  = 12
	maxQueueSteps = 4
)

// isAboutQueues leaves out steps such as a plain rollout, whose workloads only repeat what its pods say,
// and those that have nothing to show, such as one that creates the queues.
func isAboutQueues(row stepRow) bool {
	if row.Workloads == nil {
		return row.History != nil && len(usedResources(row.Step)) > 0
	}
	return row.History != nil || row.Workloads.GroupBy != ""
}

// queueSection is what the page shows of one such step.
type queueSection struct {
	Title, Note       string
	Groups, Resources page.Table
	Charts            []*chart
	Maps              []*nodeMap
}

func queueSections(rows []stepRow) (sections []queueSection) {
	for _, row := range mostNotable(where(rows, isAboutQueues), maxQueueSteps) {
		one := []stepRow{row}
		section := queueSection{Title: row.label, Note: scaleNote(one), Groups: groupTable(one, maxHTMLRows), Resources: resourceTable(one), Maps: nodeMaps(row.NodeMap)}
		for _, table := range []page.Table{section.Groups, section.Resources} {
			for _, cells := range table.Rows {
				cells[0].Text = "" // the heading names the step
			}
		}
		colours := groupClasses(row.Step)
		section.Charts = append(courseCharts(row.History, colours), waitCharts(row.Workloads, colours)...)
		sections = append(sections, section)
	}
	return sections
}

// writeQueues is the part of a summary that is about them.
func writeQueues(p page.Page, rows []stepRow, steps, groups int) {
	rows = mostNotable(where(rows, isAboutQueues), steps)
	p.Table(groupTable(rows, groups))
	p.Table(resourceTable(rows))
	if note := scaleNote(rows); note != "" {
		p.Paragraph(note)
	}
}

func scaleNote(rows []stepRow) string {
	for _, row := range rows {
		if w := row.Workloads; w != nil && w.TimeScale != 0 {
			return fmt.Sprintf("Workloads' times are the scenario's, %s to a real second.", metric.Count.Format(w.TimeScale)+"s")
		}
	}
	return ""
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

func groupTable(rows []stepRow, maxGroups int) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Group"),
		page.Numbers("Workloads", "Unstarted", "Unfinished", "Wait p50", "Wait p99", "Done p50", "Done p99", "Preempted", "Evicted"), page.Columns("Share"))}
	for _, row := range rows {
		w, resources := row.Workloads, usedResources(row.Step)
		if w == nil {
			continue
		}
		add := func(group string, stats result.WorkloadStats) {
			var share string
			if len(resources) > 0 && stats.Share != nil {
				share = fmt.Sprintf("%.0f%% of %s", stats.Share[resources[0]], resources[0])
			}
			table.Add(page.Cells(row.label, group, text.Number(stats.Count), unlessZero(stats.Unstarted), unlessZero(stats.Unfinished)),
				percentiles(stats.Wait, stats.Unstarted), percentiles(stats.Completion, stats.Unfinished),
				page.Cells(text.Number(stats.Preemptions), unlessZero(stats.Evictions), share))
		}
		shown := largestGroups(w, maxGroups)
		for _, group := range shown {
			add(group, w.Groups[group])
		}
		switch {
		case len(shown) < len(w.Groups):
			add(fmt.Sprintf("(all %d)", len(w.Groups)), w.WorkloadStats)
		case len(shown) > 1:
			add("(all)", w.WorkloadStats)
		case len(shown) == 0:
			add("", w.WorkloadStats)
		}
	}
	return table
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return text.Number(n)
}

// percentiles marks them as lower bounds if some workloads were still going.
func percentiles(d *result.Distribution, outstanding int) []page.Cell {
	switch {
	case d == nil:
		return page.Cells("", "")
	case outstanding > 0:
		return page.Cells("≥ "+seconds(d.P50), "≥ "+seconds(d.P99))
	}
	return page.Cells(seconds(d.P50), seconds(d.P99))
}

func resourceTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Resource"), page.Numbers("Utilisation", "Idle while work waited", "Wasted unit-seconds"))}
	for _, row := range rows {
		for _, resource := range usedResources(row.Step) {
			var idle, wasted string
			if value, measured := row.IdleWhileWaiting[resource]; measured {
				idle = metric.Percent.Format(value)
			}
			if w := row.Workloads; w != nil && w.Wasted[resource] > 0 {
				wasted = text.Number(int(w.Wasted[resource] + 0.5))
			}
			table.Add(page.Cells(row.label, resource, metric.Percent.Format(row.Utilization[resource]), idle, wasted))
		}
	}
	return table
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

// courseCharts plots utilisation and queue depth, with the groups stacked.
func courseCharts(h *result.History, colours map[string]string) (charts []*chart) {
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
