package metric

import (
	"cmp"
	"slices"
	"time"
)

// Curve is a level that changes in steps, such as the GPUs in use. It can give
// the area below any part of it. Its memory is bounded: past a few thousand
// changes, those within a two-thousandth of its length are evened out.
type Curve struct {
	level float64
	// knots hold the exact area from the first of them, which grows evenly between two.
	knots []knot
	// spacing is the least time between knots, other than the last.
	spacing time.Duration
}

type knot struct {
	at   time.Duration
	area float64
}

const maxKnots = 4096

// Add changes the level at a time no earlier than the last.
func (c *Curve) Add(at time.Duration, change float64) {
	c.extend(knot{at, c.areaUntil(at)})
	c.level += change
	if all := c.knots; len(all) > maxKnots {
		c.knots, c.spacing = nil, (at-all[0].at)/(maxKnots/2)
		for _, k := range all {
			c.extend(k)
		}
	}
}

func (c *Curve) extend(next knot) {
	if n := len(c.knots); n > 1 && c.knots[n-1].at-c.knots[n-2].at <= c.spacing {
		c.knots = c.knots[:n-1]
	}
	c.knots = append(c.knots, next)
}

// Area is the level times the seconds for which it lasted. A nil curve has none.
func (c *Curve) Area(from, to time.Duration) float64 {
	if c == nil || to <= from {
		return 0
	}
	return c.areaUntil(to) - c.areaUntil(from)
}

func (c *Curve) areaUntil(at time.Duration) float64 {
	n := len(c.knots)
	if n == 0 || at <= c.knots[0].at {
		return 0
	}
	if last := c.knots[n-1]; at >= last.at {
		return last.area + c.level*(at-last.at).Seconds()
	}
	i, _ := slices.BinarySearchFunc(c.knots, at, func(k knot, at time.Duration) int { return cmp.Compare(k.at, at) })
	before, after := c.knots[i-1], c.knots[i]
	return before.area + (after.area-before.area)*float64(at-before.at)/float64(after.at-before.at)
}
