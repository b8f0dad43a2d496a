package compare

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/aclements/go-moremath/stats"

	"github.com/scalesim/scalesim/internal/report/digest"
)

// minRuns is the fewest runs a side from which noise can be estimated.
const minRuns = 4

type status string

const (
	unchanged status = ""
	regressed status = "regressed"
	improved  status = "improved"
	// unclear is worse by more than the threshold and the floor, but not the noise.
	unclear status = "unclear"
	// higher and lower are large changes of metrics that are not gated.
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
	// tested says that the metric is gated and has enough runs. Then p is the
	// evidence against noise in the direction the median moved, adjusted for
	// the number of metrics tested.
	tested bool
	p      float64
}

func (c *change) summary() string {
	from, to := digest.Median(c.base), digest.Median(c.head)
	return fmt.Sprintf("%s to %s (%s)", c.Unit.Format(from), c.Unit.Format(to), digest.Change(from, to))
}

// judge sets each change's status. A gated metric has regressed only if it is
// worse by more than the threshold, the floor and the noise.
func judge(changes []*change, o Options) {
	var family []*change
	var rises, falls []float64
	for _, c := range changes {
		if c.Headline && min(len(c.base), len(c.head)) >= minRuns {
			base, head := c.logCosts(c.base), c.logCosts(c.head)
			family = append(family, c)
			rises, falls = append(rises, costRose(base, head)), append(falls, costRose(head, base))
		}
	}
	rises, falls = holm(rises), holm(falls)
	for i, c := range family {
		c.tested, c.p = true, falls[i]
		if c.worsening() >= 0 {
			c.p = rises[i]
		}
	}
	for _, c := range changes {
		c.status = c.classify(o)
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

func (c *change) classify(o Options) status {
	switch {
	case len(c.head) == 0:
		return missing
	case len(c.base) == 0:
		return added
	}
	from, worsening := digest.Median(c.base), c.worsening()
	// The margin keeps rounding from carrying a change of exactly the threshold over it.
	large := math.Abs(worsening) > max(o.Threshold*math.Abs(from), o.floor(c.Entry))*(1+1e-9)
	beyondNoise := !c.tested || c.p < o.Alpha
	switch {
	case !large:
		return unchanged
	case !c.Headline && digest.Median(c.head) > from:
		return higher
	case !c.Headline:
		return lower
	case worsening > 0 && beyondNoise:
		return regressed
	case worsening > 0:
		return unclear
	case beyondNoise:
		return improved
	}
	return unchanged
}

// logCosts sorts values from best to worst, on a log scale because noise
// multiplies timings. A small offset admits zero.
func (c *change) logCosts(values []float64) []float64 {
	costs := make([]float64, len(values))
	for i, value := range values {
		costs[i] = math.Log(max(value, 0) + c.Floor/10)
		if c.HigherIsBetter {
			costs[i] = -costs[i]
		}
	}
	slices.Sort(costs)
	return costs
}

// costRose is the p-value for sorted costs being higher after than before.
//
// A rank test cannot go below 1/252 at five runs a side, too coarse to survive
// a correction for many metrics, so this is Welch's test. That in turn is blinded
// by one run that a busy neighbour slowed down, so it is also made without each
// side's worst run, and the smaller p-value is doubled to pay for looking twice.
func costRose(before, after []float64) float64 {
	return min(1, 2*min(welch(before, after), welch(before[:len(before)-1], after[:len(after)-1])))
}

func welch(before, after []float64) float64 {
	test, err := stats.TwoSampleWelchTTest(stats.Sample{Xs: after}, stats.Sample{Xs: before}, stats.LocationGreater)
	switch {
	case err == nil:
		return test.P
	case errors.Is(err, stats.ErrZeroVariance) && after[0] > before[0]:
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
