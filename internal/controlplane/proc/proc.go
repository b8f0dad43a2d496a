// Package proc starts, finds and stops scalesim's child processes.
//
// A child is the scalesim binary run again as "scalesim component ...". It
// inherits two descriptors. One is a lock on its pid file: the id in the file
// names that child for exactly as long as the lock is held, so a reused id is
// never signalled. The other is a pipe from its parent, whose end kills the
// child unless the parent released it first.
package proc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Subcommand is the first argument of every child.
const Subcommand = "component"

// Spec describes a child.
type Spec struct {
	// Name is unique in Dir, which holds the pid file and the log.
	Name string
	Dir  string
	// Binary is the scalesim binary; by default the running one.
	Binary string
	// Args follow Subcommand.
	Args []string
	// Env is the child's whole environment.
	Env []string
	// WorkDir defaults to Dir.
	WorkDir string
	// Files are inherited; the child gets them from Inherited.
	Files []*os.File
	// Sandbox is for a guarded command, which takes no Files.
	Sandbox *Sandbox
}

// Process is a child that this command started or found running.
type Process struct {
	Name string
	PID  int
	// Gateway, which is the caller's to close, is set if Sandbox.Gateway was.
	Gateway    net.Listener
	socketPipe *socketPipe
	dir        string
	// lifeline is nil for a process that was found.
	lifeline *os.File
	stopped  atomic.Bool
	// killed is the status that Kill has given.
	killed atomic.Pointer[string]

	watch sync.Once
	done  chan struct{}
	exit  *os.ProcessState // set before done closes, if this command is the parent

	guarded bool
	// mark is that of a guard's family.
	mark uint64
	// highest holds the highest readings of a guard's own CPU time, and of its command's time and memory.
	highest struct {
		sync.Mutex
		guard, command float64
		peak           uint64
	}
}

// LogPath is where a child's output goes.
func LogPath(dir, name string) string { return filepath.Join(dir, "logs", name+".log") }

func pidPath(dir, name string) string { return filepath.Join(dir, "run", name+".pid") }

// Start starts a child in a session of its own, out of reach of the terminal's
// Ctrl-C: it has to outlast the cleanup that follows one.
func Start(spec Spec) (*Process, error) {
	p, err := start(spec)
	if err != nil {
		return nil, fmt.Errorf("start %s: %w", spec.Name, err)
	}
	return p, nil
}

func start(spec Spec) (_ *Process, err error) {
	if running := Find(spec.Dir, spec.Name); running != nil {
		return nil, fmt.Errorf("it already runs as process %d", running.PID)
	}
	if spec.Binary == "" {
		if spec.Binary, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	log, err := create(LogPath(spec.Dir, spec.Name), os.O_APPEND)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	// A new file, because a lock on the old one could be held up by an onlooker.
	Forget(spec.Dir, spec.Name)
	pidFile, err := create(pidPath(spec.Dir, spec.Name), os.O_EXCL)
	if err != nil {
		return nil, err
	}
	defer pidFile.Close()
	if err := syscall.Flock(int(pidFile.Fd()), syscall.LOCK_EX); err != nil {
		return nil, fmt.Errorf("lock %s: %w", pidFile.Name(), err)
	}
	childEnd, lifeline, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer childEnd.Close()

	cmd := exec.Command(spec.Binary, append([]string{Subcommand}, spec.Args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = cmp.Or(spec.WorkDir, spec.Dir), spec.Env, log, log
	cmd.ExtraFiles = append([]*os.File{pidFile, childEnd}, spec.Files...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	var pipe *socketPipe
	if spec.Sandbox != nil {
		pipe, err = spec.Sandbox.confine(cmd)
	}
	guarded, mark := slices.Index(spec.Args, guardComponent) == 0, uint64(0)
	if guarded {
		mark = newMark()
		cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args[1:], guardComponent)+2, strconv.FormatUint(mark, 10))
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		pipe.close()
		return nil, errors.Join(err, lifeline.Close())
	}
	p := &Process{Name: spec.Name, PID: cmd.Process.Pid, socketPipe: pipe, dir: spec.Dir, lifeline: lifeline, done: make(chan struct{})}
	p.guarded, p.mark = guarded, mark
	cancelSweep := func() {}
	if guarded {
		cancelSweep = p.family().sweepAtExit(spec.Binary)
	}
	p.watch.Do(func() {
		go func() {
			_ = cmd.Wait() // the outcome is in ProcessState
			p.exit = cmd.ProcessState
			if guarded { // one that is killed leaves its family behind
				p.family().sweep()
			}
			cancelSweep()
			_ = lifeline.Close()
			close(p.done)
		}()
	})
	if _, err := fmt.Fprintln(pidFile, strings.TrimSuffix(p.family().String(), " 0")); err != nil {
		return nil, errors.Join(err, lifeline.Close())
	}
	if pipe != nil {
		p.Gateway, err = pipe.open()
		go func() {
			<-p.done
			pipe.close()
		}()
		if err != nil {
			return nil, errors.Join(fmt.Errorf("make its namespaces (%s=off does without): %w", sandboxVariable, err), p.Stop(0))
		}
	}
	return p, nil
}

func create(path string, flag int) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o600)
}

// Find returns the child of that name if it is running, and otherwise nil.
func Find(dir, name string) *Process {
	f, running := readPIDFile(dir, name)
	if !running {
		return nil
	}
	return &Process{Name: name, PID: f.guard, mark: f.mark, dir: dir, done: make(chan struct{})}
}

// Names lists the children that were started in dir and not stopped on
// purpose, whether or not they still run.
func Names(dir string) []string { return NamesIn(filepath.Join(dir, "run"), ".pid") }

// readPIDFile returns a child's id, which a guard's mark follows, and whether the child still holds the lock.
func readPIDFile(dir, name string) (f family, running bool) {
	file, err := os.Open(pidPath(dir, name))
	if err != nil {
		return f, false
	}
	defer file.Close()
	locked := errors.Is(syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
	text := make([]byte, 64)
	n, _ := file.Read(text)
	f = parseFamily(string(text[:n]))
	return f, locked && f.guard > 1
}

func (p *Process) running() bool {
	f, running := readPIDFile(p.dir, p.Name)
	return running && f.guard == p.PID
}

func (p *Process) family() family { return family{p.PID, p.mark} }

// Done is closed when the process has ended.
func (p *Process) Done() <-chan struct{} {
	// Only a parent is told of an exit; anybody else has to look.
	p.watch.Do(func() {
		go func() {
			pauses := wait.Backoff{Duration: time.Millisecond, Factor: 2, Steps: math.MaxInt, Cap: 100 * time.Millisecond}
			_ = pauses.DelayFunc().Until(context.Background(), true, true, func(context.Context) (bool, error) { return !p.running(), nil })
			close(p.done)
		}()
	})
	return p.done
}

// Ended reports whether Done is closed.
func (p *Process) Ended() bool {
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}

// Release lets the process outlive this command.
func (p *Process) Release() {
	if p.lifeline != nil {
		_, _ = p.lifeline.Write([]byte{1}) // fails only if the child is gone
		_ = p.lifeline.Close()
	}
}

// Stop ends the process and its descendants, and returns once it is gone. It
// asks first if grace is above zero.
func (p *Process) Stop(grace time.Duration) error {
	p.stopped.Store(true)
	if grace > 0 && p.signal(syscall.SIGTERM) {
		p.endsWithin(grace)
	}
	if p.guarded {
		p.GuardedUsage() // a guard that is killed takes its command's account with it
	}
	p.signal(syscall.SIGKILL)
	if !p.endsWithin(time.Minute) {
		return fmt.Errorf("%s (process %d) is still there a minute after SIGKILL", p.Name, p.PID)
	}
	Forget(p.dir, p.Name)
	return nil
}

// End sends a signal to a guarded command and its descendants, kills what is left
// after grace, and returns once all have gone. The guard is spared, to wait for them.
func (p *Process) End(signal syscall.Signal, grace time.Duration) error {
	p.stopped.Store(true)
	// A guard that has only just started has no command yet.
	for deadline := time.Now().Add(grace); !p.Ended() && time.Now().Before(deadline); p.endsWithin(pollInterval) {
		if len(p.family().signal(signal)) > 0 {
			p.endsWithin(grace)
			break
		}
	}
	for deadline := time.Now().Add(time.Minute); !p.Ended() && time.Now().Before(deadline); p.endsWithin(pollInterval) {
		p.family().signal(syscall.SIGKILL)
	}
	return p.Stop(0)
}

// Kill ends a guarded command and its descendants for a fault of theirs, and returns once
// they have gone. Err then has the status, such as "was killed for ...".
func (p *Process) Kill(status string) error {
	p.killed.Store(&status)
	p.GuardedUsage() // its peak goes with it
	return p.End(syscall.SIGKILL, time.Second)
}

// Forget takes a child that is not running off the list of Names, and ends what a guard has left behind.
func Forget(dir, name string) {
	f, running := readPIDFile(dir, name)
	if running {
		return
	}
	if f.mark != 0 {
		f.sweep()
	}
	_ = os.Remove(pidPath(dir, name))
}

func (p *Process) signal(signal syscall.Signal) bool {
	return p.running() && syscall.Kill(-p.PID, signal) == nil
}

func (p *Process) endsWithin(d time.Duration) bool {
	select {
	case <-p.Done():
		return true
	case <-time.After(d):
		return false
	}
}

// ExitCode is -1 if the child was killed, or is not this command's. Call it after Done is closed.
func (p *Process) ExitCode() int { return p.exit.ExitCode() }

// Err is nil if the process was stopped on purpose, and otherwise an
// *ExitError. Call it after Done is closed.
func (p *Process) Err() error {
	if status := p.killed.Load(); status != nil {
		return &ExitError{Name: p.Name, Status: *status, LogTail: LogTail(p.dir, p.Name)}
	}
	if p.stopped.Load() {
		return nil
	}
	status := "exited"
	if p.exit != nil {
		status = "exited (" + p.exit.String() + ")"
	}
	return &ExitError{Name: p.Name, Status: status, LogTail: LogTail(p.dir, p.Name), Success: p.exit != nil && p.exit.Success()}
}
