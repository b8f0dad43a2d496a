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
	p, rest := c.opening(page.Section{})
	if len(rest) > 0 {
		p.Sections = append(p.Sections, page.Section{Note: "Not shown: " + text.Plural(len(rest), "metric") + ". `scalesim compare --all` lists those that are not zero."})
	}
	return page.WriteText(w, color, p)
}

// AllText is Text with every metric. Since that is long, the outcome is repeated after it.
func (c *Comparison) AllText(w io.Writer, color bool) error {
	p, rest := c.opening(page.Section{})
	if len(c.changes) == 0 {
		return page.WriteText(w, color, p)
	}
	p.Sections = append(p.Sections, folded(rest, (*change).alwaysZero, "Zero in every run")...)
	return page.WriteText(w, color, p, c.verdict())
}

// Markdown writes the comparison for a job summary or a pull request.
func (c *Comparison) Markdown(w io.Writer) error {
	return page.WriteMarkdown(w, c.Page(page.Section{}, page.Section{}))
}

// Page is the whole comparison, with what hardly changed folded and what is equal left out. It finds places for the given sections.
func (c *Comparison) Page(curves, runs page.Section) page.Page {
	p, rest := c.opening(curves)
	p.Sections = slices.Concat(p.Sections, []page.Section{runs}, folded(rest, (*change).equal, "Equal on both sides"))
	return p
}

func folded(rest []*change, leftOut func(*change) bool, why string) (sections []page.Section) {
	var gated, others []*change
	for _, ch := range rest {
		switch {
		case leftOut(ch):
		case ch.Gated:
			gated = append(gated, ch)
		default:
			others = append(others, ch)
		}
	}
	sections = append(sections,
		page.Section{Title: text.Plural(len(gated), "gated metric") + " with no change that counts", Folded: true, Table: table(gated)},
		page.Section{Title: text.Plural(len(others), "other metric") + ", not gated", Folded: true, Table: table(others)})
	if n := len(rest) - len(gated) - len(others); n > 0 {
		sections = append(sections, page.Section{Note: why + ", and not listed: " + text.Plural(n, "metric") + "."})
	}
	return sections
}

func (c *Comparison) verdict() page.Page {
	return page.Page{
		Verdict:  page.Cell{Text: string(c.Outcome), Tone: outcomeTones[c.Outcome]},
		Subject:  fmt.Sprintf("%s, %s against %s", c.scenario, text.Plural(c.headRuns, "head run"), text.Plural(c.baseRuns, "base run")),
		Sections: []page.Section{{Title: "Why", Items: c.Reasons}},
	}
}

// opening has the verdict, what changed and the warnings. It also returns the metrics that it left out.
func (c *Comparison) opening(curves page.Section) (p page.Page, rest []*change) {
	p, shown := c.verdict(), c.notable()
	changed := page.Section{Table: table(shown)}
	if len(shown) > 0 {
		changed.Title = "What changed"
	}
	if len(c.changes) > 0 {
		changed.Note = c.rule(shown)
	}
	p.Sections = append(p.Sections, c.explanation(), curves, changed,
		page.Section{Title: "Sides", Items: c.sides}, page.Section{Title: "Warnings", Tone: page.Warn, Items: c.warnings})
	return p, slices.DeleteFunc(slices.Clone(c.changes), func(ch *change) bool { return slices.Contains(shown, ch) })
}

func (c *Comparison) rule(shown []*change) string {
	rule := "Values are medians. A regression is worse by more than is allowed"
	if slices.ContainsFunc(c.changes, func(ch *change) bool { return ch.tested }) {
		level := alpha
		if min(c.baseRuns, c.headRuns) < MinRuns {
			level = fewRunsAlpha
		}
		rule += fmt.Sprintf(", with p below %g after correcting for the number of gated metrics", level)
	}
	if !slices.ContainsFunc(shown, func(ch *change) bool { return ch.Gated && ch.status != higher && ch.status != lower }) {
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
		case ch.Gated:
			gated = append(gated, ch)
		case !ch.alwaysZero() && ch.sidesApart():
			others = append(others, ch)
		}
	}
	order := []status{regressed, unclear, missing, added, improved, higher, lower}
	slices.SortStableFunc(gated, func(a, b *change) int { return slices.Index(order, a.status) - slices.Index(order, b.status) })
	slices.SortStableFunc(others, func(a, b *change) int { return cmp.Compare(b.excess(), a.excess()) })
	furthest := others[:min(len(others), maxUngatedShown)]
	// Back in their own order, each step's rows are together.
	return append(gated, slices.DeleteFunc(slices.Clone(c.changes), func(ch *change) bool { return !slices.Contains(furthest, ch) })...)
}

func (c *change) alwaysZero() bool {
	return !slices.ContainsFunc(slices.Concat(c.base, c.head), func(value float64) bool { return value != 0 })
}

// equal goes by what a row would show: the same median, or a change of 0%.
func (c *change) equal() bool {
	if c.alwaysZero() || len(c.base) == 0 || len(c.head) == 0 {
		return c.alwaysZero()
	}
	from, to := digest.Median(c.base), digest.Median(c.head)
	return c.Unit.Format(from) == c.Unit.Format(to) || c.delta() == "0%"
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

func table(changes []*change) (t page.Table) {
	for _, ch := range changes {
		t = append(t, ch.row())
	}
	return t
}

func (c *change) row() page.Row {
	var delta, allowed, p string
	if len(c.base) > 0 && len(c.head) > 0 {
		delta = c.delta()
	}
	switch {
	case !c.Gated || len(c.base) == 0:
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
	return page.Row{
		page.Text("Step", c.Step), page.Text("Metric", c.Metric), page.Number("Base", c.spread(c.base)), page.Number("Head", c.spread(c.head)),
		page.Number("Change", delta), page.Number("Allowed", allowed), page.Number("p", p), page.Text("Status", string(c.status)).In(statusTones[c.status]),
	}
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
