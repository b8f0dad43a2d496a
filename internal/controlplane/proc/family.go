package proc

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// family is a guard and all that descends from it. A daemon leaves its parent,
// its process group, its environment and its files behind, but it keeps its
// resource limits. So the guard sets a limit that Linux does not enforce to a
// random number, which then tells its descendants from every other process.
type family struct {
	guard int
	// mark is that number, or 0 where there is none and only the guard's process group is known.
	mark uint64
}

const familyFormat = "%d %d"

func (f family) String() string { return fmt.Sprintf(familyFormat, f.guard, f.mark) }

// parseFamily gives zero for what the text lacks.
func parseFamily(text string) (f family) {
	_, _ = fmt.Sscanf(text, familyFormat, &f.guard, &f.mark)
	return f
}

func (f family) has(pid int) bool {
	if group, err := syscall.Getpgid(pid); err == nil && f.guard > 1 && group == f.guard {
		return true
	}
	// Only the guard itself pays for a look at parents. That finds what su or sudo has given new limits.
	return f.mark != 0 && markOf(pid) == f.mark || f.guard == os.Getpid() && adoptedBy(f.guard, pid)
}

// members leaves out the guard.
func (f family) members() []int {
	pids, _ := process.Pids() // nothing listed, no members
	var members []int
	for _, pid := range pids {
		if int(pid) != f.guard && f.has(int(pid)) {
			members = append(members, int(pid))
		}
	}
	return members
}

// Family lists the ids of a guard that runs and of all that its command has started.
func Family(dir, name string) []int {
	f, running := readPIDFile(dir, name)
	if !running {
		return nil
	}
	return append(f.members(), f.guard)
}

// signal returns the members that got it.
func (f family) signal(signal syscall.Signal) []int {
	return slices.DeleteFunc(f.members(), func(pid int) bool {
		p, err := os.FindProcess(pid)
		if err != nil {
			return true
		}
		defer func() { _ = p.Release() }()
		// On Linux p stays one process even if its id is reused, so a second look closes that gap.
		return !f.has(pid) || p.Signal(signal) != nil
	})
}

const (
	pollInterval = 20 * time.Millisecond
	// killPatience is for a process that is stuck in the kernel. It dies when it comes out.
	killPatience = 3 * time.Second
)

// kill ends the members, and those that they start meanwhile.
func (f family) kill() {
	for deadline := time.Now().Add(killPatience); time.Now().Before(deadline); time.Sleep(pollInterval) {
		if !slices.ContainsFunc(f.signal(syscall.SIGKILL), func(pid int) bool { return !hasStatus(pid, process.Zombie) }) {
			return
		}
	}
}

// sweep kills what is left of a family whose guard may be gone, and its id another's.
func (f family) sweep() {
	if f.mark != 0 {
		f.guard = 0
	}
	f.kill()
}

// sweepComponent is the component that calls family.sweep.
const sweepComponent = "sweep"

// sweepAtExit has the family swept if this process ends before it calls cancel,
// for the case that the guard is killed with it. What waits is a shell, which
// costs next to nothing, and which `killall scalesim` passes by.
func (f family) sweepAtExit(binary string) (cancel func()) {
	cmd := exec.Command("/bin/sh", "-c", `read -r line; exec "$@"`, "sh", binary, Subcommand, sweepComponent, f.String())
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if _, err := cmd.StdinPipe(); err != nil || cmd.Start() != nil {
		return func() {} // without a shell, Forget sweeps at the next command
	}
	return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
}
