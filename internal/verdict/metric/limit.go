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

// Named lists the user's first word in each of the limits that is on a metric with one of the needs.
func Named(limits []plan.Limit, needs Need) (words []string) {
	for _, limit := range limits {
		if entry, given := Lookup(limit.Metric); entry.Needs&needs != 0 {
			words = append(words, given[0])
		}
	}
	return words
}
