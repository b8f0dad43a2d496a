package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
)

// What is not in the folder cannot be left there by a process that is killed.
func TestAnUnfinishedFileHasNoName(t *testing.T) {
	dir := t.TempDir()
	probe, err := newNameless(filepath.Join(dir, "probe"))
	if err != nil {
		t.Skipf("this file system has no nameless files: %v", err)
	}
	check(t, probe.Cleanup())
	for before, text := range []string{"first", "second"} {
		file, err := Create(filepath.Join(dir, "file"))
		check(t, err)
		_, err = file.Write([]byte(text))
		check(t, err)
		during, _ := os.ReadDir(dir)
		check(t, file.Close())
		after, _ := os.ReadDir(dir)
		if len(during) != before || len(after) != 1 || read(t, filepath.Join(dir, "file")) != text {
			t.Errorf("%s: the folder held %v, then %v", text, during, after)
		}
	}
}
