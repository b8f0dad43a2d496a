package metric

import (
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
)

// Limited reports whether one of the limits is on a metric with one of the needs.
func Limited(limits []plan.Limit, needs Need) bool {
	return slices.ContainsFunc(limits, func(limit plan.Limit) bool {
		entry, _ := Lookup(limit.Metric)
		return entry.Needs&needs != 0
	})
}
