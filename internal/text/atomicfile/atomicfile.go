// Package atomicfile writes files whole or not at all.
package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// Write replaces the file with data, as Create does.
func Write(path string, data []byte) error {
	file, err := Create(path)
	if err != nil {
		return err
	}
	_, _ = file.Write(data) // Close reports it
	return file.Close()
}

// File takes the place of the file at its path when it is closed, unless a write
// failed. Then the old content stays and no partial file is left.
type File struct {
	path   string
	out    io.WriteCloser
	failed error
}

// Create starts a file, and its folder if need be. A link is followed, and a
// device or pipe such as /dev/stdout is written to, never replaced.
func Create(path string) (*File, error) {
	out, err := open(Resolve(path))
	return &File{path: path, out: out}, explain(path, err)
}

func open(path string) (io.WriteCloser, error) {
	mode := fs.FileMode(0o644)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode()
	}
	if !mode.IsRegular() {
		return os.OpenFile(path, os.O_WRONLY, 0)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	pending, err := newNameless(path)
	if err != nil {
		pending, err = renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	}
	if err == nil {
		_ = pending.Chmod(mode) // some file systems have no modes, which is no reason to lose a result
	}
	return pending, err
}

// pendingFile is yet to take its place.
type pendingFile interface {
	io.WriteCloser
	Chmod(fs.FileMode) error
	CloseAtomicallyReplace() error
	Cleanup() error
}

func (f *File) Write(data []byte) (int, error) {
	n, err := f.out.Write(data)
	f.failed = cmp.Or(f.failed, err)
	return n, err
}

// Close puts the file in place, or reports the first failure.
func (f *File) Close() error {
	pending, ok := f.out.(pendingFile)
	if !ok {
		return explain(f.path, cmp.Or(f.failed, f.out.Close()))
	}
	if f.failed == nil {
		f.failed = pending.CloseAtomicallyReplace()
	}
	return explain(f.path, cmp.Or(f.failed, pending.Cleanup()))
}

func explain(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("write %s: the disk is full; free some space or write elsewhere: %w", path, err)
	}
	return fmt.Errorf("write %s: %w", path, err)
}

// Resolve is one name for a file however it was reached. Pipes keep their given name.
func Resolve(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
