package compare

import (
	"testing"

	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestHiddenParametersAreStillToldApart(t *testing.T) {
	side := func(value string) []result.Stored {
		return []result.Stored{{Result: &result.Result{Params: map[string]any{"key": value}}}}
	}
	a, b := redact.Fingerprint("key", "a"), redact.Fingerprint("key", "b")
	for base, differs := range map[string]bool{a: false, "a": false, b: true, "b": true} {
		if found := refusals(side(base), side(a), Options{}); (found != nil) != differs {
			t.Errorf("%s against %s: got %q", base, a, found)
		}
	}
}
