package lifecycle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// writtenList names, one to a line, the files that scalesim wrote into the
// folder that holds it. A name alone cannot tell them from the user's.
const writtenList = ".scalesim-files"

// noteWritten lists files before they are written, so that a killed run's are known too.
func noteWritten(dir string, names ...string) error {
	list, err := os.OpenFile(filepath.Join(dir, writtenList), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return fmt.Errorf("cannot write to %s: %w", dir, errors.Unwrap(err))
	}
	_, err = fmt.Fprintln(list, strings.Join(names, "\n"))
	return errors.Join(err, list.Close())
}

// taken reports whether a path is in use, or lies under something that is not a folder.
func taken(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// writeBeside writes a file, with a number in its name if the user has one of that name.
func writeBeside(dir, name string, data []byte) error {
	if err := os.MkdirAll(filepath.Join(dir, filepath.Dir(name)), 0o755); err != nil {
		return err
	}
	free, extension := name, filepath.Ext(name)
	for n := 2; isFile(filepath.Join(dir, free)); n++ {
		free = fmt.Sprintf("%s-%d%s", strings.TrimSuffix(name, extension), n, extension)
	}
	if err := noteWritten(dir, free); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, free), data)
}

func isFile(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir()
}

var runDir = regexp.MustCompile(`^run-\d{3,}$`)

// written returns the files that scalesim wrote into dir and its runs' folders,
// relative to dir. A folder's list comes after what it names.
func written(dir string) []string {
	var names, own []string
	list, listErr := os.ReadFile(filepath.Join(dir, writtenList))
	listed := strings.Split(string(list), "\n")
	entries, _ := os.ReadDir(dir) // what cannot be read is left alone
	for _, entry := range entries {
		// A folder named base or head may as well be another command's --out.
		isSide := slices.Contains(sideDirs, entry.Name()) && slices.Contains(listed, entry.Name())
		if entry.IsDir() && (isSide || runDir.MatchString(entry.Name())) {
			for _, name := range written(filepath.Join(dir, entry.Name())) {
				names = append(names, filepath.Join(entry.Name(), name))
			}
		}
	}
	if listErr == nil {
		own = append(listed, writtenList)
	} else if _, err := result.Load(filepath.Join(dir, result.FileName)); err == nil {
		own = unlistedRun(dir)
	} else if len(names) > 0 {
		own = Contents{Runs: 2, Comparison: true}.atTop()
	}
	for _, name := range own {
		if filepath.IsLocal(name) && isFile(filepath.Join(dir, name)) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// unlistedRun names what belongs to a result that has no list: one from an
// earlier release, or from a CI artifact, which leaves hidden files out.
func unlistedRun(dir string) []string {
	names := append(Contents{Runs: 1, Recording: true, Comparison: true}.atTop(), eventsFile)
	for _, component := range append(slices.Clone(controlplane.ControlPlane), controlplane.KWOK, controlplane.Host, "exec-*") {
		logs, _ := fs.Glob(os.DirFS(dir), logsDir+"/"+component+".log") // the pattern is valid
		names = append(names, logs...)
	}
	return names
}
