package proc

import (
	"slices"

	"github.com/shirou/gopsutil/v4/net"
	"github.com/shirou/gopsutil/v4/process"
)

// Usage is what a process has cost so far.
type Usage struct {
	CPUSeconds    float64
	ResidentBytes uint64
	// PeakBytes, of a guarded command, is the most that any one of its processes has had resident.
	PeakBytes uint64
	// HeldBytes, of a guarded command, is the part of ResidentBytes that counts towards a MemoryLimit.
	HeldBytes uint64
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
// CPU time includes those that have ended, and stays readable after the guard has.
func (p *Process) GuardedUsage() Usage {
	p.highest.Lock()
	defer p.highest.Unlock()
	var now Usage
	if !p.Ended() {
		p.highest.guard = max(p.highest.guard, UsageOf(p.PID).CPUSeconds)
		now = p.family().usage()
	} else if p.exit != nil {
		now.CPUSeconds = (p.exit.UserTime() + p.exit.SystemTime()).Seconds() - p.highest.guard
	}
	p.highest.command = max(p.highest.command, now.CPUSeconds)
	p.highest.peak = max(p.highest.peak, now.PeakBytes)
	return Usage{CPUSeconds: p.highest.command, ResidentBytes: now.ResidentBytes, PeakBytes: p.highest.peak, HeldBytes: now.HeldBytes}
}

// usage may briefly miss a process that ends while it looks, but never counts one twice.
func (f family) usage() Usage {
	total := Usage{CPUSeconds: reapedCPU(f.guard)}
	members := map[int]Usage{}
	for _, pid := range f.members() {
		memory := memoryOf(pid)
		total.PeakBytes = max(total.PeakBytes, memory.peak)
		members[pid] = Usage{CPUSeconds: UsageOf(pid).CPUSeconds + reapedCPU(pid), ResidentBytes: memory.own + memory.files, HeldBytes: memory.own}
	}
	for pid, usage := range members {
		if f.has(pid) { // or its time may be in its parent's reading too
			total.CPUSeconds += usage.CPUSeconds
			total.ResidentBytes += usage.ResidentBytes
			total.HeldBytes += usage.HeldBytes
		}
	}
	return total
}

// Listening lists, in order, the TCP ports on which a guarded command and its descendants listen.
func (p *Process) Listening() []int {
	if p.Ended() {
		return nil
	}
	var ports []int
	for _, pid := range p.family().members() {
		sockets, _ := net.ConnectionsPidWithoutUids("tcp", int32(pid)) // one that has ended has none
		for _, socket := range sockets {
			if socket.Status == "LISTEN" {
				ports = append(ports, int(socket.Laddr.Port))
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Frozen reports whether a signal or a debugger has stopped the process.
func (p *Process) Frozen() bool { return hasStatus(p.PID, process.Stop) }

func hasStatus(pid int, wanted string) bool {
	status, err := (&process.Process{Pid: int32(pid)}).Status()
	return err == nil && slices.Contains(status, wanted)
}
