package metric

import (
	"fmt"
	"math"
	"strconv"
)

// Unit says how a metric is written and parsed.
type Unit string

// The units.
const (
	Seconds   Unit = "seconds"
	Bytes     Unit = "bytes"
	Count     Unit = "count"
	PerSecond Unit = "perSecond"
	Percent   Unit = "percent"
	Hours     Unit = "hours"
)

// Format writes a value for people.
func (u Unit) Format(v float64) string {
	switch u {
	case Seconds:
		if math.Abs(v) < 0.001 {
			return strconv.FormatFloat(significant(v*1000, 2), 'f', -1, 64) + "ms"
		}
		if math.Abs(v) < 1 {
			return fmt.Sprintf("%.0fms", v*1000)
		}
		return fmt.Sprintf("%.2fs", v)
	case Bytes:
		return fmt.Sprintf("%.0fMi", v/(1<<20))
	case PerSecond:
		return fmt.Sprintf("%.1f/s", v)
	case Percent:
		return fmt.Sprintf("%.1f%%", v)
	case Hours:
		return strconv.FormatFloat(math.Round(v*1e4)/1e4, 'f', -1, 64)
	default:
		if math.Abs(v) < 0.1 {
			return strconv.FormatFloat(significant(v, 2), 'f', -1, 64)
		}
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	}
}

// Exact is Format for a bound, which a user may copy into a limit, so that it must not be rounded.
func (u Unit) Exact(v float64) string {
	digits := func(v float64) string { return strconv.FormatFloat(Rounded(v), 'f', -1, 64) }
	whole := func(v float64) bool { return Rounded(v) == math.Round(v) }
	switch {
	case u == Count:
		return digits(v)
	case u == Seconds && math.Abs(v) < 1:
		return digits(v*1000) + "ms"
	case u == Seconds && !whole(v*100):
		return digits(v) + "s"
	}
	return u.Format(v)
}

// Rounded drops the error of arithmetic, by which a bound that was made by multiplying reads like 0.09999999999999999.
func Rounded(v float64) float64 { return significant(v, 12) }
