//go:build !linux

package proc

// Only Linux tells a process's own pages from those of files, and keeps its peak.

func memoryOf(pid int) memory {
	resident := UsageOf(pid).ResidentBytes
	return memory{own: resident, peak: resident}
}

func shareOf(pid int) uint64 { return memoryOf(pid).own }
