package headroom

import (
	"bytes"
	"os"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

const hugePageMode = "/sys/kernel/mm/transparent_hugepage/enabled"

// UseHugePages asks Linux to back the heap with huge pages, if it is set to do so only on request.
// A heap of gigabytes in small pages costs millions of page faults, and many misses in address translation.
//
// Go has no setting for this. But it never gives up address space, and fills what it has before it takes
// more. So one allocation, which is never touched, is marked and then freed for the heap to grow into.
func UseHugePages() {
	mode, _ := os.ReadFile(hugePageMode) // absent if the kernel has none
	if bytes.Contains(mode, []byte("[madvise]")) && addressSpaceIsFree() {
		adviseHeap(min(Available()/2, 16<<30))
	}
}

// addressSpaceIsFree is false where even untouched memory counts against a limit.
func addressSpaceIsFree() bool {
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil || limit.Cur != unix.RLIM_INFINITY {
			return false
		}
	}
	const strict = "2\n"
	overcommit, err := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return err == nil && string(overcommit) != strict
}

func adviseHeap(size uint64) {
	_ = unix.Madvise(make([]byte, size), unix.MADV_HUGEPAGE) // small pages are only slower
	debug.FreeOSMemory()
}
