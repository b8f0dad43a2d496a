package controlplane

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// Detail is something that only an onlooker needs. Its value is a file in the state directory,
// where components run, which exists from when somebody wants it until the control plane next starts.
type Detail string

// The details.
const (
	// ManagedFields are those of controllers' pods and of node leases.
	ManagedFields Detail = "run/managed-fields.wanted"
	// NormalEvents are those of the scheduler and the controllers.
	NormalEvents Detail = "run/normal-events.wanted"
	// KubeletEvents are those of a container's start. In every profile they are written only if wanted.
	KubeletEvents Detail = "run/kubelet-events.wanted"
)

var details = []Detail{ManagedFields, NormalEvents, KubeletEvents}

// skippingFile is locked by a command that lets details be skipped. A lock takes
// effect at once, and ends with its command however that ends.
const skippingFile = "run/skipping.lock"

// Want has the cluster in that state directory keep the detail from now on.
func (d Detail) Want(dir string) error {
	if path := filepath.Join(dir, string(d)); !exists(path) {
		return os.WriteFile(path, nil, 0o600)
	}
	return nil
}

// Wanted is for a component.
func (d Detail) Wanted() bool { return exists(string(d)) }

// Skipped is for a component.
func (d Detail) Skipped() bool { return LargePlanAtWork() && !d.Wanted() }

// lockSeen is when skippingFile was last found locked. That holds for lockSeenFor, since a look costs a tenth of a request.
var lockSeen atomic.Pointer[time.Time]

const lockSeenFor = 5 * time.Millisecond

// LargePlanAtWork tells a component whether a command has called AllowSkipping. In doubt, none has.
func LargePlanAtWork() bool {
	now := time.Now()
	if seen := lockSeen.Load(); seen != nil && now.Sub(*seen) < lockSeenFor {
		return true
	}
	lock := flock.New(skippingFile, flock.SetFlag(os.O_RDONLY))
	free, err := lock.TryRLock()
	_ = lock.Close() // it was only looked at
	if free || err != nil {
		return false
	}
	lockSeen.Store(&now)
	return true
}

// AllowSkipping lets a profile that skips work leave out the details that nobody wants, until stop is called.
func (c *Cluster) AllowSkipping(ctx context.Context) (stop func(), err error) {
	lock := flock.New(filepath.Join(c.Dir, skippingFile))
	// A component holds the lock for an instant. If another command has it, that one's will do.
	ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil && !errors.Is(err, context.DeadlineExceeded) {
		return nil, err
	}
	return func() {
		_ = lock.Close()
		time.Sleep(lockSeenFor)
	}, nil
}
