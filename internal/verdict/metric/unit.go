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
		return strconv.FormatFloat(math.Round(v*100)/100, 'f', -1, 64)
	}
}
