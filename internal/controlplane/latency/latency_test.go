package latency

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestATimeIsInARangeOfATenthWithRoundEnds(t *testing.T) {
	for took, want := range map[time.Duration]Range{
		0: {0, 0.0001}, 250 * time.Millisecond: {0.24, 0.25}, 250*time.Millisecond + 1: {0.25, 0.26}, time.Second: {0.99, 1}, time.Second + 1: {1, 1.1},
	} {
		if got := rangeOf(took); got != want {
			t.Errorf("%s is in %v, want %v", took, got, want)
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		took := 101*time.Microsecond + time.Duration(random.Int64N(1<<random.IntN(40)))
		if in := rangeOf(took); took.Seconds() <= in.Above || took.Seconds() > in.AtMost || in.AtMost > 1.1001*in.Above {
			t.Fatalf("%s is in %v", took, in)
		}
	}
}

func TestSinceLeavesOutWhatWasThereBefore(t *testing.T) {
	busy, idle, in := Key{Name: "busy"}, Key{Name: "idle"}, Range{1, 2}
	grown := Counts{busy: {in: 5, {2, 3}: 1}, idle: {in: 1}}.Since(Counts{busy: {in: 2, {2, 3}: 1}, idle: {in: 1}})
	if len(grown) != 1 || grown[0].Key != busy || len(grown[0].Buckets) != 1 || grown[0].Buckets[0] != (Bucket{in, 3}) {
		t.Errorf("got %+v", grown)
	}
}
