package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Bounds that keep a chart legible however many steps there are.
const (
	maxMarks      = 200
	maxPlainMarks = 40
)

//go:embed figures.html
var figureSource string

// figureTemplates is parsed on first use, since every control-plane child is this binary too.
var figureTemplates = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("").Funcs(template.FuncMap{"line": page.Line}).Parse(figureSource))
})

func drawFigure(name string, figure any) (template.HTML, error) {
	var out strings.Builder
	err := figureTemplates().ExecuteTemplate(&out, name, figure)
	return template.HTML(out.String()), err
}

// headlines are the large numbers at the top of a page, each labelled by its column.
type headlines page.Row

func (h headlines) HTML() (template.HTML, error) { return drawFigure("headlines", h) }
func (c *chart) HTML() (template.HTML, error)    { return drawFigure("chart", c) }
func (b *bars) HTML() (template.HTML, error)     { return drawFigure("bars", b) }
func (m *nodeMap) HTML() (template.HTML, error)  { return drawFigure("nodemap", m) }

// overview has the headlines and the timeline.
func overview(v view) page.Section {
	peak, highest := 0, map[string]metric.Value{}
	for _, point := range v.Series {
		peak = max(peak, point.Ready)
	}
	for i := range v.Steps {
		peak = max(peak, v.Steps[i].Pods.Ready)
		for _, value := range metric.Of(&v.Steps[i]) {
			if value.Headline != "" && value.Value > highest[value.Headline].Value {
				highest[value.Headline] = value
			}
		}
	}
	for _, value := range metric.OfRun(v.Result) {
		highest[value.Headline] = value
	}
	var top headlines
	add := func(value float64, label, text string) {
		if value > 0 {
			top = append(top, page.Text(label, text))
		}
	}
	add(float64(peak), "pods Ready at the peak", text.Number(peak))
	for _, entry := range metric.Catalogue() {
		if value, ok := highest[entry.Headline]; ok && entry.Headline != "" {
			add(value.Value, entry.Headline, formatValue(value))
		}
	}
	add(v.SetupSeconds, "setup", seconds(v.SetupSeconds))
	if top == nil {
		return page.Section{Figures: timeline(v.Result)}
	}
	return page.Section{Figures: append([]page.Figure{top}, timeline(v.Result)...)}
}

// timeline charts the pods, and the nodes too if any were lost on the way.
func timeline(r *result.Result) []page.Figure {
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
	if !lostNodes && !r.NodesGrew() {
		return []page.Figure{pods}
	}
	return []page.Figure{pods, &chart{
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

func histograms(rows []*stepRow) (charts []page.Figure) {
	for _, row := range rows {
		span, ok := row.Latency.Main()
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

// bars is a horizontal bar chart. Keys name the parts of each bar.
type bars struct {
	Title string
	// Plain has no colour, which the keys of a chart beside it would give a meaning.
	Plain   bool
	Keys    []string
	Bars    []bar
	longest float64
}

type bar struct {
	Label, Value string
	Parts        []barPart
}

type barPart struct {
	Title string
	Size  float64
}

func (b *bars) add(label, value string, parts ...barPart) {
	length := 0.0
	for _, part := range parts {
		length += max(0, part.Size)
	}
	b.Bars, b.longest = append(b.Bars, bar{label, value, parts}), max(b.longest, length)
}

// Percent is a size as a share of the longest bar.
func (b *bars) Percent(size float64) float64 { return 100 * (size / b.longest) }

// timeShares splits the time that each step's pods took to start by who was being
// waited for. It uses means because, unlike percentiles, they add up.
func timeShares(rows []*stepRow) []page.Figure {
	figure := &bars{Title: "Mean time per pod", Keys: []string{"controller: request to created", "scheduler: created to bound", "KWOK: bound to Ready"}}
	for _, row := range rows {
		var parts []barPart
		total := 0.0
		for i, span := range []*result.Distribution{row.Latency.PodCreated, row.Latency.PodBound, row.Latency.PodStarted} {
			owner, _, _ := strings.Cut(figure.Keys[i], ":")
			mean := ptr.Deref(span, result.Distribution{}).Mean
			parts, total = append(parts, barPart{owner + " " + seconds(mean), mean}), total+mean
		}
		if total > 0 {
			figure.add(row.label, seconds(total), parts...)
		}
	}
	if len(figure.Bars) == 0 {
		return nil
	}
	return []page.Figure{figure}
}

func cycleCharts(rows []*stepRow) (charts []page.Figure) {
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
