package proc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ticksPerSecond is the unit of the times in /proc on every architecture that Go supports.
const ticksPerSecond = 100

// statOf is zero once the process is gone.
func statOf(pid int) (stat procfs.ProcStat) {
	if process, err := procfs.NewProc(pid); err == nil {
		stat, _ = process.Stat()
	}
	return stat
}

// reapedCPU is the CPU time of the descendants that a process has waited for.
func reapedCPU(pid int) float64 {
	stat := statOf(pid)
	return float64(stat.CUTime+stat.CSTime) / ticksPerSecond
}

// markLimit is the limit on file locks, which Linux has ignored since 2.4.25.
const markLimit = unix.RLIMIT_LOCKS

// newMark is 0 if a hard limit leaves no room for one.
func newMark() uint64 {
	var limit unix.Rlimit
	if err := unix.Getrlimit(markLimit, &limit); err != nil || limit.Max != unix.RLIM_INFINITY {
		return 0
	}
	return 1<<62 | rand.Uint64N(1<<62)
}

func markOf(pid int) uint64 {
	var limit unix.Rlimit
	// Root in a container may signal a process that changed its user, but not ask this way.
	if err := unix.Prlimit(pid, markLimit, nil, &limit); errors.Is(err, unix.EPERM) && os.Geteuid() == 0 {
		if process, err := procfs.NewProc(pid); err == nil {
			limits, _ := process.Limits() // zero once it is gone
			return limits.FileLocks
		}
	}
	return limit.Cur
}

// adoptedBy reports whether a process is a guard's child. Each descendant becomes one when its ancestors end.
func adoptedBy(guard, pid int) bool { return statOf(pid).PPID == guard }

// becomeGuard marks this process and makes it the parent of descendants that lose theirs.
// It returns how to start a command that dies with it.
func becomeGuard(mark uint64) (*syscall.SysProcAttr, error) {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // the mark finds orphans too, though not their CPU time
	if mark != 0 {
		if err := unix.Setrlimit(markLimit, &unix.Rlimit{Cur: mark, Max: unix.RLIM_INFINITY}); err != nil {
			return nil, fmt.Errorf("set the limit on file locks: %w", err)
		}
	}
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, nil
}
