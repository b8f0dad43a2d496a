package lifecycle

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

const (
	recordingFile  = "recording.jsonl"
	comparisonFile = "comparison.md"
	// ComparisonPage is written beside the report of runs that are compared with a baseline.
	ComparisonPage = "comparison.html"
	eventsFile     = "events.log"
	logsDir        = "logs"
)

// Contents says what a command is going to write into its output directory.
type Contents struct {
	Runs                  int
	Recording, Comparison bool
	// Versus says that the runs alternate between two sides, base first. Each side gets a folder.
	Versus bool
}

var sideDirs = []string{"base", "head"}

// runDir is the folder of the n'th of several runs, counted from 1.
func (c Contents) runDir(n int) string {
	side := ""
	if c.Versus {
		side, n = sideDirs[(n-1)%2], (n+1)/2
	}
	return filepath.Join(side, fmt.Sprintf("run-%03d", n))
}

// ofRun names the files that each run is sure to write.
func (c Contents) ofRun() []string {
	names := []string{result.FileName, "junit.xml", "summary.md", "report.html"}
	if c.Recording {
		names = append(names, recordingFile, timeline.FileName)
	}
	return names
}

// atTop names those in the output directory itself.
func (c Contents) atTop() []string {
	names := c.ofRun()
	if c.Runs > 1 {
		names = []string{"summary.md", "report.html"}
	}
	if c.Comparison {
		names = append(names, comparisonFile)
	}
	if c.Comparison && !c.Versus {
		names = append(names, ComparisonPage)
	}
	return names
}

// Output is a directory that one command writes results into.
type Output struct {
	Dir      string
	contents Contents
	lock     *flock.Flock
}

// OpenOutput makes room in dir: what scalesim wrote there earlier moves to
// previous/TIME. It fails if dir cannot be written, or a file of the user's is
// in the way. If another run is writing there, this one gets a directory beside it.
func OpenOutput(dir string, contents Contents) (*Output, error) {
	for n := 1; ; n++ {
		out := &Output{Dir: filepath.Clean(dir), contents: contents}
		if n > 1 {
			out.Dir += fmt.Sprintf("-%d", n)
		}
		if err := os.MkdirAll(out.Dir, 0o755); err != nil {
			return nil, outcome.BadInput("--out: %w", err)
		}
		out.lock = flock.New(out.Dir, flock.SetFlag(os.O_RDONLY))
		locked, err := out.lock.TryLock()
		if err != nil {
			return nil, outcome.BadInput("--out: lock %s: %w", out.Dir, err)
		}
		if !locked {
			continue
		}
		if err := out.prepare(); err != nil {
			out.Close()
			return nil, outcome.BadInput("--out: %w", err)
		}
		return out, nil
	}
}

func (o *Output) prepare() error {
	earlier, planned := written(o.Dir), o.contents.atTop()
	for n := 1; o.contents.Runs > 1 && n <= o.contents.Runs; n++ {
		for _, name := range o.contents.ofRun() {
			planned = append(planned, filepath.Join(o.contents.runDir(n), name))
		}
	}
	for _, name := range planned {
		if path := filepath.Join(o.Dir, name); taken(path) && !slices.Contains(earlier, name) {
			return fmt.Errorf("%s is in the way, and scalesim did not write it: move it, or choose another folder", path)
		}
	}
	// Another command's results in a side's folder would later be taken for that side's.
	for _, side := range sideDirs {
		for _, name := range written(filepath.Join(o.Dir, side)) {
			if o.contents.Versus && !slices.Contains(earlier, filepath.Join(side, name)) {
				return fmt.Errorf("%s holds the results of another command: move it, or choose another folder", filepath.Join(o.Dir, side))
			}
		}
	}
	if err := o.setAside(earlier); err != nil {
		return err
	}
	if o.contents.Versus {
		return noteWritten(o.Dir, append(o.contents.atTop(), sideDirs...)...)
	}
	return noteWritten(o.Dir, o.contents.atTop()...)
}

func (o *Output) setAside(names []string) error {
	if len(names) == 0 {
		return nil
	}
	previous := filepath.Join(o.Dir, result.PreviousDir)
	if err := os.MkdirAll(previous, 0o755); err != nil {
		return err
	}
	previous, err := os.MkdirTemp(previous, time.Now().UTC().Format("20060102T150405Z-"))
	if err != nil {
		return err
	}
	if err := os.Chmod(previous, 0o755); err != nil {
		return err
	}
	for _, name := range names {
		destination := filepath.Join(previous, name)
		if err := os.MkdirAll(filepath.Dir(destination), 0o755); err != nil {
			return err
		}
		if err := os.Rename(filepath.Join(o.Dir, name), destination); err != nil {
			return err
		}
		for folder := filepath.Dir(name); folder != "."; folder = filepath.Dir(folder) {
			_ = syscall.Rmdir(filepath.Join(o.Dir, folder)) // it stays while it holds anything
		}
	}
	return nil
}

// RunDir creates the directory for the n'th of several runs, counted from 1.
func (o *Output) RunDir(n int) (string, error) {
	dir := filepath.Join(o.Dir, o.contents.runDir(n))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return "", err
	}
	return dir, noteWritten(dir, o.contents.ofRun()...)
}

// Close lets another run use the directory.
func (o *Output) Close() { _ = o.lock.Unlock() }

// saveEvidence keeps the logs and profiles of the user's own commands, and after
// a failure everything else that is needed to debug it once the cluster is gone.
func (s *session) saveEvidence(ctx context.Context, dir string, plan *scenario.Plan, failure error) {
	var errs []error
	for _, state := range s.states() {
		for _, name := range proc.Logs(state.Dir) {
			isUsers := strings.HasPrefix(name, "exec-") || slices.ContainsFunc(plan.Processes, func(p scenario.Process) bool { return p.Name == name })
			if path := proc.LogPath(state.Dir, name); isUsers {
				errs = append(errs, copyLog(path, dir, plan.Secrets.Hide))
			} else if failure != nil {
				errs = append(errs, copyLog(path, dir, func(log string) string { return plan.Secrets.Hide(redact.Log(log)) }))
			}
		}
	}
	profiles, _ := fs.Glob(os.DirFS(s.state.Dir), result.ProfilesDir+"/*") // the patterns are valid
	stuck, _ := fs.Glob(os.DirFS(s.state.Dir), result.StuckDir+"/*")
	for _, name := range append(profiles, stuck...) {
		data, err := os.ReadFile(filepath.Join(s.state.Dir, name))
		if err == nil {
			err = writeBeside(dir, name, data)
		}
		errs = append(errs, err)
	}
	if _, died := errors.AsType[*proc.ExitError](failure); failure != nil && !died && s.installation != nil {
		errs = append(errs, s.saveEvents(ctx, dir, plan.Secrets))
	}
	if err := errors.Join(errs...); err != nil {
		s.Progress.Warn("not all logs were saved: " + err.Error())
	}
}

// maxLogBytes is how much of the end of a log is kept.
const maxLogBytes = 32 << 20

func copyLog(path, dir string, hide func(string) string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	start, _ := file.Seek(-maxLogBytes, io.SeekEnd) // a shorter file is read whole
	data, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if start > 0 { // half a line no longer shows which parts of it are values
		data = data[bytes.IndexByte(data, '\n')+1:]
	}
	return writeBeside(dir, filepath.Join(logsDir, filepath.Base(path)), []byte(hide(string(data))))
}

// maxEvents bounds events.log.
const maxEvents = 5000

func (s *session) saveEvents(ctx context.Context, dir string, secrets *redact.Secrets) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	list, err := s.client.Typed.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning", Limit: maxEvents})
	if err != nil {
		return fmt.Errorf("events: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var log bytes.Buffer
	for _, event := range list.Items {
		// What else goes on in a user's cluster does not belong in a CI artifact.
		object := event.InvolvedObject
		if s.controlPlane() != nil || strings.Contains(object.Namespace+"/"+object.Name, "scalesim-") {
			fmt.Fprintf(&log, "%s\t%s\t%s %s/%s\t%s\n", event.CreationTimestamp.UTC().Format(time.RFC3339),
				event.Reason, object.Kind, object.Namespace, object.Name, text.OneLine(secrets.Hide(redact.Message(event.Message))))
		}
	}
	return writeBeside(dir, eventsFile, log.Bytes())
}

// evidenceIn lists the logs, profiles and stuck objects that a run has written into dir, under the names that they got.
func evidenceIn(dir string) []string {
	names := slices.DeleteFunc(written(dir), func(name string) bool {
		return filepath.Dir(name) == "." && filepath.Ext(name) != filepath.Ext(eventsFile)
	})
	slices.Sort(names)
	return names
}

// savedTimeline is the timeline in a run's results. The zero value saves nothing.
type savedTimeline struct {
	path   string
	file   io.WriteCloser
	writer *timeline.Writer
}

func (t *savedTimeline) create(dir string, secrets *redact.Secrets) error {
	path := filepath.Join(dir, timeline.FileName)
	file, err := atomicfile.Create(path)
	if err == nil {
		t.path, t.file, t.writer = path, file, timeline.NewWriter(file, secrets)
	}
	return err
}

// end closes the timeline with how the run ended. If a failed cleanup changes that, a second call adds to the file.
func (t *savedTimeline) end(res *result.Result, verdict error) (err error) {
	if t.path == "" {
		return nil
	}
	if t.file == nil {
		if t.file, err = os.OpenFile(t.path, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return err
		}
		t.writer.Continue(t.file)
	}
	ended := timeline.RunEnded{Result: *res, Error: engine.News(verdict)}
	ended.Result.Steps, ended.Result.Series = nil, nil
	t.writer.Write(timeline.Entry{Events: []timeline.Event{ended}})
	err = errors.Join(t.writer.Flush(), t.file.Close())
	t.file = nil
	return err
}
