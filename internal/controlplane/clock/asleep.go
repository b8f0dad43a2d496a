package clock

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// Work that a process has in hand keeps one of its threads from sleeping, whether that is an event on its way to an
// informer or an item in a queue, and a message between local processes wakes its reader before its writer goes on.
// So while every thread of every process sleeps, only a timer can start anything.

// Possible says why this system cannot tell that processes sleep, if it cannot.
func Possible() error {
	if runtime.GOOS != "linux" {
		return errors.New("only Linux tells whether each thread of a process sleeps")
	}
	for range 3 {
		if before := cpuTime(os.Getpid()); cpuTime(os.Getpid()) <= before {
			return errors.New("this kernel counts CPU time too coarsely to tell whether a process has run")
		}
	}
	return nil
}

// cpuTime is in nanoseconds, for all threads that a process has had. It is -1 for one that has gone.
func cpuTime(pid int) int64 {
	// This is what clock_getcpuclockid(3) computes.
	const scheduled = 2
	var used unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|scheduled), &used) != nil {
		return -1
	}
	return used.Nano()
}

// sleeper is a process, with the stat file of each thread kept open.
type sleeper struct {
	name    string
	pid     int
	threads []int
}

// awake names a process that can run, or is empty if at one moment none could. Threads are looked at
// one by one, and a later one may have woken an earlier one before it slept, but not without using CPU time.
func awake(processes []*sleeper) string {
	// The one that was busy last comes first, so most looks at a busy cluster are a single read.
	if len(processes) > 0 && !processes[0].sleeps() {
		return processes[0].name
	}
	before := make([]int64, len(processes))
	for i, p := range processes {
		before[i] = cpuTime(p.pid)
	}
	for i, p := range processes {
		if !p.sleeps() {
			processes[0], processes[i] = p, processes[0]
			return p.name
		}
	}
	for i, p := range processes {
		if cpuTime(p.pid) != before[i] {
			return p.name
		}
	}
	return ""
}

func (p *sleeper) sleeps() bool {
	var buffer [512]byte
	for i, thread := range p.threads {
		n, _ := unix.Pread(thread, buffer[:], 0)
		state, threads := parseStat(buffer[:max(0, n)])
		if threads != len(p.threads) {
			p.close()
			break
		}
		if state != "S" && state != "Z" {
			// The same thread is likely to be the busy one at the next look.
			p.threads[0], p.threads[i] = thread, p.threads[0]
			return false
		}
	}
	if len(p.threads) > 0 {
		return true
	}
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.pid)) // one that has gone is left out of the next question
	for _, task := range tasks {
		if file, err := unix.Open(fmt.Sprintf("/proc/%d/task/%s/stat", p.pid, task.Name()), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			p.threads = append(p.threads, file)
		}
	}
	return false
}

// parseStat reads a thread's state and its process's number of threads, which is 0 if the thread has gone.
func parseStat(stat []byte) (state string, threads int) {
	// They come after the command's name, which may hold anything.
	const stateField, threadsField = 0, 17
	fields := bytes.SplitN(bytes.TrimSpace(stat[bytes.LastIndexByte(stat, ')')+1:]), []byte(" "), threadsField+2)
	if len(fields) <= threadsField {
		return "", 0
	}
	threads, _ = strconv.Atoi(string(fields[threadsField])) // 0 has the threads listed again
	return string(fields[stateField]), threads
}

func (p *sleeper) close() {
	for _, thread := range p.threads {
		_ = unix.Close(thread) // it was only read
	}
	p.threads = nil
}

// follow brings a list of processes in line with their names by id.
func follow(processes []*sleeper, wanted map[int]string) []*sleeper {
	processes = slices.DeleteFunc(processes, func(p *sleeper) bool {
		if wanted[p.pid] == "" {
			p.close()
		}
		return wanted[p.pid] == ""
	})
	for pid, name := range wanted {
		if !slices.ContainsFunc(processes, func(p *sleeper) bool { return p.pid == pid }) {
			processes = append(processes, &sleeper{name: name, pid: pid})
		}
	}
	return processes
}
