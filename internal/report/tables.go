package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// stepRow is a step as the reports list it.
type stepRow struct {
	*result.Step
	label string
}

// stepRows lists the steps. The passed iterations of a repeated step are stood
// for by the one of median length; any other iteration has its own row.
func stepRows(r *result.Result) []stepRow {
	var rows []stepRow
	for _, group := range digest.Groups(r) {
		var passed []*result.Step
		var others []stepRow
		for _, step := range group.Steps {
			if step.Verdict == result.Passed && len(group.Steps) > 1 {
				passed = append(passed, step)
			} else {
				others = append(others, stepRow{step, step.Name})
			}
		}
		if len(passed) > 0 {
			slices.SortStableFunc(passed, func(a, b *result.Step) int { return cmp.Compare(a.Seconds, b.Seconds) })
			rows = append(rows, stepRow{passed[len(passed)/2], fmt.Sprintf("%s (median of %d)", group.Name, len(passed))})
		}
		rows = append(rows, others...)
	}
	return rows
}

// mostNotable keeps up to limit rows, in their order: problems first, then the slowest.
func mostNotable(rows []stepRow, limit int) []stepRow {
	if len(rows) <= limit {
		return rows
	}
	ranked := slices.Clone(rows)
	slices.SortStableFunc(ranked, func(a, b stepRow) int {
		switch {
		case isProblem(a.Verdict) == isProblem(b.Verdict):
			return cmp.Compare(b.Seconds, a.Seconds)
		case isProblem(a.Verdict):
			return -1
		}
		return 1
	})
	return where(rows, func(row stepRow) bool { return slices.Contains(ranked[:limit], row) })
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// mainSpan is the latency that best describes a step, if it has one.
func mainSpan(step *result.Step) (result.NamedSpan, bool) {
	for _, span := range step.Latency.Spans() {
		if span.Name == "podReady" || span.Name == "podDeleted" {
			return span, true
		}
	}
	return result.NamedSpan{}, false
}

func stepTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(
		page.Columns("Step", "Verdict"), page.Numbers("Time"), page.Columns("Pods"), page.Numbers("Pods/s", "p50", "p99", "Checks"))}
	for _, row := range rows {
		var length, rate, p50, p99, checks string
		if row.Verdict != result.Skipped {
			length = seconds(row.Seconds)
		}
		if row.PodsPerSecond > 0 {
			rate = fmt.Sprintf("%.1f", row.PodsPerSecond)
		}
		if span, ok := mainSpan(row.Step); ok {
			p50, p99 = metric.Seconds.Format(span.P50), metric.Seconds.Format(span.P99)
		}
		if len(row.Checks) > 0 {
			passed := where(row.Checks, func(c result.Check) bool { return c.Verdict == result.Passed })
			checks = fmt.Sprintf("%d/%d", len(passed), len(row.Checks))
		}
		table.Add([]page.Cell{{Text: row.label}, verdictCell(row.Verdict)}, page.Cells(length, podCounts(row.Step), rate, p50, p99, checks))
	}
	return table
}

func podCounts(step *result.Step) string {
	var counts []string
	add := func(n int, state string) {
		if n > 0 {
			counts = append(counts, text.Number(n)+" "+state)
		}
	}
	add(step.Pods.Ready, "ready")
	add(step.Pods.Completed, "completed")
	add(step.Pods.Pending, "pending")
	add(step.Pods.Failed, "failed")
	if deleted := step.Latency.PodDeleted; deleted != nil {
		add(deleted.Count, "deleted")
	}
	return strings.Join(counts, ", ")
}

func checkTable(rows []stepRow, include func(result.Check) bool) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Check", "Want", "Got"), page.Numbers("Saw"), page.Columns("Verdict"))}
	for _, row := range rows {
		for _, check := range where(row.Checks, include) {
			table.Add(page.Cells(row.label, checkName(check), check.Want, check.Got, recorded(check.Saw)), []page.Cell{verdictCell(check.Verdict)})
		}
	}
	return table
}

// recorded writes a count that older results lack.
func recorded(count *int) string {
	if count == nil {
		return ""
	}
	return text.Number(*count)
}

func checkName(c result.Check) string { return strings.TrimSpace(c.Kind + " " + c.Name) }

func faultTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Fault"), page.Numbers("Victims", "Pods hit", "Detection", "Recovery", "Lowest availability"))}
	for _, row := range rows {
		if f := row.Fault; f != nil {
			table.Add(page.Cells(row.label, strings.TrimSpace(row.Verb+" "+text.Few(row.Domains)), text.Number(f.Victims), recorded(f.Pods),
				optional(metric.Seconds, f.Detection), optional(metric.Seconds, f.Recovery), optional(metric.Percent, f.Availability)))
		}
	}
	return table
}

func degradedTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "API degraded for"), page.Numbers("Requests", "Slowed", "Errors", "Conflicts", "Late events"))}
	for _, row := range rows {
		if d := row.Degraded; d != nil {
			table.Add(page.Cells(row.label, d.Process), numbers(d.Requests, d.Delayed, d.Errors, d.Conflicts, d.LateEvents))
		}
	}
	return table
}

func numbers(counts ...int) (cells []page.Cell) {
	for _, count := range counts {
		cells = append(cells, page.Cell{Text: text.Number(count)})
	}
	return cells
}

func latencyTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Span"), page.Numbers("Pods", "p50", "p90", "p99", "Max", "Seen late"))}
	format := metric.Seconds.Format
	for _, row := range rows {
		for _, span := range row.Latency.Spans() {
			late := ""
			if span.Late > 0 {
				late = text.Number(span.Late)
			}
			table.Add(page.Cells(row.label, span.Name, text.Number(span.Count),
				format(span.P50), format(span.P90), format(span.P99), format(span.Max), late))
		}
	}
	return table
}

func anyClient(string) bool { return true }

func apiTable(rows []stepRow, wanted func(client string) bool) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Client"),
		page.Numbers("Requests", "Writes", "Writes per pod", "Conflicts", "Errors"), page.Columns("Most frequent"))}
	for _, row := range rows {
		for _, cost := range row.APIWithTotal() {
			if !wanted(cost.Client) {
				continue
			}
			perPod := ""
			if pods := row.PodsTouched(); pods > 0 {
				perPod = fmt.Sprintf("%.2f", float64(cost.Writes)/float64(pods))
			}
			table.Add(page.Cells(row.label, cost.Client, text.Number(cost.Requests), text.Number(cost.Writes),
				perPod, text.Number(cost.Conflicts), text.Number(cost.Errors), frequentCalls(cost.Calls)))
		}
	}
	return table
}

func frequentCalls(calls []result.Call) string {
	calls = slices.SortedStableFunc(slices.Values(calls), func(a, b result.Call) int { return b.Count - a.Count })
	var texts []string
	for _, call := range calls[:min(len(calls), 2)] {
		texts = append(texts, text.Number(call.Count)+" "+call.Verb+" "+call.Resource)
	}
	return strings.Join(texts, ", ")
}

func usageTable(r *result.Result) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Process"), page.Numbers("CPU time", "Peak memory"))}
	for _, usage := range r.Components {
		table.Add(page.Cells(usage.Name, metric.Seconds.Format(usage.CPUSeconds), metric.Bytes.Format(float64(usage.PeakMemoryBytes))))
	}
	return table
}

func stepUsageTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Process"), page.Numbers("CPU time", "Peak memory"))}
	for _, row := range rows {
		for _, usage := range row.Components {
			table.Add(page.Cells(row.label, usage.Name, metric.Seconds.Format(usage.CPUSeconds), metric.Bytes.Format(float64(usage.PeakMemoryBytes))))
		}
	}
	return table
}

func scrapedTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Process", "Metric"), page.Numbers("Value"))}
	for _, row := range rows {
		for _, scraped := range row.Scraped {
			table.Add(page.Cells(row.label, scraped.Process, scraped.Name, metric.Count.Format(scraped.Value)))
		}
	}
	return table
}

// controllerTable lists the controllers that had work, since an operator can have dozens.
func controllerTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Process", "Controller"), page.Numbers("Reconciles", "Errors", "Time", "Time each", "Deepest queue"))}
	for _, row := range rows {
		for _, c := range where(row.Controllers, hadWork) {
			var each *float64
			if c.Seconds != nil && ptr.Deref(c.Reconciles, 0) > 0 {
				each = new(*c.Seconds / *c.Reconciles)
			}
			table.Add(page.Cells(row.label, c.Process, c.Name, whole(c.Reconciles), whole(c.Errors),
				optional(metric.Seconds, c.Seconds), optional(metric.Seconds, each), whole(c.QueueDepth)))
		}
	}
	return table
}

func hadWork(c result.Controller) bool {
	return ptr.Deref(c.Reconciles, 0)+ptr.Deref(c.QueueDepth, 0) > 0
}

func whole(count *float64) string {
	if count == nil {
		return ""
	}
	return text.Number(int(*count))
}

func optional(unit metric.Unit, value *float64) string {
	if value == nil {
		return ""
	}
	return unit.Format(*value)
}

func stateTable(rows []stepRow) page.Table {
	table := page.Table{Columns: slices.Concat(page.Columns("Step", "Kind", "State"), page.Numbers("Entered", "First at", "Last at"))}
	for _, row := range rows {
		for _, span := range row.States {
			table.Add(page.Cells(row.label, span.Kind, span.State, text.Number(span.Entered), seconds(span.First), seconds(span.Last)))
		}
	}
	return table
}
