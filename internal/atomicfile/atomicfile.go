// Package atomicfile writes files whole or not at all.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

// Write is Stream for data that is at hand.
func Write(path string, data []byte) error {
	return Stream(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}

// Stream replaces the file with what fill writes, creating its folder if need be.
// On failure the old content stays and no partial file is left. A link is
// followed, and a device or pipe such as /dev/stdout is written to, never replaced.
func Stream(path string, fill func(io.Writer) error) error {
	err := replace(Resolve(path), fill)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("write %s: the disk is full; free some space or write elsewhere: %w", path, err)
	}
	return fmt.Errorf("write %s: %w", path, err)
}

func replace(path string, fill func(io.Writer) error) error {
	mode := fs.FileMode(0o644)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode()
	}
	if !mode.IsRegular() {
		device, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		return errors.Join(fill(device), device.Close())
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }()
	// Some file systems have no modes, which is no reason to lose a result.
	_ = file.Chmod(mode)
	if err := fill(file); err != nil {
		return err
	}
	return file.CloseAtomicallyReplace()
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
