package headroom

import (
	"runtime"
	"runtime/metrics"
	"testing"
)

func TestGCPercent(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct {
		live, room uint64
		want       int
	}{{0, gib, 300}, {gib / 8, gib, 300}, {gib / 2, gib, 200}, {gib, gib, 100}, {gib, 4 * gib, 175}, {8 * gib, gib, 70}, {gib, 0, 70}} {
		if got := gcPercent(c.live, c.room); got != c.want {
			t.Errorf("%d bytes live with %d of room: got %d%%, want %d%%", c.live, c.room, got, c.want)
		}
	}
}

// This rests on how Go compiles and what its runtime does, so a new release could undo it in silence.
func TestHeldStacksRaiseTheSizeThatGoroutinesStartWith(t *testing.T) {
	done := make(chan struct{})
	defer close(done)
	for range 600 {
		go func() { <-done }()
	}
	stacks := heldStacks{release: make(chan int)}
	startingSize := func() uint64 {
		for range 3 { // new goroutines get to run meanwhile
			runtime.GC()
		}
		sample := []metrics.Sample{{Name: "/gc/stack/starting-size:bytes"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	stacks.fit(600)
	if got := startingSize(); got != 32<<10 {
		t.Errorf("goroutines start with %d bytes, want 32 KiB", got)
	}
	stacks.fit(0)
	if got := startingSize(); got > 8<<10 {
		t.Errorf("with no stack held, goroutines still start with %d bytes", got)
	}
}
