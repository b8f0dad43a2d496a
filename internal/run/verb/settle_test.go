package verb

import (
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestWhenASettleIsOver(t *testing.T) {
	// until counts seconds up to a limit, as the totals of work that stops do.
	until := func(s, limit int) int { return min(s, limit) }
	for name, test := range map[string]struct {
		at    func(s int) activity
		ends  int
		quiet bool
	}{
		"idle":           {func(int) activity { return activity{requests: 1} }, 2, true},
		"work, and rest": {func(s int) activity { return activity{requests: 1 + until(s, 5), changes: until(s, 5)} }, 7, true},
		"a slow start":   {func(s int) activity { return activity{requests: until(s/9, 1)} }, 11, true},
		"only CPU":       {func(s int) activity { return activity{requests: 1, cpuSeconds: float64(until(s, 3))} }, 5, true},
		"a poller":       {func(s int) activity { return activity{requests: 1 + s} }, 8, false},
		"a write loop, with a status to go by": {func(s int) activity {
			return activity{requests: 1 + s, changes: s, Standing: judge.Standing{AtGoal: 1}}
		}, 8, false},
		"a write loop, with none":    {func(s int) activity { return activity{requests: 1 + s, changes: s} }, 20, false},
		"creating for ever":          {func(s int) activity { return activity{requests: 1 + s, changes: s, objects: s} }, 99, false},
		"creating and deleting":      {func(s int) activity { return activity{requests: 1 + s, changes: s, objects: s % 2} }, 21, false},
		"an object that never comes": {func(int) activity { return activity{requests: 1, Standing: judge.Standing{Awaited: 1}} }, 20, true},
		"objects that come slowly": {func(s int) activity {
			return activity{requests: 1, Standing: judge.Standing{Awaited: 10 - until(s/15, 10)}}
		}, 150, true},
	} {
		course := settling{quiet: 2 * time.Second, patience: 20 * time.Second}
		for s := 0; ; s++ {
			now := test.at(s)
			now.at = time.Duration(s) * time.Second
			course.note(now)
			if over, quiet := course.over(); over || s > test.ends {
				if s != test.ends || quiet != test.quiet {
					t.Errorf("%s: over after %ds with quiet %t, want %ds and %t", name, s, quiet, test.ends, test.quiet)
				}
				break
			}
		}
	}
}

func TestHeartbeatsAreNoActivity(t *testing.T) {
	var got activity
	got.add(result.Call{Verb: "update", Resource: "leases.coordination.k8s.io", Count: 5}, true)
	got.add(result.Call{Verb: "patch", Resource: "nodes/status", Count: 5}, false)
	got.add(result.Call{Verb: "create", Resource: "events", Count: 5}, false)
	if got != (activity{}) {
		t.Errorf("got %+v", got)
	}
	got.add(result.Call{Verb: "create", Resource: "configmaps", Count: 5, Conflicts: 2}, true)
	got.add(result.Call{Verb: "patch", Resource: "widgets.example.com/status", Count: 4, Unchanged: 3}, true)
	if want := (activity{requests: 9, writes: 9, changes: 4, objects: 3}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
