// Package controlplane keeps what scalesim stores about a cluster in its state
// directory, and runs the embedded control plane and local KWOK controllers.
package controlplane

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
)

// Home is the state directory.
type Home struct {
	Dir string
	// Binary is the scalesim binary that children run; by default this one.
	Binary string
}

// DefaultHome is $SCALESIM_HOME, or scalesim in the XDG state directory.
func DefaultHome() (Home, error) {
	dir := os.Getenv("SCALESIM_HOME")
	if dir == "" {
		state := os.Getenv("XDG_STATE_HOME")
		if !filepath.IsAbs(state) {
			user, err := os.UserHomeDir()
			if err != nil {
				return Home{}, fmt.Errorf("set SCALESIM_HOME: %w", err)
			}
			state = filepath.Join(user, ".local", "state")
		}
		dir = filepath.Join(state, "scalesim")
	}
	dir, err := filepath.Abs(dir)
	return Home{Dir: dir}, err
}

// Ref identifies a cluster in a Home. One name can be in use for an embedded
// cluster and for any number of existing ones.
type Ref struct {
	Name string `json:"name"`
	// Server is the URL of an existing cluster, and empty for an embedded one.
	Server string `json:"server,omitempty"`
}

// Embedded reports whether scalesim runs the control plane.
func (r Ref) Embedded() bool { return r.Server == "" }

// A name becomes part of a path, a label value, a namespace and node names.
var validName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]{0,30}[a-z0-9])?$`)

// CheckName refuses a name that could not be used everywhere it is needed.
func CheckName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("cluster name %q must be 1 to 32 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

func (h Home) clustersDir() string { return filepath.Join(h.Dir, "clusters") }

func (h Home) dirOf(ref Ref) (string, error) {
	if err := CheckName(ref.Name); err != nil {
		return "", err
	}
	name := ref.Name
	if !ref.Embedded() {
		sum := sha256.Sum256([]byte(ref.Server))
		name += "@" + hex.EncodeToString(sum[:6])
	}
	return filepath.Join(h.clustersDir(), name), nil
}

// ErrNotFound says that the state directory knows no such cluster.
var ErrNotFound = errors.New("no such cluster")

// Open reads a cluster's state without locking it.
func (h Home) Open(ref Ref) (*Cluster, error) {
	dir, err := h.dirOf(ref)
	if err != nil {
		return nil, err
	}
	return h.open(dir)
}

// Entry is a cluster's directory. It has either the Cluster or the reason why that cannot be read.
type Entry struct {
	Name     string
	Embedded bool
	Cluster  *Cluster
	Err      error
}

// Entries lists every cluster, by name.
func (h Home) Entries() (entries []Entry) {
	dirs, _ := os.ReadDir(h.clustersDir()) // no directory, no clusters
	for _, dir := range dirs {
		name, _, existing := strings.Cut(dir.Name(), "@")
		c, err := h.open(filepath.Join(h.clustersDir(), dir.Name()))
		if err == nil || dir.IsDir() && CheckName(name) == nil && !errors.Is(err, ErrNotFound) {
			entries = append(entries, Entry{name, !existing, c, err})
		}
	}
	return entries
}

// List returns the clusters whose state this release can read.
func (h Home) List() (clusters []*Cluster) {
	for _, entry := range h.Entries() {
		if entry.Err == nil {
			clusters = append(clusters, entry.Cluster)
		}
	}
	return clusters
}

// ErrBusy says that another command holds a cluster's lock.
var ErrBusy = errors.New("another scalesim command is using it")

// Acquire locks a cluster's state for changes, creating it if need be. If
// another command has the lock it calls waiting once and waits; with a nil
// waiting it returns ErrBusy.
func (h Home) Acquire(ctx context.Context, ref Ref, waiting func()) (*Cluster, error) {
	dir, err := h.dirOf(ref)
	if err != nil {
		return nil, err
	}
	lock, err := tryLock(dir)
	if errors.Is(err, ErrBusy) && waiting != nil {
		waiting()
		err = kube.RetryWhile(ctx, 0, func(err error) bool { return errors.Is(err, ErrBusy) }, func() (err error) {
			lock, err = tryLock(dir)
			return err
		})
	}
	if err != nil {
		return nil, fmt.Errorf("lock cluster %q: %w", ref.Name, err)
	}
	c, err := h.open(dir)
	if errors.Is(err, ErrNotFound) {
		c, err = h.newCluster(dir, Record{FormatVersion: FormatVersion, Ref: ref}), nil
		c.Created = true
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	c.lock = lock
	return c, nil
}

// Discard stops a cluster's processes and deletes its state, without reading its record.
func (h Home) Discard(ref Ref) error {
	dir, err := h.dirOf(ref)
	if err != nil {
		return err
	}
	c := h.newCluster(dir, Record{Ref: ref})
	if c.lock, err = tryLock(dir); err != nil {
		return fmt.Errorf("lock cluster %q: %w", ref.Name, err)
	}
	return c.Remove()
}

// tryLock locks the directory itself, so that removing it leaves nothing behind.
func tryLock(dir string) (*os.File, error) {
	for range 100 {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, err
		}
		lock, err := os.Open(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
			_ = lock.Close()
			if errors.Is(err, syscall.EWOULDBLOCK) {
				err = ErrBusy
			}
			return nil, err
		}
		// The last holder may have removed the directory that is now locked.
		locked, lockedErr := lock.Stat()
		current, currentErr := os.Stat(dir)
		if lockedErr == nil && currentErr == nil && os.SameFile(locked, current) {
			return lock, nil
		}
		_ = lock.Close()
		time.Sleep(time.Millisecond)
	}
	return nil, ErrBusy
}

// Abandoned locks and returns the state of runs that ended without cleaning
// up, of those that picks accepts. The caller removes or unlocks each.
func (h Home) Abandoned(ctx context.Context, picks func(*Cluster) bool) []*Cluster {
	var abandoned []*Cluster
	for _, listed := range h.List() {
		if !listed.Transient || !picks(listed) {
			continue
		}
		c, err := h.Acquire(ctx, listed.Ref, nil)
		switch {
		case err != nil:
		case c.Created: // its run has just finished and removed it
			_ = c.Remove()
		case c.Transient:
			abandoned = append(abandoned, c)
		default:
			c.Unlock()
		}
	}
	return abandoned
}
