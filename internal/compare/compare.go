// Package compare judges whether one set of runs is worse than another.
package compare

import (
	"fmt"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/words"
)

// Options says how much worse is too much. Start from Defaults: a zero
// threshold or floor means none.
type Options struct {
	// Threshold is the relative change of the median that must be exceeded. Default 0.2.
	Threshold float64
	// FloorSeconds is the absolute change of a time that must be exceeded. Default 0.25.
	FloorSeconds float64
	// Alpha is the significance level for all gated metrics together. Default 0.05.
	Alpha float64
}

// Defaults returns the options that `scalesim compare` uses without flags.
func Defaults() Options {
	duration, _ := metric.Lookup(metric.Duration)
	return Options{Threshold: 0.2, FloorSeconds: duration.Floor, Alpha: 0.05}
}

// Validate refuses options under which the gate would mean nothing.
func (o Options) Validate() error {
	switch {
	case !(o.Threshold >= 0) || math.IsInf(o.Threshold, 0):
		return fmt.Errorf("the threshold must be 0%% or more, not %g%%", o.Threshold*100)
	case !(o.FloorSeconds >= 0) || math.IsInf(o.FloorSeconds, 0):
		return fmt.Errorf("the floor must be 0s or more, not %gs", o.FloorSeconds)
	case !(o.Alpha > 0 && o.Alpha < 1):
		return fmt.Errorf("the significance level must be between 0 and 1, not %g", o.Alpha)
	}
	return nil
}

func (o Options) floor(entry *metric.Entry) float64 {
	if entry.Unit == metric.Seconds {
		return o.FloorSeconds
	}
	return entry.Floor
}

// Outcome is a comparison's verdict. Only Same is a pass.
type Outcome string

// The outcomes.
const (
	// Same means that nothing gated got worse. Some of it may have got better.
	Same Outcome = "no regression"
	// Regressed means that a gated metric got worse.
	Regressed Outcome = "regressed"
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

	options            Options
	scenario           string
	baseRuns, headRuns int
	warnings           []string
	changes            []*change
}

// Compare judges head against base.
func Compare(base, head []result.Stored, o Options) *Comparison {
	c := &Comparison{options: o, headRuns: len(head)}
	if len(head) > 0 {
		c.scenario = head[0].Scenario
	}
	for _, run := range head {
		if run.Verdict != result.Passed {
			c.Reasons = append(c.Reasons, describeFailure(run))
		}
	}
	base = slices.DeleteFunc(slices.Clone(base), func(run result.Stored) bool {
		if run.Verdict != result.Passed {
			c.warnings = append(c.warnings, "left out of the base: "+describeFailure(run))
		}
		return run.Verdict != result.Passed
	})
	c.baseRuns = len(base)
	if len(c.Reasons) > 0 {
		c.Outcome = HeadFailed
		return c
	}
	if c.Reasons = obstacles(base, head, o); len(c.Reasons) > 0 {
		c.Outcome = Incomparable
		return c
	}
	c.warnings = append(c.warnings, cautions(base, head)...)

	for _, series := range digest.Collect(slices.Concat(base, head)) {
		c.changes = append(c.changes, &change{
			Series: series,
			base:   series.Values(0, len(base)),
			head:   series.Values(len(base), len(base)+len(head)),
		})
	}
	judge(c.changes, o)
	c.conclude()
	return c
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

// conclude turns the judged changes into the outcome. What the base always
// measured and the head did not could hide any regression, so it is no pass.
func (c *Comparison) conclude() {
	var regressions, gaps, untested []string
	judged := 0
	for _, ch := range c.changes {
		if !ch.Headline {
			continue
		}
		name := ch.Step + " " + ch.Metric
		switch {
		case len(ch.base) == c.baseRuns && len(ch.head) < c.headRuns:
			gaps = append(gaps, fmt.Sprintf("%s is in every base run, but missing from %d of %s",
				name, c.headRuns-len(ch.head), words.Plural(c.headRuns, "head run")))
		case ch.status == missing:
			c.warnings = append(c.warnings, name+" is not judged: only some base runs have it, and no head run")
		case ch.status == added:
			c.warnings = append(c.warnings, name+" is not judged: no base run has it")
		}
		if ch.status == missing || ch.status == added {
			continue
		}
		judged++
		if !ch.tested {
			untested = append(untested, name)
		}
		switch ch.status {
		case regressed:
			regressions = append(regressions, name+": "+ch.summary())
		case unclear:
			c.warnings = append(c.warnings, name+": "+ch.summary()+" is within the noise between runs; more runs would settle it")
		}
	}
	if min(c.baseRuns, c.headRuns) < minRuns {
		c.warnings = slices.Insert(c.warnings, 0, fmt.Sprintf(
			"too few runs to measure noise (%d a side are needed; use --repeat 5): the thresholds alone were applied", minRuns))
	} else {
		for _, name := range untested {
			c.warnings = append(c.warnings, "too few runs measured "+name+": the thresholds alone were applied")
		}
	}
	if judged == 0 && len(gaps) == 0 {
		gaps = []string{"the two sides share no gated metric"}
	}
	c.Reasons = slices.Concat(regressions, gaps)
	switch {
	case len(regressions) > 0:
		c.Outcome = Regressed
	case len(gaps) > 0:
		c.Outcome = Incomparable
	default:
		c.Outcome = Same
	}
}
