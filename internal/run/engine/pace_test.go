package engine

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
)

func dueTimes(pace plan.Pace, n int, seed uint64) (times []time.Duration) {
	for _, due := range schedule(pace, n, rand.New(rand.NewPCG(seed, 0))) {
		times = append(times, due.Round(time.Millisecond))
	}
	return times
}

func TestSchedule(t *testing.T) {
	for want, pace := range map[string]plan.Pace{
		"[0s 0s 0s 0s]":          {},
		"[0s 250ms 500ms 750ms]": {Rate: 4},
		"[0s 0s 1s 1m0s]":        {Times: []time.Duration{0, 0, time.Second, time.Minute}},
		"[0s 1s 1.5s 1.833s]":    {Rate: 1, RampTo: 3},
	} {
		if got := fmt.Sprint(dueTimes(pace, 4, 1)); got != want {
			t.Errorf("%+v gave %s, want %s", pace, got, want)
		}
	}
	poisson := plan.Pace{Rate: 100, Poisson: true}
	times := dueTimes(poisson, 10001, 7)
	if last := times[10000].Seconds(); math.Abs(last-100) > 5 {
		t.Errorf("10,000 gaps at 100/s took %v s", last)
	}
	if !slices.Equal(times, dueTimes(poisson, 10001, 7)) || slices.Equal(times, dueTimes(poisson, 10001, 8)) {
		t.Error("the seed alone must decide the gaps")
	}
}
