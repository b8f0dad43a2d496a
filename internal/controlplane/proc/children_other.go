//go:build !linux

package proc

// Without /proc, the CPU time of descendants that have ended shows only when the guard exits.
func reapedCPU(int) float64 { return 0 }

func adoptOrphans() {}
