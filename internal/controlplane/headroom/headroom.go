// Package headroom spends memory to spare Go's runtime work.
package headroom

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/mem"
)

// Available minds a container's limit too, and is 0 if unknown.
func Available() uint64 {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	text, _ := os.ReadFile("/sys/fs/cgroup/memory.max") // absent outside containers, and "max" with no limit
	if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
		return min(limit, memory.Available)
	}
	return memory.Available
}

// ballast is never touched, so it takes no memory, but the collector counts it.
var ballast []byte

// SpareCollections gives a small heap room to grow between collections, unless
// the user set GOGC. A higher GOGC would do the same, but would also multiply a large heap.
func SpareCollections(mebibytes, gcPercent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
		ballast = make([]byte, mebibytes<<20)
		runtime.KeepAlive(ballast)
	}
}

// PaceCollections is SpareCollections for a heap that may grow to any size. It runs for good.
func PaceCollections() {
	if os.Getenv("GOGC") != "" {
		return
	}
	SpareCollections(96, mostPercent)
	room, live := min(Available()/5, 4<<30), []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for range time.Tick(time.Second) {
		metrics.Read(live)
		debug.SetGCPercent(gcPercent(live[0].Value.Uint64(), room))
	}
}

const leastPercent, mostPercent = 70, 300

// gcPercent lets a heap grow by room between collections, as far as its size allows.
func gcPercent(live, room uint64) int {
	// Beyond this, touching new memory costs about what the collections that it spares would.
	room = min(room, 1<<30+live*3/4)
	return int(min(max(100*room/max(live, 1), leastPercent), mostPercent))
}

// SpareStackGrowth makes new goroutines start with stacks of 32 KiB. The API server starts two for
// each write, and each would otherwise copy its stack three times on the way to that size. It runs for good.
//
// Go has no setting for this: it starts a goroutine with the average stack, rounded up. So one
// goroutine in seven is kept waiting in a frame of 120 KiB, which like the ballast is never touched.
func SpareStackGrowth() {
	stacks := heldStacks{release: make(chan int)}
	for range time.Tick(time.Second) {
		stacks.fit(runtime.NumGoroutine() - stacks.count)
	}
}

type heldStacks struct {
	count   int
	release chan int
}

func (s *heldStacks) fit(otherGoroutines int) {
	wanted := otherGoroutines / 6
	for ; s.count < wanted; s.count++ {
		go holdStack(s.release)
	}
	for ; s.count > wanted; s.count-- {
		s.release <- 0
	}
}

//go:noinline
func holdStack(release <-chan int) byte {
	// Never true, but the compiler has to make room.
	if i := <-release; i != 0 {
		var frame [120 << 10]byte
		frame[i] = 1
		return frame[i/2]
	}
	return 0
}
