package compare

import (
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/words"
)

var (
	outcomeTones = map[Outcome]page.Tone{Same: page.Good, Regressed: page.Bad, HeadFailed: page.Bad, Incomparable: page.Warn, Inconclusive: page.Warn}
	statusTones  = map[status]page.Tone{regressed: page.Bad, improved: page.Good, unclear: page.Warn}
)

// Text writes the comparison for a terminal. Since the table of all metrics is
// long, the outcome is repeated after it.
func (c *Comparison) Text(w io.Writer, color bool) error {
	p := page.Terminal(color)
	c.layOut(p)
	if len(c.changes) > 0 {
		c.verdict(p)
	}
	_, err := io.WriteString(w, p.String())
	return err
}

// Markdown writes the comparison for a job summary or a pull request.
func (c *Comparison) Markdown(w io.Writer) error {
	p := page.Markdown()
	c.layOut(p)
	_, err := io.WriteString(w, p.String())
	return err
}

func (c *Comparison) verdict(p page.Page) {
	p.Title(page.Cell{Text: string(c.Outcome), Tone: outcomeTones[c.Outcome]},
		fmt.Sprintf("%s, %s against %s", c.scenario, words.Plural(c.headRuns, "head run"), words.Plural(c.baseRuns, "base run")))
	p.List(page.Cell{Text: "Why"}, c.Reasons)
}

func (c *Comparison) layOut(p page.Page) {
	c.verdict(p)
	p.List(page.Cell{Text: "Warnings", Tone: page.Warn}, c.warnings)
	if len(c.changes) == 0 {
		return
	}
	columns := slices.Concat(page.Columns("Step", "Metric"), page.Numbers("Base", "Head", "Change", "Allowed", "p"), page.Columns("Status"))
	gated, others := page.Table{Columns: columns}, page.Table{Columns: columns}
	for _, ch := range c.changes {
		if ch.Headline {
			gated.Add(ch.row())
		} else {
			others.Add(ch.row())
		}
	}
	p.Table(gated)
	rule := "Values are medians. A regression is worse by more than is allowed"
	if slices.ContainsFunc(c.changes, func(ch *change) bool { return ch.tested }) {
		rule += fmt.Sprintf(", with p below %g after correcting for the number of gated metrics", alpha)
	}
	p.Paragraph(rule + ".")
	p.Folded(words.Plural(len(others.Rows), "other metric")+", not gated", others)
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
