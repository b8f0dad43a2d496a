package proc

import "sync"

// memory is one process's resident memory.
type memory struct {
	// own is what the kernel cannot take back, as it can the pages of files.
	own, files uint64
	// peak is the most that both have ever been together.
	peak uint64
}

// MemoryLimit compares a guarded command and its descendants with a container's limit, as a cgroup
// would, but by looking. It may be used concurrently.
type MemoryLimit struct {
	Process *Process
	Bytes   uint64

	mu sync.Mutex
	// files is the most that each process has had of them.
	files map[int]uint64
}

// Passed reports whether they hold more than the limit, or one of them has since the last look, and how much.
func (l *MemoryLimit) Passed() (held uint64, passed bool) {
	if l.Process.Ended() {
		return 0, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	members, files := l.Process.family().members(), map[int]uint64{}
	var sum uint64
	for _, pid := range members {
		now := memoryOf(pid)
		files[pid] = max(l.files[pid], now.files)
		held, sum = max(held, now.own, now.peak-min(now.peak, files[pid])), sum+now.own
	}
	l.files = files
	if sum > l.Bytes && len(members) > 1 { // the sum counts twice what a fork shares with its parent
		sum = 0
		for _, pid := range members {
			sum += shareOf(pid)
		}
		held = max(held, sum)
	}
	return held, held > l.Bytes
}
