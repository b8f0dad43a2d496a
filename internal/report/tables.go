package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func count(column string, n int) page.Cell { return page.Number(column, text.Number(n)) }

func unlessZero(column string, n int) page.Cell {
	if n == 0 {
		return page.Number(column, "")
	}
	return count(column, n)
}

func stepSummary(_ view, s *stepRow) page.Table {
	measured := s.measurements
	if s.Verdict == result.Skipped {
		measured = nil
	}
	var p50, p99, checks string
	if span, ok := s.Latency.Main(); ok {
		p50, p99 = seconds(span.P50), seconds(span.P99)
	}
	if len(s.Checks) > 0 {
		passed := where(s.Checks, func(c result.Check) bool { return c.Verdict() == result.Passed })
		checks = fmt.Sprintf("%d/%d", len(passed), len(s.Checks))
	}
	return page.Table{slices.Concat(page.Row{verdictCell(s.Verdict), page.Text("Pods", podCounts(s.Step))}, measured.cells(metric.StepTable, ""),
		page.Row{page.Number("p50", p50), page.Number("p99", p99), page.Number("Checks", checks)})}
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

func checkRows(include func(result.Verdict) bool) func(view, *stepRow) page.Table {
	return func(_ view, s *stepRow) (table page.Table) {
		for _, c := range s.Checks {
			if include(c.Verdict()) {
				table = append(table, page.Row{
					page.Text("Check", checkName(c)), page.Text("Want", c.Want()), page.Text("Got", c.Got()), page.Number("Saw", recorded(c.Saw())), verdictCell(c.Verdict()),
				})
			}
		}
		return table
	}
}

// recorded writes a count that older results lack.
func recorded(count *int) string {
	if count == nil {
		return ""
	}
	return text.Number(*count)
}

func checkName(c result.Check) string { return strings.TrimSpace(c.Kind() + " " + c.Name()) }

// copyRows says how far a copy of a cluster differs from its source.
func copyRows(_ view, s *stepRow) (table page.Table) {
	for _, total := range s.Likeness {
		change, difference := total.Copy-total.Source, page.Number("Difference", "none")
		if change != 0 {
			difference.Text, difference.Tone = total.Format(change), page.Warn
			if change > 0 {
				difference.Text = "+" + difference.Text
			}
			if total.Source > 0 {
				difference.Text += fmt.Sprintf(" (%+.1f%%)", 100*change/total.Source)
			}
		}
		table = append(table, page.Row{page.Text("Total", total.Name), page.Number("Source", total.Format(total.Source)), page.Number("Copy", total.Format(total.Copy)), difference})
	}
	return table
}

func faultRows(_ view, s *stepRow) page.Table {
	if s.Fault == nil {
		return nil
	}
	row := page.Row{page.Text("Fault", strings.TrimSpace(s.Verb+" "+text.Few(s.Domains))), count("Victims", s.Fault.Victims), page.Number("Pods hit", recorded(s.Fault.Pods))}
	return page.Table{append(row, s.cells(metric.FaultTable, "")...)}
}

// recoveryRows gives the verdict on the workloads of a fault, the worst first.
func recoveryRows(v view, s *stepRow) (table page.Table) {
	if s.Fault == nil || len(s.Fault.Workloads) == 0 {
		return nil
	}
	add := func(w result.Recovery, pods string, recovered page.Cell) {
		var lacks []string
		for _, name := range slices.Sorted(maps.Keys(w.Lacks)) {
			lacks = append(lacks, w.Lacks[name]+" "+name)
		}
		why := strings.Join(w.Reasons, "; ")
		if len(w.Causes) > 0 {
			why = cmp.Or(why, w.Causes[0].String())
		}
		table = append(table, page.Row{
			page.Text("Workload", w.Workload), page.Text("Namespace", w.Namespace), page.Number("Pods", pods), recovered,
			page.Text("Short of", strings.Join(lacks, ", ")), page.Text("Why not", why),
		})
	}
	all := s.Fault.Workloads
	shown := all[:min(len(all), limits{15, 40, 200}[v.format])]
	for _, w := range shown {
		recovered := page.Text("Recovered", "no").In(page.Bad)
		if w.Recovered {
			recovered.Text, recovered.Tone = "yes", page.Good
		}
		if w.Seconds != nil {
			recovered.Text = "after " + seconds(*w.Seconds)
		}
		add(w, text.Number(w.Working)+"/"+text.Number(w.Wanted), recovered)
	}
	if more := len(all) - len(shown) + s.Fault.WorkloadsOmitted; more > 0 {
		rest := page.Text("Recovered", "")
		if all[min(len(shown), len(all)-1)].Recovered {
			rest.Text = "yes"
		}
		add(result.Recovery{Workload: "and " + text.Number(more) + " more"}, "", rest)
	}
	return table
}

func degradedRows(_ view, s *stepRow) page.Table {
	d := s.Degraded
	if d == nil {
		return nil
	}
	return page.Table{{
		page.Text("API degraded for", d.Process), count("Requests", d.Requests), count("Slowed", d.Delayed),
		count("Errors", d.Errors), count("Conflicts", d.Conflicts), count("Late events", d.LateEvents),
	}}
}

// otherRows has the metrics that the catalogue puts in no table.
func otherRows(_ view, s *stepRow) (table page.Table) {
	for _, value := range s.measurements {
		if value.Table == metric.OtherTable && s.Verdict != result.Skipped {
			table = append(table, page.Row{page.Text("Metric", value.Name), page.Number("Value", formatValue(value))})
		}
	}
	return table
}

func stateRows(_ view, s *stepRow) (table page.Table) {
	for _, span := range s.States {
		table = append(table, page.Row{
			page.Text("Kind", span.Kind), page.Text("State", span.State), count("Entered", span.Entered),
			page.Number("First at", seconds(span.First)), page.Number("Last at", seconds(span.Last)),
		})
	}
	return table
}

func hasLatency(s *stepRow) bool { return len(s.Latency.Spans()) > 0 }

func latencyRows(_ view, s *stepRow) (table page.Table) {
	for _, span := range s.Latency.Spans() {
		table = append(table, slices.Concat(page.Row{page.Text("Span", span.Name), count("Pods", span.Count)},
			s.cells(metric.LatencyTable, span.Name), page.Row{unlessZero("Seen late", span.Late)}))
	}
	return table
}

// repeatsOthers is true of a degradeAPI beside other steps, whose figures are theirs. A terminal has no room for them.
func repeatsOthers(v view, s *stepRow) bool {
	return v.format == asText && s.Degraded != nil && strings.Contains(s.Name, "/")
}

func apiRows(v view, s *stepRow) (table page.Table) {
	for _, cost := range s.APIWithTotal() {
		// Every client would fill the screen.
		wanted := v.format != asText || cost.Client == result.AllClients || slices.Contains(v.underTest, cost.Client)
		if wanted && !repeatsOthers(v, s) {
			table = append(table, slices.Concat(page.Row{page.Text("Client", cost.Client)},
				s.cells(metric.APITable, cost.Client), page.Row{page.Text("Most frequent", frequentCalls(cost.Calls))}))
		}
	}
	return table
}

func frequentCalls(calls []result.Call) string {
	calls = slices.SortedStableFunc(slices.Values(calls), func(a, b result.Call) int { return b.Count - a.Count })
	var texts []string
	for _, call := range calls[:min(len(calls), 2)] {
		if call.Count > 0 { // a watch from before the step has only its events
			texts = append(texts, text.Number(call.Count)+" "+call.Verb+" "+call.Resource)
		}
	}
	return strings.Join(texts, ", ")
}

// controllerRows lists the controllers that had work, since an operator can have dozens.
// controllersInText bounds a step's rows in a terminal, since an operator can have dozens of controllers.
const controllersInText = 5

func controllerRows(v view, s *stepRow) (table page.Table) {
	active := where(s.Controllers, func(c result.Controller) bool {
		return ptr.Deref(c.Reconciles, 0)+ptr.Deref(c.QueueDepth, 0) > 0 && !repeatsOthers(v, s)
	})
	shown := active
	if v.format == asText && len(active) > controllersInText {
		// Those with errors come first, and then the busiest.
		shown = slices.SortedStableFunc(slices.Values(active), func(a, b result.Controller) int {
			return cmp.Or(cmp.Compare(ptr.Deref(b.Errors, 0), ptr.Deref(a.Errors, 0)), cmp.Compare(ptr.Deref(b.Seconds, 0), ptr.Deref(a.Seconds, 0)))
		})[:controllersInText]
	}
	add := func(process, name, row, each string) {
		table = append(table, slices.Concat(page.Row{page.Text("Process", process), page.Text("Controller", name)},
			s.cells(metric.ControllerTable, row), page.Row{page.Number("Time each", each)}))
	}
	for _, c := range shown {
		each := ""
		if reconciles := ptr.Deref(c.Reconciles, 0); c.Seconds != nil && reconciles > 0 {
			each = seconds(*c.Seconds / reconciles)
		}
		add(c.Process, c.Name, c.Process+"."+c.Name, each)
	}
	if len(shown) < len(active) {
		add("", fmt.Sprintf("(%d more)", len(active)-len(shown)), "", "")
	}
	return table
}

func usageRows(_ view, s *stepRow) (table page.Table) {
	for _, usage := range s.Components {
		table = append(table, append(page.Row{page.Text("Process", usage.Name)}, s.cells(metric.UsageTable, usage.Name)...))
	}
	return table
}

func scrapedRows(_ view, s *stepRow) (table page.Table) {
	for _, m := range s.Scraped {
		table = append(table, append(page.Row{page.Text("Process", m.Process), page.Text("Metric", m.Name)}, s.cells(metric.ScrapedTable, m.Process+"."+m.Name)...))
	}
	return table
}
