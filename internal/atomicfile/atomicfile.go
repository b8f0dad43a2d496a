// Package atomicfile writes files whole or not at all.
package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Write replaces the file atomically, creating its folder if need be. On
// failure the old content stays and no partial file is left. A link is followed,
// and a device or pipe such as /dev/stdout is written to, never replaced.
func Write(path string, data []byte) error {
	var err error
	if info, statErr := os.Stat(path); statErr == nil && !info.Mode().IsRegular() {
		err = os.WriteFile(path, data, 0o644)
	} else {
		err = replace(Resolve(path), func(f *os.File) error {
			_, err := f.Write(data)
			return err
		})
	}
	return explainWrite(path, err)
}

func explainWrite(path string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("write %s: the disk is full; free some space or write elsewhere: %w", path, err)
	}
	return fmt.Errorf("write %s: %w", path, err)
}

func replace(path string, fill func(*os.File) error) (err error) {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	temp, err := os.CreateTemp(dir, ".scalesim-*.tmp")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = temp.Close()
			_ = os.Remove(temp.Name())
		}
	}()
	mode := fs.FileMode(0o644)
	if old, err := os.Stat(path); err == nil {
		mode = old.Mode().Perm()
	}
	// Some file systems have no modes, which is no reason to lose a result.
	_ = temp.Chmod(mode)
	if err := fill(temp); err != nil {
		return err
	}
	// Some file systems report a full disk only when the data is flushed.
	if err := temp.Sync(); err != nil {
		return err
	}
	if err := temp.Close(); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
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
