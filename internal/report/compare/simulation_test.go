package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/scalesim/scalesim/internal/verdict/result"
)

// machine is a model of noise. Every value gets log-normal jitter; a whole run,
// and each step, may also be hit by a stall with a Pareto tail (index 2.5).
type machine struct {
	jitter, runStalls, stepStalls float64
}

// simulate makes five runs of a scenario with seven gated metrics in each step.
// Only the first step's pods wait for the start delay.
func (m machine) simulate(random *rand.Rand, steps int, startDelay float64) []result.Stored {
	stall := func(chance float64) float64 {
		if random.Float64() >= chance {
			return 1
		}
		return math.Exp(random.ExpFloat64() / 2.5)
	}
	jitter := func() float64 { return math.Exp(random.NormFloat64() * m.jitter) }
	var runs []result.Stored
	for range 5 {
		r := &result.Result{Scenario: "simulated", Verdict: result.Passed}
		runSpeed := jitter() * stall(m.runStalls)
		for i := range steps {
			delay, speed := 1.0, runSpeed*stall(m.stepStalls)
			if i == 0 {
				delay = startDelay
			}
			noisy := func(value float64) float64 { return value * speed * jitter() }
			r.Steps = append(r.Steps, result.Step{
				Name: fmt.Sprint("step", i), Verdict: result.Passed, Seconds: noisy(delay + 0.3),
				Latency:    result.Latency{PodReady: &result.Distribution{Count: 100, P50: noisy(delay + 0.1), P99: noisy(delay + 0.2)}},
				API:        []result.ClientCost{{Client: "operator", Writes: int(400 * jitter())}},
				Components: []result.Usage{{Name: "operator", CPUSeconds: noisy(2), PeakMemoryBytes: uint64(200e6 * jitter())}},
			})
		}
		runs = append(runs, result.Stored{Result: r})
	}
	return runs
}

// docs/results.md gives the command that prints the counts that this logs.
func TestFalseAlarmsAndPower(t *testing.T) {
	trials := 1000
	if testing.Short() {
		trials = 100
	}
	for _, tc := range []struct {
		name                 string
		machine              machine
		steps                int
		maxAlarms, minCaught int
	}{
		{"quiet", machine{0.03, 0, 0}, 3, 0, 999},
		{"noisy", machine{0.05, 0.1, 0.03}, 1, 5, 900},
		{"noisy", machine{0.05, 0.1, 0.03}, 3, 5, 800},
		{"noisy", machine{0.05, 0.1, 0.03}, 8, 5, 650},
		{"overloaded", machine{0.2, 0.2, 0.05}, 3, 50, 50},
	} {
		random := rand.New(rand.NewPCG(1, 2))
		regressions := func(startDelay float64) (count, inconclusive int) {
			for range trials {
				base, head := tc.machine.simulate(random, tc.steps, 1), tc.machine.simulate(random, tc.steps, startDelay)
				switch c := Compare(base, head, Options{}); c.Outcome {
				case Regressed:
					count++
				case Inconclusive:
					inconclusive++
				case Same:
				default:
					t.Fatalf("%s: %v", c.Outcome, c.Reasons)
				}
			}
			return count, inconclusive
		}
		alarms, doubts := regressions(1)
		caught, suspected := regressions(1.5)
		t.Logf("%s, %d gated metrics, of %d: unchanged code has %d regressed and %d inconclusive; slower code %d and %d",
			tc.name, 7*tc.steps, trials, alarms, doubts, caught, suspected)
		if alarms*1000 > tc.maxAlarms*trials || caught*1000 < tc.minCaught*trials {
			t.Errorf("want at most %d false alarms and at least %d caught in 1,000", tc.maxAlarms, tc.minCaught)
		}
	}
}

// Each side's one pod starts after a random delay, and pairs are added as --versus adds them.
func TestFewRunsRarelyRaiseAFalseAlarm(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	regressions := func(baseDelay, headDelay func() float64) (count int) {
		run := func(delay float64) result.Stored {
			ready := &result.Distribution{Count: 1, P50: delay, P99: delay}
			step := result.Step{Name: "web", Verdict: result.Passed, Seconds: delay + 0.05, Latency: result.Latency{PodReady: ready}}
			return result.Stored{Result: &result.Result{Verdict: result.Passed, Steps: []result.Step{step}}}
		}
		for range 500 {
			var base, head []result.Stored
			for more := true; more && len(base) < 3; {
				base, head = append(base, run(baseDelay())), append(head, run(headDelay()))
				c := Compare(base, head, Options{})
				if more = c.LooksWorse(); len(base) == 3 && c.Outcome == Regressed {
					count++
				}
			}
		}
		return count
	}
	between := func(low, high float64) func() float64 {
		return func() float64 { return low + (high-low)*random.Float64() }
	}
	alarms, caught := regressions(between(0.1, 3), between(0.1, 3)), regressions(between(1, 1.3), between(3, 3.3))
	t.Logf("of 500: %d false alarms, and %d slowdowns caught", alarms, caught)
	if alarms > 2 || caught < 495 {
		t.Error("want at most 2 and at least 495")
	}
}
