//go:build !linux

package proc

import (
	"context"
	"errors"
	"net"
	"os/exec"
)

var errNoNamespaces = errors.New("only Linux has them, so use a Linux machine or virtual machine")

type socketPipe struct{}

func checkNamespaces() error { return errNoNamespaces }

// CanBeReadOnly reports whether a sandbox can be.
func CanBeReadOnly() bool { return false }

func (*Sandbox) confine(*exec.Cmd) (*socketPipe, error) { return nil, errNoNamespaces }

func (*socketPipe) open() (net.Listener, error) { return nil, errNoNamespaces }

func (*socketPipe) dial(context.Context, int) (net.Conn, error) { return nil, errNoNamespaces }

func (*socketPipe) close() {}

func enterSandbox(command []string) ([]string, error) { return command, nil }
