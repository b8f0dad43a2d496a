package report

import (
	"bytes"
	"cmp"
	"embed"
	"fmt"
	"html/template"
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bounds that keep the page small and legible however many steps there are.
const (
	maxHTMLRows      = 200
	maxDetailedSteps = 12
	maxMarks         = 200
	maxPlainMarks    = 40
)

//go:embed html
var htmlFiles embed.FS

// templates is parsed on first use, since every control-plane child is this binary too.
var templates = sync.OnceValues(func() (*template.Template, error) {
	return template.New("").Funcs(template.FuncMap{
		"line":     page.Line,
		"lines":    page.Lines,
		"repeated": repeatsRowAbove,
	}).ParseFS(htmlFiles, "html/*")
})

// repeatsRowAbove lets a table name a step once for all of its rows.
func repeatsRowAbove(t page.Table, row int) bool {
	return row > 0 && t.Columns[0].Name == "Step" && t.Rows[row][0] == t.Rows[row-1][0]
}

func render(w io.Writer, name string, view any) error {
	t, err := templates()
	if err != nil {
		return err
	}
	var buf bytes.Buffer
	if err := t.ExecuteTemplate(&buf, name, view); err != nil {
		return err
	}
	_, err = buf.WriteTo(w)
	return err
}

type runView struct {
	*result.Result
	Outcome                       page.Cell
	Subtitle, Diagnosis           string
	Figures                       []figure
	Timeline, Histograms, Repeats []*chart
	Queues                        []queueSection
	Shares, CPU, Memory           []bar
	// StepsNote and DetailNote say what was left out.
	StepsNote, DetailNote string

	StepTable, FailedChecks, Checks, Faults, Latency page.Table
	Recoveries, Likeness                             page.Table
	API, StepUsage, Scraped, States, Facts           page.Table
	Degraded, Controllers                            page.Table
	Saved                                            []fileGroup
}

// figure is a headline number.
type figure struct{ Value, Label string }

// bar is a row of a horizontal bar chart.
type bar struct {
	Label, Value string
	Parts        []barPart
}

type barPart struct {
	Class, Title string
	// Size is in the data's unit until scaleBars makes it a percentage of the longest bar.
	Size float64
}

// HTML writes one self-contained page, with no script and nothing remote.
func HTML(w io.Writer, r *result.Result) error {
	rows := stepRows(r)
	listed := mostNotable(rows, maxHTMLRows)
	// Each section picks among the steps that have something to show in it.
	cut := false
	detailed := func(has func(stepRow) bool) []stepRow {
		candidates := where(rows, has)
		cut = cut || len(candidates) > maxDetailedSteps
		return mostNotable(candidates, maxDetailedSteps)
	}
	timed := detailed(func(s stepRow) bool { return len(s.Latency.Spans()) > 0 })
	view := runView{
		Result:       r,
		Outcome:      verdictCell(r.Verdict),
		Subtitle:     timestamp(r.Started),
		Diagnosis:    diagnosis(r),
		Figures:      figures(r),
		Timeline:     timeline(r),
		Histograms:   histograms(timed),
		Repeats:      cycleCharts(detailed(func(s stepRow) bool { return len(s.Cycles) > 1 })),
		Queues:       queueSections(rows),
		Shares:       shares(timed),
		StepsNote:    omitted(len(listed), len(rows)),
		StepTable:    stepTable(listed),
		FailedChecks: checkTable(listed, func(c result.Check) bool { return isProblem(c.Verdict) }),
		Checks:       checkTable(listed, func(result.Check) bool { return true }),
		Faults:       faultTable(listed),
		Degraded:     degradedTable(listed),
		Recoveries:   recoveryTable(listed, maxHTMLRows),
		Likeness:     likenessTable(listed),
		Latency:      latencyTable(timed),
		API:          apiTable(detailed(func(s stepRow) bool { return len(s.API) > 0 }), anyClient),
		StepUsage:    stepUsageTable(detailed(func(s stepRow) bool { return len(s.Components) > 0 })),
		Scraped:      scrapedTable(detailed(func(s stepRow) bool { return len(s.Scraped) > 0 })),
		Controllers:  controllerTable(detailed(func(s stepRow) bool { return slices.ContainsFunc(s.Controllers, hadWork) })),
		Saved:        fileGroups(r),
		States:       stateTable(detailed(func(s stepRow) bool { return len(s.States) > 0 })),
		Facts:        environmentTable(r),
	}
	if cut {
		view.DetailNote = fmt.Sprintf("The sections below cover at most %d steps each: those that failed, then the slowest.", maxDetailedSteps)
	}
	for _, usage := range r.Components {
		memory := float64(usage.PeakMemoryBytes)
		view.CPU = append(view.CPU, bar{usage.Name, metric.Seconds.Format(usage.CPUSeconds), []barPart{{Class: "c0", Size: usage.CPUSeconds}}})
		view.Memory = append(view.Memory, bar{usage.Name, metric.Bytes.Format(memory), []barPart{{Class: "c3", Size: memory}}})
	}
	scaleBars(view.Shares)
	scaleBars(view.CPU)
	scaleBars(view.Memory)
	return render(w, "run.html", view)
}

func figures(r *result.Result) []figure {
	var list []figure
	add := func(value float64, text, label string) {
		if value > 0 {
			list = append(list, figure{text, label})
		}
	}
	var peak int
	var rate, p99 float64
	for _, point := range r.Series {
		peak = max(peak, point.Ready)
	}
	for i := range r.Steps {
		step := &r.Steps[i]
		peak = max(peak, step.Pods.Ready)
		if ready := step.Latency.PodReady; ready != nil {
			rate, p99 = max(rate, step.PodsPerSecond), max(p99, ready.P99)
		}
	}
	add(float64(r.Nodes), text.Number(r.Nodes), "nodes")
	if r.PeakNodes != nil && r.NodeHours != nil {
		add(float64(*r.PeakNodes-r.Nodes), text.Number(*r.PeakNodes), "nodes at the peak")
		add(*r.NodeHours, metric.Hours.Format(*r.NodeHours), "node-hours")
	}
	add(float64(peak), text.Number(peak), "pods Ready at the peak")
	add(rate, fmt.Sprintf("%.1f", rate), "pods a second, best step")
	add(p99, metric.Seconds.Format(p99), "podReady p99, worst step")
	add(r.SetupSeconds, seconds(r.SetupSeconds), "setup")
	add(r.Seconds, seconds(r.Seconds), "whole run")
	return list
}

// timeline charts the pods, and the nodes too if any were lost on the way.
func timeline(r *result.Result) []*chart {
	if len(r.Series) == 0 {
		return nil
	}
	created, bound := line{Name: "created", Class: "c0 thick"}, line{Name: "bound", Class: "c1"}
	ready, completed := line{Name: "Ready", Class: "c2", filled: true}, line{Name: "completed", Class: "c3"}
	nodes := line{Class: "c0"}
	lostNodes := false
	for i, point := range r.Series {
		created.add(point.At, float64(point.Created))
		bound.add(point.At, float64(point.Bound))
		ready.add(point.At, float64(point.Ready))
		completed.add(point.At, float64(point.Completed))
		nodes.add(point.At, float64(point.NodesReady))
		lostNodes = lostNodes || i > 0 && point.NodesReady < r.Series[i-1].NodesReady
	}
	pods := &chart{
		Title: "Pods over time", Wide: true, Lines: []line{created, bound, ready},
		xUnit: metric.Seconds, yUnit: metric.Count,
	}
	pods.marks, pods.Note = stepMarks(r)
	if slices.Max(completed.y) > 0 {
		pods.Lines = append(pods.Lines, completed)
	}
	for _, key := range []line{{Name: "fault", Class: "fault"}, {Name: "step that did not pass", Class: "problem"}} {
		if slices.ContainsFunc(pods.marks, func(m mark) bool { return m.class == key.Class }) {
			pods.Lines = append(pods.Lines, key)
		}
	}
	if !lostNodes && (r.PeakNodes == nil || *r.PeakNodes <= r.Nodes) {
		return []*chart{pods}
	}
	return []*chart{pods, {
		Title: "Nodes Ready", Wide: true, short: true, Lines: []line{nodes},
		xUnit: metric.Seconds, yUnit: metric.Count, marks: where(pods.marks, func(m mark) bool { return m.class != "step" }),
	}}
}

// stepMarks lists problems, then faults, then the longest other steps, which is
// the order in which they get the room for a label. The note says if some were left out.
func stepMarks(r *result.Result) (marks []mark, note string) {
	for i := range r.Steps {
		step := &r.Steps[i]
		m := mark{step.Start, step.Start + step.Seconds, step.Name, "step"}
		switch {
		case step.Verdict == result.Skipped:
			continue
		case step.Verb == "repeat" || step.Verb == "parallel":
			// Shading it would hide which of its steps is to blame.
		case isProblem(step.Verdict):
			m.class = "problem"
		case step.Fault != nil:
			m.class = "fault"
		}
		marks = append(marks, m)
	}
	rank := map[string]int{"problem": 0, "fault": 1, "step": 2}
	slices.SortStableFunc(marks, func(a, b mark) int {
		return cmp.Or(rank[a.class]-rank[b.class], cmp.Compare(b.to-b.from, a.to-a.from))
	})
	notable := len(where(marks, func(m mark) bool { return m.class != "step" }))
	if limit := min(max(notable, maxPlainMarks), maxMarks); len(marks) > limit {
		return marks[:limit], fmt.Sprintf("%d of %s marked", limit, text.Plural(len(marks), "step"))
	}
	return marks, ""
}

func histograms(rows []stepRow) []*chart {
	var charts []*chart
	for _, row := range rows {
		span, ok := mainSpan(row.Step)
		if !ok || len(span.Histogram) == 0 {
			continue
		}
		outline := line{Class: "c0 solid", filled: true}
		// Samples that are all equal still get a bar that can be seen.
		width := max(span.Max-span.Min, 0.001, span.Max/1000) / float64(len(span.Histogram))
		outline.add(span.Min, 0)
		for i, count := range span.Histogram {
			outline.add(span.Min+float64(i)*width, float64(count))
			outline.add(span.Min+float64(i+1)*width, float64(count))
		}
		outline.add(span.Min+float64(len(span.Histogram))*width, 0)
		charts = append(charts, &chart{
			Title: row.label, Note: span.Name + ", " + text.Plural(span.Count, "pod"),
			Lines: []line{outline}, xUnit: metric.Seconds, yUnit: metric.Count, xFrom: span.Min,
			marks: []mark{{span.P99, span.P99, "p99", "quantile"}, {span.P50, span.P50, "p50", "quantile"}},
		})
	}
	return charts
}

// shares splits each step's podReady by who was being waited for. It uses
// means because, unlike percentiles, they add up.
func shares(rows []stepRow) []bar {
	var bars []bar
	for _, row := range rows {
		b, total := bar{Label: row.label}, 0.0
		owners := []string{"controller", "scheduler", "KWOK"}
		for i, span := range []*result.Distribution{row.Latency.PodCreated, row.Latency.PodBound, row.Latency.PodStarted} {
			if span != nil && span.Mean > 0 {
				b.Parts = append(b.Parts, barPart{fmt.Sprint("c", i), owners[i] + " " + metric.Seconds.Format(span.Mean), span.Mean})
				total += span.Mean
			}
		}
		b.Value = metric.Seconds.Format(total)
		if total > 0 {
			bars = append(bars, b)
		}
	}
	return bars
}

func scaleBars(bars []bar) {
	longest := 0.0
	for _, b := range bars {
		length := 0.0
		for _, part := range b.Parts {
			length += part.Size
		}
		longest = max(longest, length)
	}
	for _, b := range bars {
		for i := range b.Parts {
			if longest > 0 {
				b.Parts[i].Size *= 100 / longest
			}
		}
	}
}

func cycleCharts(rows []stepRow) []*chart {
	var charts []*chart
	for _, row := range rows {
		length, objects := line{Class: "c0"}, line{Class: "c1"}
		memory := map[string]*line{}
		for _, cycle := range row.Cycles {
			iteration := float64(cycle.Iteration)
			length.add(iteration, cycle.Seconds)
			objects.add(iteration, float64(cycle.Objects))
			for process, used := range cycle.MemoryBytes {
				if memory[process] == nil {
					memory[process] = &line{Name: process}
				}
				memory[process].add(iteration, float64(used))
			}
		}
		add := func(note string, unit metric.Unit, lines ...line) {
			charts = append(charts, &chart{Title: row.label, Note: note, Lines: lines, xUnit: metric.Count, yUnit: unit})
		}
		add("time by iteration", metric.Seconds, length)
		var lines []line
		for i, process := range slices.Sorted(maps.Keys(memory)) {
			memory[process].Class = fmt.Sprint("c", i%4)
			lines = append(lines, *memory[process])
		}
		if lines != nil {
			add("memory by iteration", metric.Bytes, lines...)
		}
		if slices.Max(objects.y) > 0 {
			add("objects by iteration", metric.Count, objects)
		}
	}
	return charts
}
