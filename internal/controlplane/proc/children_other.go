//go:build !linux

package proc

import "syscall"

// Without /proc, the CPU time of descendants that have ended shows only when the guard exits.
func reapedCPU(int) float64 { return 0 }

// Only Linux shows another process's limits and parents its orphans, so a family is a process group.

func newMark() uint64 { return 0 }

func markOf(int) uint64 { return 0 }

func adoptedBy(int, int) bool { return false }

func becomeGuard(uint64) (*syscall.SysProcAttr, error) { return nil, nil }
