package proc

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
)

// Sandbox gives a guarded command a view of the machine of its own, as a pod has.
// It is no defence against the command, which sees the machine's other files.
type Sandbox struct {
	// Root is an empty folder, on which the command's file system is assembled.
	Root string
	// Mounts come after those that contain them. No target is created on the machine.
	Mounts []Mount
	// Keep lists the machine's paths that stay visible though a mount would cover them.
	Keep     []string
	WorkDir  string
	Hostname string
	// ReadOnly leaves nothing writable but the mounts, /dev, /proc and /sys. It needs CanBeReadOnly.
	ReadOnly bool
	// Gateway, if set, leaves the command only a loopback interface of its own.
	// Its connections to this address there arrive at Process.Gateway.
	Gateway string
}

// Mount shows one of the machine's files or folders at another path.
type Mount struct {
	Source, Target string
	ReadOnly       bool
}

// Within reports whether a clean path is dir or lies below it.
func Within(path, dir string) bool {
	relative, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(relative)
}

// sandboxVariable set to "off" makes CheckSandbox refuse.
const sandboxVariable = "SCALESIM_NAMESPACES"

// CheckSandbox says why this machine gives no sandbox, and what can be done about it.
func CheckSandbox() error {
	if os.Getenv(sandboxVariable) == "off" {
		return errors.New(sandboxVariable + " is off")
	}
	return checkNamespaces()
}

// Dial connects to a port on the loopback that a guarded command sees.
func (p *Process) Dial(ctx context.Context, port int) (net.Conn, error) {
	if p.Gateway == nil {
		return dialLoopback(ctx, port)
	}
	return p.socketPipe.dial(ctx, port)
}

func dialLoopback(ctx context.Context, port int) (net.Conn, error) {
	dial := func(ip net.IP) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "tcp", (&net.TCPAddr{IP: ip, Port: port}).String())
	}
	connection, err := dial(net.IPv4(127, 0, 0, 1))
	if err == nil {
		return connection, nil
	}
	if connection, err := dial(net.IPv6loopback); err == nil {
		return connection, nil
	}
	return nil, err
}
