package proc

import (
	"fmt"
	"os"
	"strings"

	"github.com/prometheus/procfs"
)

// memoryOf is zero once the process is gone.
func memoryOf(pid int) memory {
	process, err := procfs.NewProc(pid)
	if err != nil || isBorrowing(pid) {
		return memory{}
	}
	status, _ := process.NewStatus()
	return memory{own: status.RssAnon + status.RssShmem, files: status.RssFile, peak: status.VmHWM}
}

// forkedNoExec is the kernel's PF_FORKNOEXEC.
const forkedNoExec = 0x40

// isBorrowing is true of a child that was just forked, and shows all its parent's memory until it runs its own program.
func isBorrowing(pid int) bool {
	stat := statOf(pid)
	return stat.Flags&forkedNoExec != 0 && stat.UTime == 0
}

// shareOf is a process's own memory, of which a page that it shares counts by its share.
// It is dear to read, because the kernel walks the pages.
func shareOf(pid int) (share uint64) {
	if isBorrowing(pid) {
		return 0
	}
	rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid)) // one that is gone has none
	for line := range strings.Lines(string(rollup)) {
		var name string
		var kiB uint64
		if _, err := fmt.Sscan(line, &name, &kiB); err == nil && (name == "Pss_Anon:" || name == "Pss_Shmem:") {
			share += kiB << 10
		}
	}
	return share
}
