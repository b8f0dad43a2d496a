package proc

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// sandboxFlag carries a Sandbox to the guard, before the command.
const sandboxFlag = "--sandbox="

// namespaces returns how to start a child in a sandbox. There is no PID namespace,
// so the command is signalled and measured like any other.
func namespaces(user, network bool) *syscall.SysProcAttr {
	// Go makes the mounts of a namespace that is unshared, and not cloned, private.
	attributes := &syscall.SysProcAttr{Setsid: true, Cloneflags: unix.CLONE_NEWUTS, Unshareflags: unix.CLONE_NEWNS}
	if network {
		attributes.Cloneflags |= unix.CLONE_NEWNET
	}
	if user {
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_NET_ADMIN, unix.CAP_SYS_CHROOT, unix.CAP_NET_BIND_SERVICE}
	}
	return attributes
}

// needsUserNamespace is false for root, who would lose other users' files in one.
var needsUserNamespace = sync.OnceValue(func() bool { return os.Geteuid() != 0 || tryNamespaces(false) != nil })

// tryNamespaces goes as far as running a program that cannot exist. On the way Go
// mounts something, which is what Ubuntu refuses: it grants the namespaces themselves.
func tryNamespaces(user bool) error {
	_, err := syscall.ForkExec("/dev/null/none", nil, &syscall.ProcAttr{Sys: namespaces(user, true)})
	if errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return err
}

func checkNamespaces() error {
	if err := tryNamespaces(needsUserNamespace()); err != nil {
		return fmt.Errorf("the kernel answers %q. On Ubuntu, allow them with `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`; "+
			"in Docker, with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`; elsewhere, see the sysctl user.max_user_namespaces", err.Error())
	}
	return nil
}

// confine makes a guard's command line start in the sandbox.
func (s *Sandbox) confine(cmd *exec.Cmd) (*socketPipe, error) {
	encoded, err := json.Marshal(s)
	if err != nil {
		return nil, err
	}
	pipe, err := newSocketPipe()
	if err != nil {
		return nil, err
	}
	cmd.Args = slices.Insert(cmd.Args, slices.Index(cmd.Args[1:], guardComponent)+2, sandboxFlag+string(encoded))
	cmd.ExtraFiles = slices.Insert(cmd.ExtraFiles, firstFileFD-lockFD, pipe.guardsEnd)
	cmd.SysProcAttr = namespaces(needsUserNamespace(), s.Gateway != "")
	return pipe, nil
}

// enterSandbox furnishes the guard's namespaces, if it has any, and returns the
// command. The caller must start that from the same thread.
func enterSandbox(command []string) ([]string, error) {
	encoded, confined := strings.CutPrefix(command[0], sandboxFlag)
	if !confined {
		return command, nil
	}
	parent, err := unixConn(Inherited(0))
	if err != nil {
		return nil, err
	}
	var s Sandbox
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return nil, err
	}
	gateway, err := s.furnish()
	if err := errors.Join(err, answer(parent, 0, gateway, err)); err != nil {
		return nil, err
	}
	go serveDials(parent)
	// The command must not inherit the guard's capabilities.
	return command[1:], unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0)
}

func (s *Sandbox) furnish() (gateway socket, err error) {
	if err := unix.Sethostname([]byte(s.Hostname)); err != nil {
		return nil, fmt.Errorf("set the host name: %w", err)
	}
	if err := s.changeRoot(); err != nil || s.Gateway == "" {
		return nil, err
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring up loopback: %w", err)
	}
	// As container runtimes do. Where /proc is read-only, a command that needs a low port says so.
	_ = os.WriteFile("/proc/sys/net/ipv4/ip_unprivileged_port_start", []byte("0"), 0)
	listener, err := net.Listen("tcp", s.Gateway)
	if err != nil {
		return nil, err
	}
	return listener.(*net.TCPListener), nil
}

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
