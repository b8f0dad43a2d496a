package scalesimtest

import "syscall"

// endWithParent spares a run its cleanup: the whole cluster is about to go.
func endWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
