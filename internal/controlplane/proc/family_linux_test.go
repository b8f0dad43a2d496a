package proc

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/shirou/gopsutil/v4/process"
)

// daemonising starts a child, and a daemon that has a session of its own, no parent
// and no environment. Each writes its id. The script ends once the file "end" exists.
var daemonising = Guarded("sh", "-c", `
	(setsid env -i sh -c 'echo $$ >>pids; exec sleep 600' &)
	sleep 600 &
	echo $! $$ >>pids
	until [ -e end ]; do sleep 0.02; done`)

func awaitPIDs(t *testing.T, dir string, count int) (pids []int) {
	t.Helper()
	eventually(t, "the script", func() bool {
		text, _ := os.ReadFile(filepath.Join(dir, "pids"))
		pids = nil
		for _, word := range strings.Fields(string(text)) {
			pid, _ := strconv.Atoi(word)
			pids = append(pids, pid)
		}
		return len(pids) == count
	})
	return pids
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil && !hasStatus(pid, process.Zombie) }

func TestNothingOutlivesAGuard(t *testing.T) {
	otherDir := t.TempDir()
	startChild(t, otherDir, daemonising...)
	others := awaitPIDs(t, otherDir, 3)
	for name, end := range map[string]func(*Process) error{
		"the command ends":    func(p *Process) error { return os.WriteFile(filepath.Join(p.dir, "end"), nil, 0o600) },
		"stopped":             func(p *Process) error { return p.Stop(stragglerGrace) },
		"stopped at once":     func(p *Process) error { return p.Stop(0) },
		"restarted":           func(p *Process) error { return p.End(syscall.SIGTERM, stragglerGrace) },
		"the guard is killed": func(p *Process) error { return syscall.Kill(p.PID, syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			p := startChild(t, dir, daemonising...)
			pids := awaitPIDs(t, dir, 3)
			check(t, end(p))
			<-p.Done()
			if slices.ContainsFunc(pids, alive) {
				t.Errorf("one of %d is alive", pids)
			}
		})
	}
	if !alive(others[0]) || !alive(others[1]) || !alive(others[2]) {
		t.Error("another guard's process was ended")
	}
}

func TestNothingOutlivesAKilledRun(t *testing.T) {
	for name, test := range map[string]struct{ guard, shell bool }{
		"alone": {}, "with the shell": {shell: true}, "with the guard": {guard: true}, "with both": {true, true},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			run, guard := startParent(t, dir, "hold", daemonising...)
			pids := awaitPIDs(t, dir, 3)
			// Frozen, it cannot clean up after the others.
			check(t, run.Process.Signal(syscall.SIGSTOP))
			eventually(t, "the run to freeze", func() bool { return hasStatus(run.Process.Pid, process.Stop) })
			children, err := (&process.Process{Pid: int32(run.Process.Pid)}).Children()
			check(t, err)
			for _, child := range children {
				if isGuard := int(child.Pid) == guard.PID; isGuard && test.guard || !isGuard && test.shell {
					check(t, child.Kill())
				}
			}
			check(t, run.Process.Kill())
			eventually(t, "the guard's end", guard.Ended)
			if test.guard && test.shell {
				Forget(dir, "child") // as the next command does
			}
			eventually(t, "their end", func() bool { return !slices.ContainsFunc(pids, alive) })
		})
	}
}

// su and sudo set limits anew.
func TestAGuardEndsADaemonThatLostItsMark(t *testing.T) {
	dir := t.TempDir()
	p := startChild(t, dir, Guarded("bash", "-c", `(setsid bash -c 'ulimit -Sx unlimited; echo $$ >pids; exec sleep 600' &); exec sleep 600`)...)
	daemon := awaitPIDs(t, dir, 1)[0]
	if err := p.Stop(stragglerGrace); err != nil || alive(daemon) {
		t.Errorf("the daemon is alive: %v", errors.Join(err, syscall.Kill(daemon, syscall.SIGKILL)))
	}
}
