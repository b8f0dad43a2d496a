package proc

import (
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/process"
)

// Usage is what a process has cost so far.
type Usage struct {
	CPUSeconds    float64
	ResidentBytes uint64
}

// UsageOf reads one process's usage, and is zero once it is gone.
func UsageOf(pid int) Usage {
	var usage Usage
	p := process.Process{Pid: int32(pid)}
	if times, err := p.Times(); err == nil {
		usage.CPUSeconds = times.User + times.System
	}
	if memory, err := p.MemoryInfo(); err == nil {
		usage.ResidentBytes = memory.RSS
	}
	return usage
}

// Usage is the child's own usage.
func (p *Process) Usage() Usage { return UsageOf(p.PID) }

// GuardedUsage sums a guarded command and its descendants, without the guard.
func (p *Process) GuardedUsage() Usage {
	var total Usage
	for _, pid := range groupMembers(p.PID) {
		usage := UsageOf(pid)
		total.CPUSeconds += usage.CPUSeconds
		total.ResidentBytes += usage.ResidentBytes
	}
	return total
}

// groupMembers lists the live processes in a leader's group, other than itself.
func groupMembers(leader int) []int {
	pids, _ := process.Pids() // nothing listed, no members
	var members []int
	for _, pid := range pids {
		if group, err := syscall.Getpgid(int(pid)); err != nil || group != leader || int(pid) == leader {
			continue
		}
		if status, err := (&process.Process{Pid: pid}).Status(); err == nil && !slices.Contains(status, process.Zombie) {
			members = append(members, int(pid))
		}
	}
	return members
}

// Frozen reports whether a signal or a debugger has stopped the process.
func (p *Process) Frozen() bool {
	status, err := (&process.Process{Pid: int32(p.PID)}).Status()
	return err == nil && slices.Contains(status, process.Stop)
}
