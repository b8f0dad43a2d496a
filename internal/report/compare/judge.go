package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/aclements/go-moremath/stats"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// MinRuns is the fewest runs a side from which the noise of each side can be estimated.
	MinRuns = 4
	// maxRuns is the most runs a side that are worth advising.
	maxRuns = 1000
	// alpha is the significance level for all gated metrics together.
	alpha = 0.05
	// fewRunsAlpha is stricter, since two or three runs often agree by chance.
	fewRunsAlpha = 0.005
)

type status string

const (
	unchanged status = ""
	regressed status = "regressed"
	improved  status = "improved"
	// unclear is worse by more than the threshold and the floor, but not the noise.
	unclear status = "unclear"
	// higher and lower are large changes that decide nothing.
	higher  status = "higher"
	lower   status = "lower"
	missing status = "missing"
	added   status = "new"
)

// change is one metric on both sides, with one value for each run.
type change struct {
	*digest.Series
	base, head []float64
	status     status
	// tolerance is how far the median may move.
	tolerance float64
	// stretch is how many times as long the step took in head.
	stretch float64
	// harmed is the metric that the entry's Harms names, if both sides have it.
	harmed *change
	// tested says that the metric is gated and has enough runs. Then p is the
	// evidence against noise in the direction the median moved, adjusted for
	// the number of metrics tested.
	tested bool
	p      float64
}

func (c *change) fewRuns() bool { return min(len(c.base), len(c.head)) < MinRuns }

// timed reports whether the metric moves with the speed of the machine, and with every random delay.
func (c *change) timed() bool { return c.Unit == metric.Seconds || c.Harms != "" }

// testable needs two runs of one side at least. A count that has few runs is judged without a test.
func (c *change) testable() bool {
	return c.Gated && len(c.base) > 0 && len(c.head) > 0 && (!c.fewRuns() || c.timed() && len(c.base)+len(c.head) > 2)
}

func (c *change) beyondNoise() bool {
	switch {
	case !c.fewRuns():
		return c.p < alpha
	case c.worsening() < 0:
		return c.sidesApart()
	case c.timed():
		return c.sidesApart() && c.tested && c.p < fewRunsAlpha
	case c.Owner == result.AllClients:
		// Heartbeats alone make a step that took longer write more.
		return c.sidesApart() && digest.Median(c.head) > (digest.Median(c.base)+c.tolerance)*max(1, c.stretch)
	}
	return c.sidesApart()
}

func (c *change) summary() string {
	return fmt.Sprintf("%s to %s (%s)", c.Unit.Format(digest.Median(c.base)), c.Unit.Format(digest.Median(c.head)), c.delta())
}

func (c *change) delta() string {
	from, to := digest.Median(c.base), digest.Median(c.head)
	if c.Unit == metric.Percent {
		return fmt.Sprintf("%+.1f points", to-from)
	}
	return digest.Change(from, to)
}

// unrecorded reports a zero that no measurement gives, beside values too large to have been rounded to it.
func (c *change) unrecorded() bool {
	all := slices.Concat(c.base, c.head)
	return c.Range == metric.Positive && slices.Min(all) == 0 && slices.Max(all) > c.Floor
}

// doubt says why a change is unclear and, if runs can settle that, how many like these would.
func (c *change) doubt(metricsTested int) string {
	const noise = "may be within the noise between runs; "
	switch {
	case c.Harms != "" && c.harmed == nil:
		return "may do no harm; the step has no " + c.Harms + " to tell by"
	case c.fewRuns():
		return noise + "there are too few runs to tell (use --repeat 5)"
	}
	base, head, have := c.costs(c.base), c.costs(c.head), min(len(c.base), len(c.head))
	more := 1 + sort.Search(maxRuns-have, func(i int) bool { return costRose(base, head, have+1+i)*float64(metricsTested) < alpha })
	if have+more > maxRuns {
		return noise + "not even " + text.Plural(maxRuns, "run") + " a side like these would settle it: use a quieter machine"
	}
	return noise + fmt.Sprintf("about %s a side would settle it (--repeat %d)", text.Plural(more, "more run"), have+more)
}

// judge sets each change's status. A gated metric has regressed only if it is
// worse by more than the threshold, the floor and the noise.
func judge(changes []*change, o Options) {
	var family []*change
	var rises, falls []float64
	for _, c := range changes {
		if c.testable() {
			base, head := c.costs(c.base), c.costs(c.head)
			family = append(family, c)
			rises, falls = append(rises, costRose(base, head, 0)), append(falls, costRose(head, base, 0))
		}
	}
	rises, falls = holm(rises), holm(falls)
	for i, c := range family {
		c.tested, c.p = true, falls[i]
		if c.worsening() >= 0 {
			c.p = rises[i]
		}
	}
	measured := map[digest.Key]*change{}
	for _, c := range changes {
		if len(c.base) > 0 && len(c.head) > 0 {
			measured[c.Key] = c
		}
	}
	for _, c := range changes {
		if length := measured[digest.Key{Step: c.Step, Metric: metric.Duration}]; length != nil {
			c.stretch = digest.Median(length.head) / max(digest.Median(length.base), length.Floor)
		}
		c.harmed = measured[digest.Key{Step: c.Step, Metric: c.Harms}]
		if len(c.base) > 0 {
			c.tolerance = o.tolerance(c.Entry, digest.Median(c.base))
		}
		c.status = c.classify()
	}
}

// worsening is how far the median moved in the bad direction.
func (c *change) worsening() float64 {
	delta := digest.Median(c.head) - digest.Median(c.base)
	if c.HigherIsBetter {
		return -delta
	}
	return delta
}

func (c *change) classify() status {
	switch {
	case len(c.head) == 0:
		return missing
	case len(c.base) == 0:
		return added
	}
	from, worsening := digest.Median(c.base), c.worsening()
	// The margin keeps rounding from carrying a change of exactly the threshold over it.
	large := math.Abs(worsening) > c.tolerance*(1+1e-9)
	counts := c.Gated && (c.harmed == nil || c.harmed.worsening()*math.Copysign(1, worsening) > c.harmed.Floor)
	switch {
	case !large:
		return unchanged
	case !counts && digest.Median(c.head) > from:
		return higher
	case !counts:
		return lower
	case worsening > 0 && c.Harms != "" && c.harmed == nil:
		return unclear
	case worsening > 0 && c.beyondNoise():
		return regressed
	case worsening > 0:
		return unclear
	case c.beyondNoise():
		return improved
	}
	return unchanged
}

// costs sorts values from best to worst. Noise multiplies everything but a
// percentage, so the scale is logarithmic, with a small offset that admits zero.
func (c *change) costs(values []float64) []float64 {
	costs := slices.Clone(values)
	for i, value := range values {
		if c.Unit != metric.Percent {
			costs[i] = math.Log(value + c.Floor/10)
		}
		if c.HigherIsBetter {
			costs[i] = -costs[i]
		}
	}
	slices.Sort(costs)
	return costs
}

// costRose is the p-value for sorted costs being higher after than before, or
// what it would be if each side had at least that many runs like its own.
//
// A rank test cannot go below 1/252 at five runs a side, too coarse to survive
// a correction for many metrics, so this is Welch's test. That in turn is blinded
// by one run that a busy neighbour slowed down, so it is also made without each
// side's worst run, and the smaller p-value is doubled to pay for looking twice.
func costRose(before, after []float64, runs int) float64 {
	if min(len(before), len(after)) < MinRuns {
		// So few runs can only show the noise of both sides together, which is Student's test.
		test, err := stats.TwoSampleTTest(stats.Sample{Xs: after}, stats.Sample{Xs: before}, stats.LocationGreater)
		return pValue(test, err, after[0] > before[0])
	}
	return min(1, 2*min(welch(before, after, runs), welch(before[:len(before)-1], after[:len(after)-1], runs-1)))
}

// projected is a sample that stands for a larger one with the same mean and variance.
type projected struct {
	stats.Sample
	runs int
}

func (p projected) Weight() float64 { return float64(max(len(p.Xs), p.runs)) }

func welch(before, after []float64, runs int) float64 {
	test, err := stats.TwoSampleWelchTTest(projected{stats.Sample{Xs: after}, runs}, projected{stats.Sample{Xs: before}, runs}, stats.LocationGreater)
	return pValue(test, err, after[0] > before[0])
}

func pValue(test *stats.TTestResult, err error, rose bool) float64 {
	switch {
	case err == nil:
		return test.P
	case errors.Is(err, stats.ErrZeroVariance) && rose:
		return 0 // counts can repeat exactly, and then no difference is noise
	}
	return 1
}

// holm adjusts p-values so that the chance of any false alarm among them is at
// most the level they are held to, however the metrics depend on one another.
func holm(p []float64) []float64 {
	order := make([]int, len(p))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(p[a], p[b]) })
	adjusted := make([]float64, len(p))
	highest := 0.0
	for rank, i := range order {
		highest = min(1, max(highest, p[i]*float64(len(p)-rank)))
		adjusted[i] = highest
	}
	return adjusted
}
