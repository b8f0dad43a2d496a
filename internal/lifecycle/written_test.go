package lifecycle

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

const oldResult = `{"schemaVersion": 1, "scenario": "old", "verdict": "passed"}`

type folder struct {
	*testing.T
	dir string
}

func (f folder) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f folder) write(content string, names ...string) {
	f.Helper()
	for _, name := range names {
		f.check(os.MkdirAll(filepath.Dir(filepath.Join(f.dir, name)), 0o755))
		f.check(os.WriteFile(filepath.Join(f.dir, name), []byte(content), 0o644))
	}
}

func (f folder) open(contents Contents) *Output {
	f.Helper()
	out, err := OpenOutput(f.dir, contents)
	f.check(err)
	f.Cleanup(out.Close)
	return out
}

// holds requires exactly these files to have a content, with T for the time in previous/TIME.
func (f folder) holds(content string, want ...string) {
	f.Helper()
	var got []string
	f.check(fs.WalkDir(os.DirFS(f.dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if data, _ := os.ReadFile(filepath.Join(f.dir, name)); string(data) == content {
			got = append(got, regexp.MustCompile(`^previous/[^/]+`).ReplaceAllString(name, "previous/T"))
		}
		return err
	}))
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got))); diff != "" {
		f.Errorf("files that hold %q:\n%s", content, diff)
	}
}

func TestOutputKeepsEarlierResultsAndTheUsersFiles(t *testing.T) {
	f := folder{t, t.TempDir()}
	users := []string{"notes.txt", "logs/notes.txt", "logs/kwok.log", "events.log", "comparison.md", "profiles/cpu.pprof", "run-001/data.csv"}
	f.write("mine", users...)

	out := f.open(Contents{Runs: 1})
	f.write("first", "result.json", "summary.md")
	for _, name := range []string{"logs/kwok.log", "logs/etcd.log", "events.log"} {
		f.check(writeBeside(f.dir, name, []byte("first")))
	}
	out.Close()
	f.write("mine", "logs/later.log")

	out = f.open(Contents{Runs: 2})
	for n := 1; n <= 2; n++ {
		dir, err := out.RunDir(n)
		f.check(err)
		f.check(os.WriteFile(filepath.Join(dir, "result.json"), []byte("second"), 0o644))
		f.check(writeBeside(dir, "logs/etcd.log", []byte("second")))
	}
	out.Close()

	f.open(Contents{Runs: 1})
	f.holds("mine", append(users, "logs/later.log")...)
	f.holds("first", "previous/T/result.json", "previous/T/summary.md", "previous/T/logs/kwok-2.log", "previous/T/logs/etcd.log", "previous/T/events-2.log")
	f.holds("second", "previous/T/run-001/result.json", "previous/T/run-001/logs/etcd.log", "previous/T/run-002/result.json", "previous/T/run-002/logs/etcd.log")
	if taken(filepath.Join(f.dir, "run-002")) {
		t.Error("an emptied run folder is left")
	}
}

func TestOutputOfAnEarlierReleaseIsSetAside(t *testing.T) {
	for _, run := range []string{"", "run-001/"} {
		f := folder{t, t.TempDir()}
		f.write(oldResult, run+"result.json")
		f.write("old", "report.html", run+"junit.xml", run+"logs/etcd.log")
		f.write("mine", run+"logs/app.log")
		f.open(Contents{Runs: 1})
		f.holds(oldResult, "previous/T/"+run+"result.json")
		f.holds("old", "previous/T/report.html", "previous/T/"+run+"junit.xml", "previous/T/"+run+"logs/etcd.log")
		f.holds("mine", run+"logs/app.log")
	}
}

func TestOutputIsRefusedBeforeTheRun(t *testing.T) {
	for name, contents := range map[string]Contents{
		"result.json": {Runs: 1}, "summary.md": {Runs: 2}, "run-002/junit.xml": {Runs: 2}, "run-002": {Runs: 2},
		"recording.jsonl": {Runs: 1, Recording: true}, "comparison.md": {Runs: 1, Comparison: true},
		// Unlike a folder's permissions, this keeps root from writing too.
		writtenList + "/file": {Runs: 1},
	} {
		f := folder{t, t.TempDir()}
		f.write("mine", name)
		_, err := OpenOutput(f.dir, contents)
		if _, refused := errors.AsType[*outcome.InputError](err); !refused || !strings.Contains(err.Error(), f.dir) {
			t.Errorf("with the user's %s: %v", name, err)
		}
		f.holds("mine", name)
	}
}

func TestOutputListCannotNameFilesElsewhere(t *testing.T) {
	f := folder{t, t.TempDir()}
	f.write("mine", "notes.txt")
	f.write("../notes.txt\n"+filepath.Join(f.dir, "notes.txt"), "out/"+writtenList)
	folder{t, filepath.Join(f.dir, "out")}.open(Contents{Runs: 1})
	f.holds("mine", "notes.txt")
}

func TestTwoRunsAtOnceWriteToTwoFolders(t *testing.T) {
	f := folder{t, filepath.Join(t.TempDir(), "out")}
	if first, second := f.open(Contents{Runs: 1}), f.open(Contents{Runs: 1}); first.Dir != f.dir || second.Dir != f.dir+"-2" {
		t.Errorf("they write to %s and %s", first.Dir, second.Dir)
	}
}

func TestTheSidesOfVersusAreSetAsideAndOtherFoldersOfTheirNamesAreNot(t *testing.T) {
	f := folder{t, t.TempDir()}
	out := f.open(Contents{Runs: 4, Versus: true})
	for n := 1; n <= 4; n++ {
		dir, err := out.RunDir(n)
		f.check(err)
		f.check(os.WriteFile(filepath.Join(dir, "result.json"), []byte(oldResult), 0o644))
	}
	out.Close()
	f.write("mine", "base/notes.txt")
	f.open(Contents{Runs: 1}).Close()
	setAside := []string{"previous/T/base/run-001/result.json", "previous/T/base/run-002/result.json", "previous/T/head/run-001/result.json", "previous/T/head/run-002/result.json"}
	f.holds(oldResult, setAside...)
	f.holds("mine", "base/notes.txt")

	f.write(oldResult, "head/result.json")
	f.open(Contents{Runs: 1})
	f.holds(oldResult, append(setAside, "head/result.json")...)
}
