package lifecycle

import (
	"path/filepath"
	"slices"
)

// evidenceIn lists the logs, profiles and stuck objects that a run has written into dir, under the names that they got.
func evidenceIn(dir string) []string {
	names := slices.DeleteFunc(written(dir), func(name string) bool {
		return filepath.Dir(name) == "." && filepath.Ext(name) != filepath.Ext(eventsFile)
	})
	slices.Sort(names)
	return names
}
