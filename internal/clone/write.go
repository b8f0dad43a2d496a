package clone

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

func inTheWay(path string) error {
	return outcome.BadInput("%s already exists, and clone overwrites nothing: move it away, or choose another --out", path)
}

// CheckFolder refuses, before any reading, a folder that Write is certain to refuse.
func CheckFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return outcome.BadInput("--out %s is a file, and must be a folder", dir)
	}
	path := filepath.Join(dir, ScenarioFile)
	if _, err := os.Lstat(path); err == nil {
		return inTheWay(path)
	}
	return nil
}

// Write puts all the files into a folder, or none. It never replaces one, not even an earlier copy's, which may have been edited.
func (c *Copy) Write(dir string) (err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var written []string
	defer func() {
		if err != nil {
			for _, path := range written {
				_ = os.Remove(path) // the first failure is the one to report
			}
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(c.Files)) {
		path := filepath.Join(dir, name)
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
		if errors.Is(err, fs.ErrExist) {
			return inTheWay(path)
		}
		if err != nil {
			return err
		}
		written = append(written, path)
		_, err = file.Write(c.Files[name])
		if err := errors.Join(err, file.Close()); err != nil {
			return fmt.Errorf("write %s: %w", path, err)
		}
	}
	return nil
}
