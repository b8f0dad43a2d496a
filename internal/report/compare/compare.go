// Package compare judges whether one set of runs is worse than another.
package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Options says how much worse is too much. The zero value leaves that to each metric's entry.
type Options struct {
	// Threshold replaces the share by which a median must change, except for a percentage.
	Threshold *float64
	// FloorSeconds replaces the amount by which a time must change.
	FloorSeconds *float64
}

// Validate refuses options under which the gate would mean nothing.
func (o Options) Validate() error {
	invalid := func(value *float64) bool { return value != nil && (!(*value >= 0) || math.IsInf(*value, 0)) }
	switch {
	case invalid(o.Threshold):
		return fmt.Errorf("the threshold must be 0%% or more, not %g%%", *o.Threshold*100)
	case invalid(o.FloorSeconds):
		return fmt.Errorf("the floor must be 0s or more, not %gs", *o.FloorSeconds)
	}
	return nil
}

// tolerance is the largest change from a value that is no regression.
func (o Options) tolerance(entry *metric.Entry, from float64) float64 {
	threshold, floor := entry.Threshold, entry.Floor
	if o.Threshold != nil && entry.Unit != metric.Percent {
		threshold = *o.Threshold
	}
	if o.FloorSeconds != nil && entry.Unit == metric.Seconds {
		floor = *o.FloorSeconds
	}
	return max(threshold*math.Abs(from), floor)
}

// Outcome is a comparison's verdict.
type Outcome string

// The outcomes.
const (
	// Same means that nothing gated got worse. Some of it may have got better.
	Same Outcome = "no regression"
	// Regressed means that a gated metric got worse.
	Regressed Outcome = "regressed"
	// Inconclusive means that a gated metric looks worse, but noise could
	// explain it, or that the runs could not have shown a regression.
	Inconclusive Outcome = "inconclusive"
	// HeadFailed means that a head run did not pass.
	HeadFailed Outcome = "head failed"
	// Incomparable means that the two sides did not measure the same thing.
	Incomparable Outcome = "not comparable"
)

// Comparison is the verdict and the evidence for it.
type Comparison struct {
	Outcome Outcome
	// Reasons says why the outcome is not Same.
	Reasons []string
	// Base and Head are the runs, those that did not pass included.
	Base, Head []result.Stored

	scenario           string
	baseRuns, headRuns int
	// versus says that one command ran both sides, and sides which values each had.
	versus bool
	sides  []string
	// baseFailures is kept only for such runs, in which no failure may be left out.
	baseFailures []string
	warnings     []string
	changes      []*change
}

// Compare judges head against base.
func Compare(base, head []result.Stored, o Options) *Comparison {
	base, head, same := separate(base, head)
	c := &Comparison{Base: base, Head: head, headRuns: len(head)}
	if len(head) > 0 {
		c.scenario = head[0].Scenario
	}
	if c.compareAudits(base, head) {
		return c
	}
	varied := variedParams(slices.Concat(base, head))
	c.versus = len(varied) > 0
	if c.versus && len(base) > 0 {
		c.scenario = cmp.Or(c.scenario, base[0].Scenario)
		c.sides = describeSides(base, head, varied)
	}
	for _, run := range head {
		if run.Verdict != result.Passed {
			c.Reasons = append(c.Reasons, describeFailure(run))
		}
	}
	base = slices.DeleteFunc(slices.Clone(base), func(run result.Stored) bool {
		switch {
		case run.Verdict == result.Passed:
			return false
		case c.versus:
			c.baseFailures = append(c.baseFailures, "a base run did not pass: "+describeFailure(run))
		default:
			c.warnings = append(c.warnings, "left out of the base: "+describeFailure(run))
		}
		return true
	})
	c.baseRuns = len(base)
	if len(c.Reasons) > 0 {
		c.Outcome, c.Reasons = HeadFailed, append(c.Reasons, c.baseFailures...)
		return c
	}
	c.Reasons = refusals(base, head, o)
	if len(c.Reasons) > 0 {
		c.Outcome, c.Reasons = Incomparable, append(c.Reasons, c.baseFailures...)
		return c
	}
	c.warnings = append(c.warnings, warnings(base, head)...)

	for _, series := range digest.Collect(slices.Concat(base, head)) {
		c.changes = append(c.changes, &change{
			Series: series,
			base:   series.Values(0, len(base)),
			head:   series.Values(len(base), len(base)+len(head)),
		})
	}
	judge(c.changes, o)
	distrust := distrustTimes(base, head, c.versus)
	if same {
		distrust.ofPass = "the same runs are on both sides"
	}
	c.conclude(base, distrust)
	return c
}

// LooksWorse reports whether a gated metric is worse than allowed, beyond the noise or not.
func (c *Comparison) LooksWorse() bool {
	return slices.ContainsFunc(c.changes, func(ch *change) bool { return ch.status == unclear || ch.status == regressed })
}

func describeFailure(run result.Stored) string {
	return fmt.Sprintf("%s: %s: %s", label(run), run.Verdict, digest.Failure(run.Result))
}

func label(run result.Stored) string {
	if run.Path == "" {
		return run.Scenario
	}
	return run.Path
}

// conclude turns the judged changes into the outcome. What one side always
// measured and the other did not could hide any regression, so it is no pass.
func (c *Comparison) conclude(base []result.Stored, distrust distrust) {
	var regressions, gaps, doubts []string
	inBase := map[string]bool{}
	for _, group := range digest.Groups(base[0].Result) {
		inBase[group.Name] = true
	}
	judged, tested := 0, 0
	for _, ch := range c.changes {
		if ch.tested {
			tested++
		}
	}
	for _, ch := range c.changes {
		if !ch.Gated {
			continue
		}
		name := ch.Step + " " + ch.Metric
		switch {
		case len(ch.base) == c.baseRuns && len(ch.head) < c.headRuns:
			gaps = append(gaps, fmt.Sprintf("%s is in every base run, but missing from %d of %s",
				name, c.headRuns-len(ch.head), text.Plural(c.headRuns, "head run")))
		case ch.status == added && len(ch.head) == c.headRuns && inBase[ch.Step]:
			gaps = append(gaps, name+" is in every head run, but missing from base")
		case ch.status == missing:
			c.warnings = append(c.warnings, name+" is not judged: only some base runs have it, and no head run")
		case ch.status == added:
			c.warnings = append(c.warnings, name+" is not judged: no base run has it")
		case ch.unrecorded():
			gaps = append(gaps, name+" is missing from a run, where it reads 0")
			continue
		}
		if ch.status == missing || ch.status == added {
			continue
		}
		judged++
		switch {
		case ch.status == regressed && ch.timed() && distrust.ofRegression != "":
			ch.status = unclear
			gaps = append(gaps, name+": "+ch.summary()+" cannot be judged: "+distrust.ofRegression)
		case ch.status == regressed:
			regressions = append(regressions, name+": "+ch.summary())
		case ch.status == unclear:
			doubts = append(doubts, name+": "+ch.summary()+" "+ch.doubt(tested))
		}
	}
	if distrust.ofPass != "" && len(regressions) == 0 {
		doubts = append(doubts, "a regression could be hidden: "+distrust.ofPass)
	}
	tooFew := fmt.Sprintf("too few runs to rule out a regression (%d a side are needed; use --repeat 5)", MinRuns)
	switch few := min(c.baseRuns, c.headRuns) < MinRuns; {
	case few && c.versus && len(regressions) == 0:
		doubts = append(doubts, tooFew)
	case few:
		c.warnings = slices.Insert(c.warnings, 0, tooFew)
	}
	if judged == 0 && len(gaps) == 0 {
		gaps = []string{"the two sides share no gated metric"}
	}
	gaps = append(gaps, c.baseFailures...)
	c.Reasons = slices.Concat(regressions, gaps, doubts)
	switch {
	case len(regressions) > 0:
		c.Outcome = Regressed
	case len(gaps) > 0:
		c.Outcome = Incomparable
	case len(doubts) > 0:
		c.Outcome = Inconclusive
	default:
		c.Outcome = Same
	}
}
