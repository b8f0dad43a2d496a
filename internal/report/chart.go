package report

import (
	"fmt"
	"html/template"
	"math"
	"strconv"
	"strings"

	"github.com/go-analyze/charts/chartdraw"
	"github.com/go-analyze/charts/chartdraw/drawing"

	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

const (
	// labelPoints is the size at which text is measured. The style sheet draws
	// it a little smaller, since the reader's font is not the one measured.
	labelPoints = 9.5
	// maxLinePoints bounds the size of a chart however long the run was.
	maxLinePoints = 600
)

// chart is a plot with both axes starting at a round number. It is drawn with
// class names and no colours, so that the style sheet serves light and dark.
type chart struct {
	Title, Note string
	// Wide takes the page's width; other charts sit side by side.
	Wide  bool
	Lines []line

	xUnit, yUnit metric.Unit
	// xTicks replaces the round numbers on the x axis. They must span the data.
	xTicks []chartdraw.Tick
	// xFrom is where the data start; zero by default.
	xFrom float64
	// yTo is how high the y axis goes at least.
	yTo float64
	// short is for a wide chart that only accompanies another.
	short bool
	marks []mark
}

// line is one series. Those with a Name are in the legend.
type line struct {
	Name, Class        string
	x, y               []float64
	filled, dots, bare bool
}

// mark shades a range of x, or rules one value, with a label if there is room.
type mark struct {
	from, to     float64
	label, class string
}

func (l *line) add(x, y float64) { l.x, l.y = append(l.x, x), append(l.y, y) }

// SVG draws the chart. The library escapes the text in it.
func (c *chart) SVG() (template.HTML, error) {
	width, height := 340, 190
	if c.Wide {
		width, height = 1060, 300
	}
	if c.short {
		height = 130
	}
	xMax, yMax := c.xFrom, c.yTo
	for _, l := range c.Lines {
		for i := range l.x {
			xMax, yMax = max(xMax, l.x[i]), max(yMax, l.y[i])
		}
	}
	for _, m := range c.marks {
		xMax = max(xMax, m.to)
	}
	xTicks, yTicks := c.xTicks, roundTicks(0, yMax, c.yUnit, height/55)
	if xTicks == nil {
		xTicks = roundTicks(c.xFrom, xMax, c.xUnit, max(4, width/90))
	}

	series := []chartdraw.Series{gridAndMarks{marks: c.marks, grid: yTicks}}
	for _, l := range c.Lines {
		series = append(series, l.series())
	}
	top := 10
	if len(c.marks) > 0 {
		top = 24
	}
	axis := textStyle("axis")
	hidden := chartdraw.Hidden()
	var svg strings.Builder
	err := chartdraw.Chart{
		Width: width, Height: height, Series: series,
		Background: chartdraw.Style{ClassName: "clear", Padding: chartdraw.Box{Top: top, Left: 4, Right: 8, Bottom: 4, IsSet: true}},
		Canvas:     chartdraw.Style{ClassName: "clear"},
		XAxis:      chartdraw.XAxis{Style: axis, Ticks: xTicks, GridMajorStyle: hidden, GridMinorStyle: hidden},
		// The library's primary axis is on the right; its secondary one is on the left.
		YAxis: chartdraw.YAxis{Style: hidden, Ticks: yTicks},
		YAxisSecondary: chartdraw.YAxis{
			Style: textStyle("axis y"), Ticks: yTicks, GridMajorStyle: hidden, GridMinorStyle: hidden, Zero: chartdraw.GridLine{Style: hidden},
		},
	}.Render(chartdraw.SVG, &svg)
	if err != nil {
		return "", fmt.Errorf("draw %q: %w", c.Title, err)
	}
	// Inline SVG needs no namespaces, and without them the file holds no URL at all.
	_, body, _ := strings.Cut(svg.String(), "viewBox=")
	return template.HTML(`<svg role="img" aria-label="` + template.HTMLEscapeString(page.Line(c.Title)) + `" viewBox=` + body), nil
}

func textStyle(class string) chartdraw.Style {
	return chartdraw.Style{ClassName: class, FontStyle: chartdraw.FontStyle{FontSize: labelPoints}}
}

// series sets colours only to tell the library which parts to draw.
func (l line) series() chartdraw.Series {
	style := chartdraw.Style{ClassName: "line " + l.Class}
	if l.filled {
		style.FillColor = drawing.ColorBlack
	}
	if l.dots {
		style.DotWidth = 3
	}
	if l.bare {
		style.StrokeWidth = chartdraw.Disabled
	}
	x, y := thin(l.x, l.y)
	return chartdraw.ContinuousSeries{Style: style, XValues: x, YValues: y, YAxis: chartdraw.YAxisSecondary}
}

// thin bounds a line's points, keeping its ends and each stretch's lowest and
// highest value, so that a brief dip in a long run still shows.
func thin(x, y []float64) (keptX, keptY []float64) {
	if len(x) <= maxLinePoints {
		return x, y
	}
	var kept line
	kept.add(x[0], y[0])
	const stretches = maxLinePoints/2 - 1
	for s := range stretches {
		start, end := s*len(x)/stretches, (s+1)*len(x)/stretches
		low, high := start, start
		for i := start; i < end; i++ {
			if y[i] < y[low] {
				low = i
			}
			if y[i] > y[high] {
				high = i
			}
		}
		for _, i := range []int{min(low, high), max(low, high)} {
			kept.add(x[i], y[i])
		}
	}
	kept.add(x[len(x)-1], y[len(y)-1])
	return kept.x, kept.y
}

// roundTicks covers a range with round numbers, in about the given number of intervals.
func roundTicks(from, to float64, unit metric.Unit, intervals int) []chartdraw.Tick {
	// No real measurement is outside these bounds, but an edited file may be.
	from, to = min(max(from, 0), 1e15), min(max(to, 0), 1e15)
	scale, suffix, smallest := 1.0, "", 1.0
	switch {
	case unit == metric.Seconds && to < 1:
		scale, suffix = 0.001, "ms"
	case unit == metric.Seconds && to > 3*3600:
		scale, suffix, smallest = 3600, "h", 0.01
	case unit == metric.Seconds && to > 300:
		scale, suffix, smallest = 60, "m", 0.01
	case unit == metric.Seconds:
		suffix, smallest = "s", 0.01
	case unit == metric.Bytes && to > 4<<30:
		scale, suffix = 1<<30, "Gi"
	case unit == metric.Bytes:
		scale, suffix = 1<<20, "Mi"
	case unit == metric.Percent:
		suffix = "%"
	}
	from, to = from/scale, to/scale
	rough := max((to-from)/float64(intervals), smallest, to/1e6)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor*1.3 >= rough {
			step *= factor
			break
		}
	}
	first := math.Floor(from / step)
	last := max(math.Ceil(to/step), first+1)
	var ticks []chartdraw.Tick
	for i := first; i <= last; i++ {
		label := strconv.FormatFloat(math.Round(i*step*100)/100, 'f', -1, 64)
		if step >= 1 {
			label = text.Number(int(math.Round(i * step)))
		}
		ticks = append(ticks, chartdraw.Tick{Value: i * step * scale, Label: label + suffix})
	}
	return ticks
}

// gridAndMarks draws the grid and the marks. It is a series so that the library
// gives it the scales, and the first one so that it lies under the others.
type gridAndMarks struct {
	marks []mark
	grid  []chartdraw.Tick
}

func (gridAndMarks) GetName() string               { return "grid" }
func (gridAndMarks) GetYAxis() chartdraw.YAxisType { return chartdraw.YAxisSecondary }
func (gridAndMarks) GetStyle() chartdraw.Style     { return chartdraw.Style{} }
func (gridAndMarks) Validate() error               { return nil }

func (b gridAndMarks) Render(r chartdraw.Renderer, box chartdraw.Box, xScale, yScale chartdraw.Range, defaults chartdraw.Style) {
	rule := func(class string, x0, y0, x1, y1 int) {
		r.ResetStyle()
		r.SetClassName(class)
		r.MoveTo(x0, y0)
		r.LineTo(x1, y1)
		r.Stroke()
	}
	for _, tick := range b.grid[1:] {
		y := box.Bottom - yScale.Translate(tick.Value)
		rule("grid", box.Left, y, box.Right, y)
	}
	var labelled [][2]int
	for _, m := range b.marks {
		left, right := box.Left+xScale.Translate(m.from), box.Left+xScale.Translate(m.to)
		if right > left {
			shade := chartdraw.Box{Top: box.Top, Bottom: box.Bottom, Left: left, Right: right}
			chartdraw.Draw.Box(r, shade, chartdraw.Style{ClassName: "shade " + m.class})
		}
		if right == left || len(b.marks) <= maxPlainMarks { // more would hide the lines
			rule("edge "+m.class, left, box.Top-16, left, box.Bottom)
		}

		// Earlier marks get the room for labels first.
		style, label := textStyle("label "+m.class).InheritFrom(defaults), page.Shorten(page.Line(m.label), 28)
		width := chartdraw.Draw.MeasureText(r, label, style).Width()
		start := min(left+4, box.Right-width)
		free := label != ""
		for _, taken := range labelled {
			free = free && (start > taken[1]+4 || start+width < taken[0]-4)
		}
		if free {
			labelled = append(labelled, [2]int{start, start + width})
			chartdraw.Draw.Text(r, label, start, box.Top-6, style)
		}
	}
}
