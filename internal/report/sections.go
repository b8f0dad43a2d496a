package report

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

type format int

const (
	asText format = iota
	asMarkdown
	asHTML
)

// limits has a number for each format.
type limits [asHTML + 1]int

// How many steps a section covers. junit.xml and result.json always have everything.
var (
	listed    = limits{40, 40, 200}
	detailed  = limits{4, 40, 12}
	notInText = limits{0, 40, 12}
	onlyHTML  = limits{0, 0, 12}
)

// section is a part of a run's report. One with nothing to show is left out.
type section struct {
	title string
	// steps is 0 for a format that lacks the section.
	steps limits
	// foldedIn names the formats in which it is closed at first.
	foldedIn []format
	// about explains its table in HTML.
	about string
	// only narrows the steps that it picks among, which are those that have rows.
	only func(*stepRow) bool

	// rows gives one step's part of the table, and whole what is about the run.
	rows  func(view, *stepRow) page.Table
	whole func(view) page.Section
	draw  func([]*stepRow) []page.Figure
}

var (
	inMarkdown = []format{asMarkdown}
	inBoth     = []format{asMarkdown, asHTML}
)

// sections is a run's report in every format. The metrics in its tables come from their catalogue entries.
var sections = []section{
	{title: "Diagnosis", steps: listed, whole: func(v view) page.Section {
		return page.Section{Verbatim: diagnosis(v.Result), Tone: verdictCell(v.Verdict).Tone}
	}},
	{title: "Timings are unreliable", steps: listed, whole: func(v view) page.Section { return page.Section{Items: v.Unreliable, Tone: page.Warn} }},
	{title: "Warnings", steps: listed, whole: func(v view) page.Section { return page.Section{Items: v.Warnings, Tone: page.Warn} }},
	{title: "Where the time went", steps: listed, whole: whereTheTimeWent},
	{steps: onlyHTML, whole: overview},
	{title: "Steps", steps: listed, rows: stepSummary, about: "p50 and p99 run from the request until a pod was Ready or, in a step that only deletes, gone."},
	{title: "Checks that did not pass", steps: listed, rows: checkRows(isProblem)},
	{title: "The copy and its source", steps: listed, rows: copyRows},
	{title: "Faults", steps: listed, rows: faultRows},
	{title: "Recovery of each workload", steps: limits{4, 40, 200}, rows: recoveryRows},
	{title: "Degraded API", steps: limits{4, 40, 200}, rows: degradedRows},
	{title: "Workloads", steps: limits{4, 12, 12}, only: isAboutQueues, rows: workloadRows, whole: timeScaleNote,
		about: "Wait runs from submission until a workload's pods run, and Done until it has ended."},
	{title: "Capacity", steps: limits{4, 12, 12}, only: isAboutQueues, rows: capacityRows},
	{title: "Queues and nodes over time", steps: limits{0, 0, 4}, only: isAboutQueues, draw: queueFigures},
	objectSection, slowestSection, poolSection,
	{title: "Other measurements", steps: detailed, rows: otherRows},
	{title: "Expectations and limits", steps: limits{0, 40, 200}, foldedIn: inBoth, rows: checkRows(func(result.Verdict) bool { return true })},
	{title: "Workload states", steps: onlyHTML, foldedIn: inBoth, rows: stateRows},
	{title: "Latency", steps: onlyHTML, only: hasLatency, draw: histograms},
	{title: "Percentiles of every span", steps: onlyHTML, foldedIn: inBoth, rows: latencyRows},
	{title: "Repeats", steps: onlyHTML, only: func(s *stepRow) bool { return len(s.Cycles) > 1 }, draw: cycleCharts},
	{title: "API cost", steps: detailed, foldedIn: inMarkdown, rows: apiRows},
	{title: "Largest lists and watches", steps: notInText, foldedIn: inBoth, rows: readRows, about: "A watch may have begun before the step. A selector has ? for each value."},
	{title: "Start-up", steps: listed, foldedIn: inMarkdown, whole: startups},
	{title: "Controllers", steps: detailed, foldedIn: inMarkdown, rows: controllerRows},
	histogramSection, planeSection, callSection,
	{title: "CPU and memory", steps: notInText, foldedIn: inMarkdown, whole: runUsage},
	{title: "CPU and memory by step", steps: onlyHTML, foldedIn: inBoth, rows: usageRows},
	{title: "Nodes", steps: notInText, foldedIn: inBoth, rows: func(_ view, s *stepRow) page.Table { return s.unlessEmpty(metric.NodeTable) }},
	{title: "Metrics of processes under test", steps: onlyHTML, rows: scrapedRows},
	{title: "Files", steps: listed, foldedIn: inMarkdown, whole: files},
	{title: "Environment", steps: notInText, foldedIn: inMarkdown, whole: func(v view) page.Section { return page.Section{Table: environmentTable(v.Result)} }},
}

// view is a run, and the format that it is being written in.
type view struct {
	*result.Result
	format    format
	underTest []string
}

// Text writes the verdict, any diagnosis and compact tables of the steps.
func Text(w io.Writer, r *result.Result, color bool) error {
	return page.WriteText(w, color, runPage(r, asText))
}

// Markdown writes what Text does, and then the details, folded.
func Markdown(w io.Writer, r *result.Result) error {
	return page.WriteMarkdown(w, runPage(r, asMarkdown))
}

// HTML writes every section, with its charts.
func HTML(w io.Writer, r *result.Result) error { return page.WriteHTML(w, runPage(r, asHTML)) }

func runPage(r *result.Result, f format) page.Page {
	p := page.Page{Verdict: verdictCell(r.Verdict), Subject: subject(r)}
	v, steps := view{r, f, digest.ProcessesUnderTest(r)}, stepRows(r)
	for _, s := range sections {
		if s.steps[f] > 0 {
			p.Sections = append(p.Sections, s.fill(v, steps))
		}
	}
	return withAudit(p, r, f)
}

func (s section) fill(v view, steps []*stepRow) (out page.Section) {
	if s.whole != nil {
		out = s.whole(v)
	}
	out.Folded = slices.Contains(s.foldedIn, v.format)
	// A terminal has little room, and its tables' columns say what they are.
	if v.format != asText || len(out.Items) > 0 {
		out.Title = s.title
	}
	if s.rows == nil && s.draw == nil {
		return out
	}
	steps = where(steps, func(step *stepRow) bool {
		return (s.only == nil || s.only(step)) && (s.rows == nil || len(s.rows(v, step)) > 0)
	})
	shown := mostNotable(steps, s.steps[v.format])
	for i := 0; s.rows != nil && i < len(shown); i++ {
		for _, row := range s.rows(v, shown[i]) {
			out.Table = append(out.Table, slices.Insert(row, 0, page.Text("Step", shown[i].label)))
		}
	}
	if v.format == asHTML {
		out.Note = s.about + " " + out.Note
		if s.draw != nil {
			out.Figures = s.draw(shown)
		}
	}
	if len(shown) < len(steps) {
		out.Note += fmt.Sprintf(" Showing %d of %s: those that failed, then the slowest. result.json has them all.", len(shown), text.Plural(len(steps), "step"))
	}
	if out.Note = strings.TrimSpace(out.Note); len(out.Table)+len(out.Figures) == 0 {
		return page.Section{}
	}
	return out
}

// stepRow is a step as the reports list it.
type stepRow struct {
	*result.Step
	label string
	measurements
}

// stepRows lists the steps. The passed iterations of a repeated step are stood
// for by the one of median length; any other iteration has its own row.
func stepRows(r *result.Result) (rows []*stepRow) {
	add := func(step *result.Step, label string) { rows = append(rows, &stepRow{step, label, metric.Of(step)}) }
	for _, group := range digest.Groups(r) {
		pooled := func(step *result.Step) bool { return step.Verdict == result.Passed && len(group.Steps) > 1 }
		if passed := where(group.Steps, pooled); len(passed) > 0 {
			slices.SortStableFunc(passed, func(a, b *result.Step) int { return cmp.Compare(a.Seconds, b.Seconds) })
			add(passed[len(passed)/2], fmt.Sprintf("%s (median of %d)", group.Name, len(passed)))
		}
		for _, step := range slices.DeleteFunc(group.Steps, pooled) {
			add(step, step.Name)
		}
	}
	return rows
}

// mostNotable keeps up to limit rows, in their order: problems first, then the slowest.
func mostNotable(rows []*stepRow, limit int) []*stepRow {
	rank := map[bool]int{true: 0, false: 1}
	ranked := slices.SortedStableFunc(slices.Values(rows), func(a, b *stepRow) int {
		return cmp.Or(rank[isProblem(a.Verdict)]-rank[isProblem(b.Verdict)], cmp.Compare(b.Seconds, a.Seconds))
	})
	return where(rows, func(row *stepRow) bool { return slices.Contains(ranked[:min(limit, len(rows))], row) })
}

func where[T any](list []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return !keep(item) })
}

// measurements are those of a step or of a run.
type measurements []metric.Value

// cells has one for each column that the catalogue gives a table, which is empty if it was not measured.
func (m measurements) cells(table metric.Table, row string) (cells page.Row) {
	for _, column := range table.Columns() {
		cell := page.Number(column, "")
		for _, value := range m {
			if value.Table == table && value.Column == column && value.Row == row {
				cell.Text = formatValue(value)
			}
		}
		cells = append(cells, cell)
	}
	return cells
}

// unlessEmpty is a table of one row, or of none.
func (m measurements) unlessEmpty(table metric.Table) page.Table {
	if !slices.ContainsFunc(m, func(value metric.Value) bool { return value.Table == table }) {
		return nil
	}
	return page.Table{m.cells(table, "")}
}

func formatValue(v metric.Value) string {
	switch {
	case v.Estimate != nil:
		return formatEstimate(*v.Estimate, v.Unit)
	case v.Unit == metric.Seconds:
		return seconds(v.Value)
	case v.Unit == metric.Count && v.Value >= 1000 && v.Value < 1e15:
		return text.Number(int(math.Round(v.Value)))
	}
	return v.Unit.Format(v.Value)
}

// formatEstimate gives a bound in place of a percentile whose bucket is so wide that Prometheus' estimate would mislead.
func formatEstimate(e result.Estimate, unit metric.Unit) string {
	const widest = 3
	switch {
	case e.AtMost == nil:
		return ">" + unit.Exact(e.Above)
	case *e.AtMost > widest*e.Above:
		return "≤" + unit.Exact(*e.AtMost)
	}
	return unit.Format(e.Value)
}

// seconds is for lengths of time that can run to hours.
func seconds(s float64) string {
	if s < 120 {
		return metric.Seconds.Format(s)
	}
	return time.Duration(s * float64(time.Second)).Round(time.Second).String()
}

func timestamp(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format("2006-01-02 15:04:05 UTC")
}
