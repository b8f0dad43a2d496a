//go:build !linux

package scalesimtest

import "syscall"

// endWithParent has no help from the kernel here. An orphaned run ends of
// SIGPIPE when it next prints.
func endWithParent() *syscall.SysProcAttr { return nil }
