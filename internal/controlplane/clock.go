package controlplane

import (
	"net"
	"os"
	"path/filepath"
	"syscall"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

// ClockKeeper is the process that runs clock.Keep. No process under test can have this name.
const ClockKeeper = "kube-clock-keeper"

// LimitsClients reports whether a component may wait for its own rate limit, which no clock can see.
func (s Settings) LimitsClients() bool {
	_, limited := s.schedulerConnection()
	return limited || s.limitsManager()
}

// CreateClock has the components follow a clock that may jump, once they are started.
func (c *Cluster) CreateClock() (*clock.Clock, error) {
	path := filepath.Join(c.Dir, clock.File)
	if err := clock.Create(path); err != nil {
		return nil, err
	}
	return clock.Open(path)
}

// StartClockKeeper starts one for the components that run now, and returns the connection for a clock.Keeper.
func (c *Cluster) StartClockKeeper() (net.Conn, *proc.Process, error) {
	args := []string{ClockKeeper, c.Settings.Profile}
	for _, p := range c.Processes() {
		if p.Name != Etcd && p.Name != APIServer {
			args = append(args, clock.Socket(p.Name))
		}
	}
	syscall.ForkLock.RLock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(pair[0])
		syscall.CloseOnExec(pair[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	ours, theirs := os.NewFile(uintptr(pair[0]), ClockKeeper), os.NewFile(uintptr(pair[1]), ClockKeeper)
	defer ours.Close()
	defer theirs.Close()
	if err := c.start(proc.Spec{Name: ClockKeeper, Args: args, Env: componentEnv(), Files: []*os.File{theirs}}); err != nil {
		return nil, nil, err
	}
	conn, err := net.FileConn(ours)
	return conn, c.find(ClockKeeper), err
}
