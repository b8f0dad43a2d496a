package check

import (
	"fmt"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// inBucket judges a limit on a histogram's percentile by the bucket that it is in, and never by
// the estimate. A limit inside that bucket could go either way, as could any above the last bound.
func (f *finding) inBucket(bound plan.Limit, value metric.Value) {
	e, format := value.Estimate, value.Unit.Exact
	where := "above " + format(e.Above) + ", the histogram's last bound"
	if e.AtMost == nil {
		f.got = "over " + f.got
	} else {
		where = fmt.Sprintf("between %s and %s, with no bucket bound in between; set the limit at one of those", format(e.Above), format(*e.AtMost))
	}
	if e.Of != "" {
		f.got += " (" + e.Of + ")"
	}
	switch limit := metric.Rounded(bound.Value); {
	case e.AtMost != nil && *e.AtMost == e.Above:
	case limit <= metric.Rounded(e.Above):
		f.holds = bound.Lower
	case e.AtMost != nil && limit >= metric.Rounded(*e.AtMost):
		f.holds = !bound.Lower
	default:
		f.doubt = &Doubt{Why: "it is " + where, Verdict: result.Failed}
	}
}
