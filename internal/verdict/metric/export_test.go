package metric

import (
	"slices"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// AddEntry extends the catalogue until the test ends.
func AddEntry(t *testing.T, entry Entry, value func(*result.Step) float64) {
	before := catalogue
	t.Cleanup(func() { catalogue = before })
	entry.read = func(step *result.Step) []reading { return []reading{{value: value(step), saw: 1}} }
	catalogue = slices.Concat(before, compile([]Entry{entry}))
}
