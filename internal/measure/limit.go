package measure

import (
	"slices"

	"github.com/scalesim/scalesim/internal/metric"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

// The kinds of check.
const (
	Expectation = "expect"
	Limit       = "limit"
)

// NewCheck records whether something was as wanted.
func NewCheck(kind, name, want, got string, ok bool) result.Check {
	check := result.Check{Name: name, Kind: kind, Want: want, Got: got, Verdict: result.Failed}
	if ok {
		check.Verdict = result.Passed
	}
	return check
}

// CheckLimits judges a step. A limit on something it did not measure fails.
func CheckLimits(step *result.Step, limits []scenario.Limit) []result.Check {
	metrics := metric.Of(step)
	var checks []result.Check
	for _, limit := range limits {
		entry, _ := metric.Lookup(limit.Metric)
		unit := entry.Unit
		got, ok := "nothing: the step has no samples of it", false
		if i := slices.IndexFunc(metrics, func(m metric.Value) bool { return m.Name == limit.Metric }); i >= 0 {
			got, ok = unit.Format(metrics[i].Value), within(limit, metrics[i].Value)
		}
		checks = append(checks, NewCheck(Limit, limit.Metric, operator(limit)+" "+unit.Format(limit.Value), got, ok))
	}
	return checks
}

func within(limit scenario.Limit, value float64) bool {
	switch {
	case value == limit.Value:
		return !limit.Strict
	case limit.Lower:
		return value > limit.Value
	default:
		return value < limit.Value
	}
}

func operator(limit scenario.Limit) string {
	op := "<"
	if limit.Lower {
		op = ">"
	}
	if !limit.Strict {
		op += "="
	}
	return op
}
