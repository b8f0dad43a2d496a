package proc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// The descriptors that Start passes, after the three standard ones.
const (
	lockFD = 3 + iota
	lifelineFD
	firstFileFD
)

// Attach is the first thing a child does. From then on it dies with its
// parent, even a parent that is killed, unless the parent releases it.
func Attach() error {
	var pipe syscall.Stat_t
	if err := syscall.Fstat(lifelineFD, &pipe); err != nil || pipe.Mode&syscall.S_IFMT != syscall.S_IFIFO ||
		syscall.Getpgrp() != os.Getpid() {
		return errors.New("components are started by scalesim, not by hand")
	}
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(lifelineFD)
	go func() {
		if n, _ := os.NewFile(lifelineFD, "lifeline").Read(make([]byte, 1)); n == 0 {
			killOwnGroup()
		}
	}()
	return nil
}

func killOwnGroup() { _ = syscall.Kill(-os.Getpid(), syscall.SIGKILL) }

// Inherited returns the child's copy of Spec.Files[i].
func Inherited(i int) *os.File { return os.NewFile(uintptr(firstFileFD+i), "inherited") }

// Host is the one process of the turbo profile, in which every component runs.
// No process under test can have this name.
const Host = "kube-control-plane"

// GuardComponent is the component that runs a user's command: see Guarded.
const GuardComponent = "guard"

// Guarded returns the Spec.Args that run a user's command under a guard. The
// command knows nothing of the lifeline, so the guard holds it in its place,
// and exits with the command's status.
func Guarded(command ...string) []string { return append([]string{GuardComponent}, command...) }

// Guard runs a command and returns the exit code to pass on, as a shell would.
func Guard(command []string) (int, error) {
	// Stop signals the whole group, so the command gets its own SIGTERM.
	// The others are caught so that the command does not inherit a shell's order to ignore them.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	adoptOrphans()
	command, err := enterSandbox(command)
	if err != nil {
		return 127, err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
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
	endStragglers()
	if status.Signaled() {
		return 128 + int(status.Signal()), fmt.Errorf("%s: signal: %s", command[0], status.Signal())
	}
	return status.ExitStatus(), nil
}

// endStragglers ends what the command left running in the guard's group. The
// guard cannot kill the group outright without losing its own exit code.
func endStragglers() {
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for _, pid := range groupMembers(os.Getpid()) {
			_ = syscall.Kill(pid, signal)
		}
		_ = wait.PollUntilContextTimeout(context.Background(), 20*time.Millisecond, 3*time.Second, true, func(context.Context) (bool, error) {
			left := groupMembers(os.Getpid())
			for _, pid := range left {
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // fails if it is another's child
			}
			return len(left) == 0, nil
		})
	}
}
