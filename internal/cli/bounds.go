package cli

import (
	"context"
	"math"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"syscall"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/scalesim/scalesim/internal/controlplane/headroom"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// bounded runs a command's work. Until that calls beginChanges it has nothing to undo, so
// it is abandoned as soon as ctx ends or it has taken too much memory. That holds
// for what takes no context too: a read from a pipe, a parser, another's library.
func (a *app) bounded(ctx context.Context, memoryLimit uint64, work func() error) error {
	done, tick, before := make(chan error, 1), time.Tick(10*time.Millisecond), memoryInUse()
	// Garbage must not count, so it is collected harder near the limit.
	usual := debug.SetMemoryLimit(-1)
	debug.SetMemoryLimit(min(usual, int64(before+memoryLimit/4*3)))
	defer debug.SetMemoryLimit(usual)
	go func() { done <- work() }()
	for {
		select {
		case err := <-done:
			return err
		case <-a.changes:
			debug.SetMemoryLimit(usual)
			return <-done
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-tick:
			if memoryInUse() > before+memoryLimit {
				return outcome.BadInput("the input needs more memory than the limit of %d MiB, which is half of what is free", memoryLimit>>20)
			}
		}
	}
}

// beginChanges says that the command is about to do what it must not leave half done.
// From here on it is waited for, and has to mind ctx itself. If it has been abandoned, this never returns.
func (a *app) beginChanges() { a.changes <- struct{}{} }

func memoryInUse() uint64 {
	sample := []metrics.Sample{{Name: "/memory/classes/total:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// inputMemoryLimit leaves room for the allocation that passes it.
func inputMemoryLimit() uint64 {
	free := max(headroom.Available(), 1<<30) // a machine that is short of memory may have swap
	for resource, used := range map[int]func() uint64{syscall.RLIMIT_AS: addressSpaceInUse, syscall.RLIMIT_DATA: memoryInUse} {
		var limit syscall.Rlimit
		if err := syscall.Getrlimit(resource, &limit); err == nil && limit.Cur < math.MaxInt64 {
			free = min(free, limit.Cur-min(limit.Cur, used()))
		}
	}
	return free / 2
}

func addressSpaceInUse() uint64 {
	memory, err := (&process.Process{Pid: int32(os.Getpid())}).MemoryInfo()
	if err != nil {
		return 0
	}
	return memory.VMS
}
