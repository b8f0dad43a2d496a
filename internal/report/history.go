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
	maxListedRuns  = 50
	maxStudyCharts = 24
	sparklineRuns  = 20
)

var errNoRuns = errors.New("there are no results to report")

// study is a set of runs that can be read together: a history or a sweep.
type study struct {
	Kind, Title, Subtitle string
	Explanation           string
	Findings, Warnings    []string
	Metrics, Runs         page.Table
	RunsLabel             string
	Charts                []*chart
	ChartsNote            string
}

// HistoryText writes many results for a terminal: for each scenario its history
// or, where one parameter varies, how cost grows with it.
func HistoryText(w io.Writer, runs []result.Stored) error {
	return writeStudies(w, page.Terminal(false), runs)
}

// HistoryMarkdown is HistoryText as Markdown.
func HistoryMarkdown(w io.Writer, runs []result.Stored) error {
	return writeStudies(w, page.Markdown(), runs)
}

// HistoryHTML is HistoryText as one self-contained page, with charts.
func HistoryHTML(w io.Writer, runs []result.Stored) error {
	if len(runs) == 0 {
		return errNoRuns
	}
	return render(w, "history.html", studies(runs))
}

func writeStudies(w io.Writer, p page.Page, runs []result.Stored) error {
	if len(runs) == 0 {
		return errNoRuns
	}
	for _, s := range studies(runs) {
		p.Title(page.Cell{Text: s.Kind}, s.Title+" ("+s.Subtitle+")")
		p.List(page.Cell{Text: "Findings", Tone: page.Warn}, s.Findings)
		p.List(page.Cell{Text: "Warnings", Tone: page.Warn}, s.Warnings)
		if len(s.Metrics.Rows) > 0 {
			p.Table(s.Metrics)
			p.Paragraph(s.Explanation)
		}
		p.Folded(s.RunsLabel, s.Runs)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// studies sorts runs into sets within which only time, or one parameter, varies.
func studies(runs []result.Stored) []*study {
	runs = slices.SortedStableFunc(slices.Values(runs), func(a, b result.Stored) int { return a.Started.Compare(b.Started) })
	var list []*study
	kind := func(r *result.Result) string {
		return fmt.Sprintf("%q %q %q %s", r.Scenario, r.Environment.Profile, r.Sweep, digest.TimeScale(r))
	}
	for _, alike := range partition(runs, kind) {
		swept := sweptParam(alike)
		for _, set := range partition(alike, func(r *result.Result) string { return digest.Params(r, swept) }) {
			var s *study
			if len(digest.Distinct(set, func(r *result.Result) string { return digest.Param(r, swept) })) > 1 {
				s = newStudy("sweep", set, swept)
				s.addSweep(set, swept)
			} else {
				s = newStudy("history", set, "")
				s.addHistory(set)
			}
			if len(s.Charts) > maxStudyCharts {
				s.Charts = s.Charts[:maxStudyCharts]
				s.ChartsNote = fmt.Sprintf("%d metrics are drawn; the table has the rest.", maxStudyCharts)
			}
			list = append(list, s)
		}
	}
	return list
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

func newStudy(kind string, runs []result.Stored, swept string) *study {
	first := runs[0].Result
	s := &study{Kind: kind, Title: first.Scenario, RunsLabel: "Runs"}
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
	s.Subtitle = strings.Join(facts, ", ")

	if failed := len(where(runs, func(r result.Stored) bool { return r.Verdict != result.Passed })); failed > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%d of %s did not pass; only steps that passed are counted", failed, text.Plural(len(runs), "run")))
	}
	if shaky := len(where(runs, func(r result.Stored) bool { return len(r.Unreliable) > 0 })); shaky > 0 {
		s.Warnings = append(s.Warnings, fmt.Sprintf("%d of %s had unreliable timings", shaky, text.Plural(len(runs), "run")))
	}
	if machines := digest.Distinct(runs, digest.Machine); len(machines) > 1 {
		s.Warnings = append(s.Warnings, "the runs come from different machines: "+strings.Join(machines, "; "))
	}

	s.Runs.Columns = slices.Concat(page.Numbers("Run"), page.Columns("Started", swept, "Verdict"), page.Numbers("Time"), page.Columns("File", "Note"))
	if len(runs) > maxListedRuns {
		s.RunsLabel = fmt.Sprintf("The last %d runs", maxListedRuns)
	}
	for i := max(0, len(runs)-maxListedRuns); i < len(runs); i++ {
		run := runs[i]
		var value, note string
		if swept != "" {
			value = digest.Param(run.Result, swept)
		}
		if run.Verdict != result.Passed {
			note = digest.Failure(run.Result)
		} else if len(run.Unreliable) > 0 {
			note = "unreliable: " + run.Unreliable[0]
		}
		s.Runs.Add(page.Cells(strconv.Itoa(i+1), timestamp(run.Started), value),
			[]page.Cell{verdictCell(run.Verdict)}, page.Cells(seconds(run.Seconds), run.Path, note))
	}
	return s
}

func (s *study) addHistory(runs []result.Stored) {
	s.Explanation = "Runs are in order, oldest first. Change is the latest run against the median of the earlier ones; scalesim compare says whether it is more than noise."
	s.Metrics.Columns = slices.Concat(page.Columns("Step", "Metric"), page.Numbers("Min", "Median", "Max", "Latest", "Change"), page.Columns("Trend"))
	for _, series := range digest.Collect(runs) {
		if !series.Headline {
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
		s.Metrics.Add(page.Cells(series.Step, series.Metric, format(slices.Min(values)), format(digest.Median(values)),
			format(slices.Max(values)), latest, change, sparkline(values[max(0, len(values)-sparklineRuns):])))
		s.Charts = append(s.Charts, historyChart(series, runs))
	}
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
