package text

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// MaxEntries is how many files and folders one Search looks at.
const MaxEntries = 1_000_000

// Search finds files in a folder, at any depth and in name order. It does not
// follow links to folders, which can loop.
type Search struct {
	// Wanted picks the files to list and the folders to enter.
	Wanted func(fs.DirEntry) bool
	// Whole, if set, picks an entry whose folder is listed in place of its contents.
	Whole func(fs.DirEntry) bool
}

// In searches root. Anything that is not a folder stands for itself.
func (s Search) In(root string) (paths []string, err error) {
	if info, err := os.Stat(root); err != nil {
		return nil, InFile(root, err)
	} else if !info.IsDir() {
		return []string{root}, nil
	}
	seen := 0
	var enter func(dir string) error
	enter = func(dir string) error {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return InFile(dir, err)
		}
		if seen += len(entries); seen > MaxEntries {
			return InFile(root, fmt.Errorf("the folder has more than the limit of %s files and folders", Number(MaxEntries)))
		}
		if s.Whole != nil && slices.ContainsFunc(entries, s.Whole) {
			paths = append(paths, dir)
			return nil
		}
		for _, entry := range entries {
			switch path := filepath.Join(dir, entry.Name()); {
			case !s.Wanted(entry):
			case entry.IsDir():
				if err := enter(path); err != nil {
					return err
				}
			default:
				paths = append(paths, path)
			}
		}
		return nil
	}
	err = enter(root)
	return paths, err
}
