package report

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-analyze/charts/chartdraw"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	maxListedRuns = 50
	maxCharts     = 24
	sparklineRuns = 20
)

// runSet is runs that can be read together: a history or a sweep.
type runSet struct {
	kind, title, explanation string
	findings                 []string
	metrics                  page.Table
	charts                   []page.Figure
}

// HistoryText writes many results for a terminal: for each scenario its history
// or, where one parameter varies, how cost grows with it.
func HistoryText(w io.Writer, runs []result.Stored) error {
	return writeHistory(w, runs, func(w io.Writer, pages ...page.Page) error { return page.WriteText(w, false, pages...) })
}

// HistoryMarkdown is HistoryText as Markdown.
func HistoryMarkdown(w io.Writer, runs []result.Stored) error {
	return writeHistory(w, runs, page.WriteMarkdown)
}

// HistoryHTML is HistoryText as one self-contained page, with charts.
func HistoryHTML(w io.Writer, runs []result.Stored) error {
	return writeHistory(w, runs, page.WriteHTML)
}

func writeHistory(w io.Writer, runs []result.Stored, write func(io.Writer, ...page.Page) error) error {
	if len(runs) == 0 {
		return errors.New("there are no results to report")
	}
	return write(w, historyPages(runs)...)
}

// historyPages has one for each set of runs within which only time, or one parameter, varies.
func historyPages(runs []result.Stored) (pages []page.Page) {
	runs = slices.SortedStableFunc(slices.Values(runs), func(a, b result.Stored) int { return a.Started.Compare(b.Started) })
	kind := func(r *result.Result) string {
		return fmt.Sprintf("%q %q %q %s", r.Scenario, r.Environment.Profile, r.Sweep, digest.TimeScale(r))
	}
	for _, alike := range partition(runs, kind) {
		swept := sweptParam(alike)
		for _, set := range partition(alike, func(r *result.Result) string { return digest.Params(r, swept) }) {
			if len(digest.Distinct(set, func(r *result.Result) string { return digest.Param(r, swept) })) > 1 {
				pages = append(pages, sweep(set, swept).page(set, swept))
			} else {
				pages = append(pages, history(set).page(set, ""))
			}
		}
	}
	return pages
}

func partition(runs []result.Stored, key func(*result.Result) string) [][]result.Stored {
	var sets [][]result.Stored
	index := map[string]int{}
	for _, run := range runs {
		k := key(run.Result)
		if _, ok := index[k]; !ok {
			index[k], sets = len(sets), append(sets, nil)
		}
		sets[index[k]] = append(sets[index[k]], run)
	}
	return sets
}

func (s runSet) page(runs []result.Stored, swept string) page.Page {
	first := runs[0].Result
	facts := []string{text.Plural(len(runs), "run")}
	if first.Environment.Profile != "" {
		facts = append(facts, "profile "+first.Environment.Profile)
	}
	if scale := digest.TimeScale(first); scale != "1" {
		facts = append(facts, "time scale "+scale)
	}
	if params := digest.Params(first, swept); params != "" {
		facts = append(facts, params)
	}
	var warnings []string
	if failed := len(where(runs, func(r result.Stored) bool { return r.Verdict != result.Passed })); failed > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %s did not pass; only steps that passed are counted", failed, text.Plural(len(runs), "run")))
	}
	if shaky := len(where(runs, func(r result.Stored) bool { return len(r.Unreliable) > 0 })); shaky > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %s had unreliable timings", shaky, text.Plural(len(runs), "run")))
	}
	if machines := digest.Distinct(runs, digest.Machine); len(machines) > 1 {
		warnings = append(warnings, "the runs come from different machines: "+strings.Join(machines, "; "))
	}
	metrics := page.Section{Figures: s.charts[:min(len(s.charts), maxCharts)], Table: s.metrics}
	if len(s.metrics) > 0 {
		metrics.Note = s.explanation
	}
	return page.Page{Verdict: page.Cell{Text: s.kind}, Subject: s.title + " (" + strings.Join(facts, ", ") + ")", Sections: []page.Section{
		{Title: "Findings", Tone: page.Warn, Items: s.findings}, {Title: "Warnings", Tone: page.Warn, Items: warnings}, metrics, runList(runs, swept, nil),
	}}
}

func runList(runs []result.Stored, swept string, link func(result.Stored) string) page.Section {
	s := page.Section{Title: "Runs", Folded: true}
	if len(runs) > maxListedRuns {
		s.Title = fmt.Sprintf("The last %d runs", maxListedRuns)
	}
	for i := max(0, len(runs)-maxListedRuns); i < len(runs); i++ {
		run := runs[i]
		var value, note string
		file := page.Text("File", run.Path)
		if link != nil {
			file.Link = link(run)
		}
		if swept != "" {
			value = digest.Param(run.Result, swept)
		}
		if run.Verdict != result.Passed {
			note = digest.Failure(run.Result)
		} else if len(run.Unreliable) > 0 {
			note = "unreliable: " + run.Unreliable[0]
		}
		s.Table = append(s.Table, page.Row{
			count("Run", i+1), page.Text("Started", timestamp(run.Started)), page.Text(swept, value), verdictCell(run.Verdict),
			page.Number("Time", seconds(run.Seconds)), file, page.Text("Note", note),
		})
	}
	return s
}

func history(runs []result.Stored) runSet {
	s := runSet{kind: "history", title: runs[0].Scenario}
	s.explanation = "Runs are in order, oldest first. Change is the latest run against the median of the earlier ones; scalesim compare says whether it is more than noise."
	for _, series := range digest.Collect(runs) {
		if !series.Gated {
			continue
		}
		values, format := series.Values(0, len(runs)), series.Unit.Format
		latest, change := "-", ""
		if value, ok := series.ByRun[len(runs)-1]; ok {
			latest = format(value)
			if len(values) > 1 {
				change = digest.Change(digest.Median(values[:len(values)-1]), value)
			}
		}
		s.metrics = append(s.metrics, page.Row{
			page.Text("Step", series.Step), page.Text("Metric", series.Metric),
			page.Number("Min", format(slices.Min(values))), page.Number("Median", format(digest.Median(values))), page.Number("Max", format(slices.Max(values))),
			page.Number("Latest", latest), page.Number("Change", change), page.Text("Trend", sparkline(values[max(0, len(values)-sparklineRuns):])),
		})
		s.charts = append(s.charts, historyChart(series, runs))
	}
	return s
}

func historyChart(series *digest.Series, runs []result.Stored) *chart {
	measured := line{Class: "c0", dots: len(runs) <= maxListedRuns}
	var marks []mark
	for i, run := range runs {
		if value, ok := series.ByRun[i]; ok {
			measured.add(float64(i), value)
		}
		if run.Verdict != result.Passed {
			marks = append(marks, mark{float64(i), float64(i), string(run.Verdict), "problem"})
		}
	}
	layout := "Jan 2"
	if runs[len(runs)-1].Started.Sub(runs[0].Started).Hours() < 24 {
		layout = "15:04"
	}
	var ticks []chartdraw.Tick
	for _, i := range slices.Compact([]int{0, (len(runs) - 1) / 2, len(runs) - 1}) {
		label := "run " + strconv.Itoa(i+1)
		if started := runs[i].Started; !started.IsZero() {
			label = started.UTC().Format(layout)
		}
		ticks = append(ticks, chartdraw.Tick{Value: float64(i), Label: label})
	}
	if len(ticks) == 1 {
		ticks = append(ticks, chartdraw.Tick{Value: 1})
	}
	return &chart{
		Title: series.Step, Note: series.Metric, Lines: []line{measured},
		yUnit: series.Unit, xTicks: ticks, marks: marks[max(0, len(marks)-maxMarks):],
	}
}

// sparkline is drawn from zero, so that small noise looks small.
func sparkline(values []float64) string {
	levels := []rune("▁▂▃▄▅▆▇█")
	highest := slices.Max(values)
	marks := make([]rune, len(values))
	for i, value := range values {
		marks[i] = levels[0]
		if value > 0 {
			marks[i] = levels[int(math.Round(value/highest*float64(len(levels)-1)))]
		}
	}
	return string(marks)
}
