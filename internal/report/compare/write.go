package compare

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

var (
	outcomeTones = map[Outcome]page.Tone{Same: page.Good, Regressed: page.Bad, HeadFailed: page.Bad, Incomparable: page.Warn, Inconclusive: page.Warn}
	statusTones  = map[status]page.Tone{regressed: page.Bad, improved: page.Good, unclear: page.Warn}
)

// maxUngatedShown keeps the noise of many small metrics from burying the gated ones.
const maxUngatedShown = 12

// Text writes the comparison for a terminal, which cannot fold: what did not change is only counted.
func (c *Comparison) Text(w io.Writer, color bool) error {
	p := page.Terminal(color)
	if rest := c.lead(p); len(rest) > 0 {
		p.Paragraph("Not shown: " + text.Plural(len(rest), "metric") + ". `scalesim compare --all` lists those that are not zero.")
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// AllText is Text with every metric. Since that is long, the outcome is repeated after it.
func (c *Comparison) AllText(w io.Writer, color bool) error {
	p := page.Terminal(color)
	c.LayOut(p)
	if len(c.changes) > 0 {
		c.verdict(p)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// Markdown writes the comparison for a job summary or a pull request.
func (c *Comparison) Markdown(w io.Writer) error {
	p := page.Markdown()
	c.LayOut(p)
	_, err := io.WriteString(w, p.String())
	return err
}

// LayOut writes the whole comparison, with what did not change folded.
func (c *Comparison) LayOut(p page.Page) {
	var gated, others []*change
	zeros := 0
	for _, ch := range c.lead(p) {
		switch {
		case ch.alwaysZero():
			zeros++
		case ch.Headline:
			gated = append(gated, ch)
		default:
			others = append(others, ch)
		}
	}
	p.Folded(text.Plural(len(gated), "gated metric")+" with no change that counts", table(gated))
	p.Folded(text.Plural(len(others), "other metric")+", not gated", table(others))
	if zeros > 0 {
		p.Paragraph("Zero in every run, and not listed: " + text.Plural(zeros, "metric") + ".")
	}
}

func (c *Comparison) verdict(p page.Page) {
	p.Title(page.Cell{Text: string(c.Outcome), Tone: outcomeTones[c.Outcome]},
		fmt.Sprintf("%s, %s against %s", c.scenario, text.Plural(c.headRuns, "head run"), text.Plural(c.baseRuns, "base run")))
	p.List(page.Cell{Text: "Why"}, c.Reasons)
}

// lead writes the verdict, what changed and the warnings. It returns the metrics that it left out.
func (c *Comparison) lead(p page.Page) (rest []*change) {
	c.verdict(p)
	shown := c.notable()
	if len(shown) > 0 {
		p.Heading("What changed")
		p.Table(table(shown))
	}
	if len(c.changes) > 0 {
		p.Paragraph(c.rule(shown))
	}
	p.List(page.Cell{Text: "Sides"}, c.sides)
	p.List(page.Cell{Text: "Warnings", Tone: page.Warn}, c.warnings)
	return slices.DeleteFunc(slices.Clone(c.changes), func(ch *change) bool { return slices.Contains(shown, ch) })
}

func (c *Comparison) rule(shown []*change) string {
	rule := "Values are medians. A regression is worse by more than is allowed"
	if slices.ContainsFunc(c.changes, func(ch *change) bool { return ch.tested }) {
		rule += fmt.Sprintf(", with p below %g after correcting for the number of gated metrics", alpha)
	}
	if !slices.ContainsFunc(shown, func(ch *change) bool { return ch.Headline }) {
		return "No gated metric has a change that counts. " + rule + "."
	}
	return rule + "."
}

// notable picks the gated metrics that changed, worst first, and then the others that moved furthest.
func (c *Comparison) notable() []*change {
	var gated, others []*change
	for _, ch := range c.changes {
		switch {
		case ch.status == unchanged:
		case ch.Headline:
			gated = append(gated, ch)
		case !ch.alwaysZero() && ch.sidesApart():
			others = append(others, ch)
		}
	}
	order := []status{regressed, unclear, missing, added, improved}
	slices.SortStableFunc(gated, func(a, b *change) int { return slices.Index(order, a.status) - slices.Index(order, b.status) })
	slices.SortStableFunc(others, func(a, b *change) int { return cmp.Compare(b.excess(), a.excess()) })
	return append(gated, others[:min(len(others), maxUngatedShown)]...)
}

func (c *change) alwaysZero() bool {
	return !slices.ContainsFunc(slices.Concat(c.base, c.head), func(value float64) bool { return value != 0 })
}

// sidesApart stands in for a test of noise, which only gated metrics get: no run of one side is among the other's.
func (c *change) sidesApart() bool {
	return len(c.base) == 0 || len(c.head) == 0 || slices.Max(c.base) < slices.Min(c.head) || slices.Max(c.head) < slices.Min(c.base)
}

// excess is how many times its tolerance the median moved, or 0 if a side lacks the metric.
func (c *change) excess() float64 {
	if len(c.base) == 0 || len(c.head) == 0 {
		return 0
	}
	return math.Abs(c.worsening()) / c.tolerance
}

func table(changes []*change) page.Table {
	t := page.Table{Columns: slices.Concat(page.Columns("Step", "Metric"), page.Numbers("Base", "Head", "Change", "Allowed", "p"), page.Columns("Status"))}
	for _, ch := range changes {
		t.Add(ch.row())
	}
	return t
}

func (c *change) row() []page.Cell {
	var delta, allowed, p string
	if len(c.base) > 0 && len(c.head) > 0 {
		delta = c.delta()
	}
	switch {
	case !c.Headline || len(c.base) == 0:
	case c.Unit == metric.Percent:
		allowed = fmt.Sprintf("%.1f points", c.tolerance)
	default:
		allowed = c.Unit.Format(c.tolerance)
	}
	switch {
	case c.tested && c.p < 0.001:
		p = "<0.001"
	case c.tested:
		p = fmt.Sprintf("%.3f", c.p)
	}
	return append(page.Cells(c.Step, c.Metric, c.spread(c.base), c.spread(c.head), delta, allowed, p),
		page.Cell{Text: string(c.status), Tone: statusTones[c.status]})
}

// spread writes the median and how far the furthest run is from it.
func (c *change) spread(values []float64) string {
	if len(values) == 0 {
		return "-"
	}
	median := digest.Median(values)
	if len(values) == 1 || median == 0 {
		return c.Unit.Format(median)
	}
	furthest := max(slices.Max(values)-median, median-slices.Min(values))
	return fmt.Sprintf("%s ±%2.0f%%", c.Unit.Format(median), furthest/math.Abs(median)*100)
}
