package check

import (
	"fmt"
	"strings"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestADegradationMustHitSomething(t *testing.T) {
	asked := map[string]bool{"conflictPercent": true, "watchDelay": true}
	for want, hits := range map[string]result.Degraded{
		"passed 3 [] 1 conflict, 2 late events":                 {Requests: 5, Conflicts: 1, LateEvents: 2},
		"passed 2 [conflictPercent] 2 late events":              {LateEvents: 2},
		"failed 0 [] no evidence: process op made 0 requests":   {},
		"failed 0 [] no evidence: process op made 5 requests a": {Requests: 5},
	} {
		hits.Process = "op"
		check, unmet := Degradation(hits, asked)
		if got := fmt.Sprintf("%s %d %v %s", check.Verdict(), *check.Saw(), unmet, check.Got()); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
