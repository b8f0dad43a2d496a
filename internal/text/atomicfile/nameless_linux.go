package atomicfile

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// nameless is a file that is in no folder until it is whole, so a process that is killed leaves nothing.
type nameless struct {
	*os.File
	path string
}

// newNameless fails on a file system that has no such files, and without /proc.
func newNameless(path string) (pendingFile, error) {
	file, err := os.OpenFile(filepath.Dir(path), unix.O_TMPFILE|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	n := nameless{file, path}
	if _, err := os.Stat(n.source()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return n, nil
}

func (n nameless) source() string { return fmt.Sprint("/proc/self/fd/", n.Fd()) }

func (n nameless) CloseAtomicallyReplace() error {
	link := func(to string) error {
		return unix.Linkat(unix.AT_FDCWD, n.source(), unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
	}
	if err := n.Sync(); err != nil {
		return err
	}
	if err := link(n.path); !errors.Is(err, unix.EEXIST) {
		return err
	}
	// Only a file with a name can replace another.
	brief := filepath.Join(filepath.Dir(n.path), ".scalesim-"+rand.Text())
	if err := link(brief); err != nil {
		return err
	}
	err := os.Rename(brief, n.path)
	if err != nil {
		_ = os.Remove(brief)
	}
	return err
}

func (n nameless) Cleanup() error { return n.Close() }
