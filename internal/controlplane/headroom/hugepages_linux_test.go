package headroom

import (
	"fmt"
	"os"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mappingFlags are the kernel's flags of the mapping that holds the middle of memory.
func mappingFlags(t *testing.T, memory []byte) []string {
	t.Helper()
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	address, holds := uintptr(unsafe.Pointer(&memory[len(memory)/2])), false
	for line := range strings.Lines(string(mappings)) {
		var from, to uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &from, &to); err == nil {
			holds = from <= address && address < to
		} else if flags, found := strings.CutPrefix(line, "VmFlags:"); found && holds {
			return strings.Fields(flags)
		}
	}
	t.Fatalf("no mapping holds %x", address)
	return nil
}

// This rests on what Go's runtime does, so a new release could undo it in silence.
func TestTheHeapGrowsIntoWhatWasAdvised(t *testing.T) {
	if _, err := os.Stat(hugePageMode); err != nil {
		t.Skip("this kernel has no transparent huge pages:", err)
	}
	const size = 1 << 30
	adviseHeap(size)
	heap := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(heap)
	if goal, released := heap[0].Value.Uint64(), heap[1].Value.Uint64(); goal > size/4 || released < size*9/10 {
		t.Errorf("the allocation still counts: the next collection is at %d bytes, and %d are released", goal, released)
	}
	if flags := mappingFlags(t, make([]byte, size/4)); !slices.Contains(flags, "hg") {
		t.Errorf("a later allocation has the flags %v, without hg", flags)
	}
}

func TestALimitOnAddressSpaceIsLeftToTheHeap(t *testing.T) {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var before unix.Rlimit
		if err := unix.Getrlimit(resource, &before); err != nil {
			t.Fatal(err)
		}
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: min(before.Cur, 1<<46), Max: before.Max}); err != nil {
			t.Fatal(err)
		}
		if addressSpaceIsFree() {
			t.Errorf("limit %d is ignored", resource)
		}
		if err := unix.Setrlimit(resource, &before); err != nil {
			t.Fatal(err)
		}
	}
}
