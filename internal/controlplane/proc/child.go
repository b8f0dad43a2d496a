package proc

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// The descriptors that Start passes, after the three standard ones.
const (
	lockFD = 3 + iota
	lifelineFD
	firstFileFD
)

// Main is a child's whole life, given the arguments after Subcommand, and returns its exit
// code. It calls component for any child that is not a guard, with at least two arguments.
func Main(args []string, component func(args []string) error) int {
	code, err := 1, error(nil)
	switch {
	case len(args) < 2:
		err = errors.New("too few arguments for a component")
	case args[0] == sweepComponent:
		parseFamily(args[1]).sweep()
		code = 0
	case args[0] == guardComponent:
		mark, _ := strconv.ParseUint(args[1], 10, 64) // Start wrote it
		code, err = family{os.Getpid(), mark}.run(args[2:])
	default:
		if err = attach(func() {}); err == nil {
			err = component(args)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
	}
	return code
}

// attach is the first thing a child does. From then on it calls last and dies
// when its parent does, even a parent that is killed, unless the parent releases it.
func attach(last func()) error {
	var pipe syscall.Stat_t
	if err := syscall.Fstat(lifelineFD, &pipe); err != nil || pipe.Mode&syscall.S_IFMT != syscall.S_IFIFO ||
		syscall.Getpgrp() != os.Getpid() {
		return errors.New("components are started by scalesim, not by hand")
	}
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(lifelineFD)
	go func() {
		if n, _ := os.NewFile(lifelineFD, "lifeline").Read(make([]byte, 1)); n == 0 {
			last()
			_ = syscall.Kill(-os.Getpid(), syscall.SIGKILL)
		}
	}()
	return nil
}

// Inherited returns the child's copy of Spec.Files[i].
func Inherited(i int) *os.File { return os.NewFile(uintptr(firstFileFD+i), "inherited") }

// Host is the one process of the turbo profile, in which every component runs.
// No process under test can have this name.
const Host = "kube-control-plane"

// guardComponent is the component that runs a user's command: see Guarded.
const guardComponent = "guard"

// Guarded returns the Spec.Args that run a user's command under a guard. The
// command knows nothing of the lifeline, so the guard holds it in its place,
// and exits with the command's status. Nothing that the command starts outlives the guard.
func Guarded(command ...string) []string { return append([]string{guardComponent}, command...) }

// run is the guard. It returns the exit code to pass on, as a shell would.
func (f family) run(command []string) (int, error) {
	if err := attach(f.kill); err != nil {
		return 1, err
	}
	// Stop signals the whole group, so the command gets its own SIGTERM.
	// The others are caught so that the command does not inherit a shell's order to ignore them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	// Capabilities, and the signal at a parent's death, belong to the thread that starts the command.
	runtime.LockOSThread()
	attributes, err := becomeGuard(f.mark)
	if err == nil {
		command, err = enterSandbox(command)
	}
	if err != nil {
		return 127, err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stdout, os.Stderr, attributes
	if err := cmd.Start(); err != nil {
		return 127, err
	}
	// Orphans are reaped on the way, which adds their CPU time to the guard's account.
	var status syscall.WaitStatus
	for pid := 0; pid != cmd.Process.Pid; {
		pid, err = syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 127, err
		}
	}
	f.endStragglers()
	if status.Signaled() {
		return 128 + int(status.Signal()), fmt.Errorf("%s: signal: %s", command[0], status.Signal())
	}
	return status.ExitStatus(), nil
}

// stragglerGrace is how long what a command leaves running has between SIGTERM and SIGKILL.
const stragglerGrace = 3 * time.Second

// endStragglers ends and reaps what the command left running.
func (f family) endStragglers() {
	began := time.Now()
	for left := f.signal(syscall.SIGTERM); len(left) > 0 && time.Since(began) < stragglerGrace+killPatience; left = f.members() {
		if time.Since(began) > stragglerGrace {
			f.signal(syscall.SIGKILL)
		}
		time.Sleep(pollInterval)
		for _, pid := range left {
			_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // fails if it is another's child
		}
	}
}
