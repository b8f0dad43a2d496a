package check

import (
	"fmt"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Degradation requires a degradeAPI step to have hit something. asked says which
// of its keys were set. If it passes, unmet lists those of them that hit nothing.
func Degradation(hits result.Degraded, asked map[string]bool) (check result.Check, unmet []string) {
	f := finding{name: "degradeAPI", want: "a request or watch event hit", holds: true}
	var got []string
	for _, effect := range []struct {
		key, noun string
		hits      int
	}{
		{"latency", "slow request", hits.Delayed}, {"errorPercent", "error", hits.Errors},
		{"conflictPercent", "conflict", hits.Conflicts}, {"watchDelay", "late event", hits.LateEvents},
	} {
		if effect.hits > 0 {
			got, f.saw = append(got, text.Plural(effect.hits, effect.noun)), f.saw+effect.hits
		} else if asked[effect.key] {
			unmet = append(unmet, effect.key)
		}
	}
	f.got = strings.Join(got, ", ")
	if f.saw > 0 {
		return f.check(), unmet
	}
	f.noEvidence = fmt.Sprintf("process %s made %s and nothing was hit", hits.Process, text.Plural(hits.Requests, "request"))
	if hits.Requests > 0 && asked["conflictPercent"] {
		f.noEvidence += " (only a write that names a resourceVersion can conflict)"
	}
	f.noEvidence += "; put the step in a parallel with one that gives the process work"
	return f.check(), nil
}
