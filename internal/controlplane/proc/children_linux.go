package proc

import (
	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ticksPerSecond is the unit of the times in /proc on every architecture that Go supports.
const ticksPerSecond = 100

// reapedCPU is the CPU time of the descendants that a process has waited for.
func reapedCPU(pid int) float64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat() // zero once it is gone
	return float64(stat.CUTime+stat.CSTime) / ticksPerSecond
}

// adoptOrphans makes this process the parent of descendants that lose theirs.
// If the kernel refuses, only their CPU time is lost.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }
