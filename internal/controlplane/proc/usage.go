package proc

import (
	"slices"
	"syscall"

	"github.com/shirou/gopsutil/v4/net"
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
// CPU time includes those that have ended, and stays readable after the guard has.
func (p *Process) GuardedUsage() Usage {
	p.cpu.Lock()
	defer p.cpu.Unlock()
	var now Usage
	if !p.Ended() {
		p.cpu.guard = max(p.cpu.guard, UsageOf(p.PID).CPUSeconds)
		now = groupUsage(p.PID)
	} else if p.exit != nil {
		now.CPUSeconds = (p.exit.UserTime() + p.exit.SystemTime()).Seconds() - p.cpu.guard
	}
	p.cpu.command = max(p.cpu.command, now.CPUSeconds)
	return Usage{CPUSeconds: p.cpu.command, ResidentBytes: now.ResidentBytes}
}

// groupUsage may briefly miss a process that ends while it looks, but never counts one twice.
func groupUsage(leader int) Usage {
	total := Usage{CPUSeconds: reapedCPU(leader)}
	members := map[int]Usage{}
	for _, pid := range groupMembers(leader) {
		usage := UsageOf(pid)
		usage.CPUSeconds += reapedCPU(pid)
		members[pid] = usage
	}
	for pid, usage := range members {
		if inGroup(pid, leader) { // or its time may be in its parent's reading too
			total.CPUSeconds += usage.CPUSeconds
			total.ResidentBytes += usage.ResidentBytes
		}
	}
	return total
}

// groupMembers lists the processes in a leader's group, other than itself.
func groupMembers(leader int) []int {
	pids, _ := process.Pids() // nothing listed, no members
	var members []int
	for _, pid := range pids {
		if int(pid) != leader && inGroup(int(pid), leader) {
			members = append(members, int(pid))
		}
	}
	return members
}

func inGroup(pid, leader int) bool {
	group, err := syscall.Getpgid(pid)
	return err == nil && group == leader
}

// Listening lists, in order, the TCP ports on which a guarded command and its descendants listen.
func (p *Process) Listening() []int {
	if p.Ended() {
		return nil
	}
	var ports []int
	for _, pid := range groupMembers(p.PID) {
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
func (p *Process) Frozen() bool {
	status, err := (&process.Process{Pid: int32(p.PID)}).Status()
	return err == nil && slices.Contains(status, process.Stop)
}
