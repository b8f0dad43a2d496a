package cli

import (
	"testing"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

func TestVersusAddsRunsOnlyWhileHeadLooksWorse(t *testing.T) {
	for name, test := range map[string]struct {
		flags   []string
		seconds []float64
		want    int
	}{
		"at first":         {nil, nil, 2},
		"equal":            {nil, []float64{1, 1}, 2},
		"slower":           {nil, []float64{1, 9}, 4},
		"within a pair":    {nil, []float64{1, 9, 1}, 4},
		"still slower":     {nil, []float64{1, 9, 1.01, 9.01}, 6},
		"no longer slower": {nil, []float64{1, 9, 9, 1}, 4},
		"a given --repeat": {[]string{"--repeat=3"}, []float64{1, 1}, 6},
	} {
		f := &runFlags{gate: addGateFlags(&cobra.Command{})}
		f.gate.flags.IntVar(&f.repeat, "repeat", 1, "")
		if err := f.gate.flags.Parse(test.flags); err != nil {
			t.Fatal(err)
		}
		var runs []result.Stored
		for _, seconds := range test.seconds {
			runs = append(runs, result.Stored{Result: &result.Result{Verdict: result.Passed, Steps: []result.Step{{Verdict: result.Passed, Seconds: seconds}}}})
		}
		if got := (job{versus: []string{"build"}, plans: make([]*scenario.Plan, 6)}).runsWanted(f, runs); got != test.want {
			t.Errorf("%s: %d runs, want %d", name, got, test.want)
		}
	}
}
