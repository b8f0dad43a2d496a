package scenario

import (
	"slices"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// checkScraped checks the selector in a limit's name. Its metric must be listed, with whatever labels.
func (b *builder) checkScraped(process Process, text string, at input.Position) {
	var listed []string
	for _, selector := range process.Metrics {
		listed = append(listed, metric.BaseName(selector))
	}
	if selector, err := metric.ParseSelector(text); err != nil {
		b.Problem(at, "%v", err)
	} else if !slices.Contains(listed, selector.Name) {
		b.Problem(at, "%s is not among the metrics.names of process %s%s", selector.Name, process.Name, input.Suggest(selector.Name, listed))
	}
}
