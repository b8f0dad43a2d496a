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
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/atomicfile"
	"github.com/scalesim/scalesim/internal/cluster"
	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/result"
	"github.com/scalesim/scalesim/internal/scenario"
)

const (
	recordingFile = "recording.jsonl"
	eventsFile    = "events.log"
	logsDir       = "logs"
)

// ownOutput matches everything that a run writes into its output directory.
var ownOutput = regexp.MustCompile(`^(result\.json|junit\.xml|summary\.md|comparison\.md|report\.html|recording\.jsonl|events\.log|logs|profiles|run-\d{3,})$`)

// Output is a directory that one command writes results into.
type Output struct {
	Dir  string
	lock *flock.Flock
}

// OpenOutput makes room in dir: earlier results move to previous/TIME. If
// another run is writing there, this one gets a directory beside it instead.
func OpenOutput(dir string) (*Output, error) {
	for n := 1; ; n++ {
		out := &Output{Dir: filepath.Clean(dir)}
		if n > 1 {
			out.Dir += fmt.Sprintf("-%d", n)
		}
		if err := os.MkdirAll(out.Dir, 0o755); err != nil {
			return nil, outcome.BadInput("--out: %w", err)
		}
		out.lock = flock.New(out.Dir, flock.SetFlag(os.O_RDONLY))
		locked, err := out.lock.TryLock()
		if err != nil {
			return nil, fmt.Errorf("lock %s: %w", out.Dir, err)
		}
		if locked {
			return out, out.setAside()
		}
	}
}

func (o *Output) setAside() error {
	entries, err := os.ReadDir(o.Dir)
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry fs.DirEntry) bool { return !ownOutput.MatchString(entry.Name()) })
	// With no result among them, folders of such common names are the user's own.
	if !slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return entry.Name() == result.FileName || strings.HasPrefix(entry.Name(), "run-")
	}) {
		entries = slices.DeleteFunc(entries, fs.DirEntry.IsDir)
	}
	if len(entries) == 0 {
		return nil
	}
	previous := filepath.Join(o.Dir, result.PreviousDir)
	if err := os.MkdirAll(previous, 0o755); err != nil {
		return err
	}
	if previous, err = os.MkdirTemp(previous, time.Now().UTC().Format("20060102T150405Z-")); err != nil {
		return err
	}
	errs := []error{os.Chmod(previous, 0o755)}
	for _, entry := range entries {
		errs = append(errs, os.Rename(filepath.Join(o.Dir, entry.Name()), filepath.Join(previous, entry.Name())))
	}
	return errors.Join(errs...)
}

// RunDir creates the directory for the n'th of several runs, counted from 1.
func (o *Output) RunDir(n int) (string, error) {
	dir := filepath.Join(o.Dir, fmt.Sprintf("run-%03d", n))
	return dir, os.MkdirAll(dir, 0o755)
}

// Close lets another run use the directory.
func (o *Output) Close() { _ = o.lock.Unlock() }

// saveEvidence keeps the logs of the user's own commands, and after a failure
// everything else that is needed to debug it once the cluster is gone.
func (s *session) saveEvidence(ctx context.Context, dir string, plan *scenario.Plan, failure error) {
	var errs []error
	for _, state := range []*cluster.Cluster{s.host, s.state} {
		if state == nil {
			continue
		}
		for _, name := range proc.Logs(state.Dir) {
			isUsers := strings.HasPrefix(name, "exec-") || slices.ContainsFunc(plan.Processes, func(p scenario.Process) bool { return p.Name == name })
			if failure != nil || isUsers {
				errs = append(errs, copyLog(proc.LogPath(state.Dir, name), filepath.Join(dir, logsDir)))
			}
		}
	}
	if _, died := errors.AsType[*proc.ExitError](failure); failure != nil && !died && s.installation != nil {
		errs = append(errs, s.saveEvents(ctx, filepath.Join(dir, eventsFile)))
	}
	if err := errors.Join(errs...); err != nil {
		s.Progress.Warn("not all logs were saved: " + err.Error())
	}
}

// maxLogBytes is how much of the end of a log is kept.
const maxLogBytes = 32 << 20

func copyLog(path, dir string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, _ = file.Seek(-maxLogBytes, io.SeekEnd) // a shorter file is read whole
	data, err := io.ReadAll(file)
	if err := errors.Join(err, os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(dir, filepath.Base(path)), data)
}

// maxEvents bounds events.log.
const maxEvents = 5000

func (s *session) saveEvents(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	list, err := s.client.Typed.CoreV1().Events(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning", Limit: maxEvents})
	if err != nil {
		return fmt.Errorf("events: %w", err)
	}
	slices.SortFunc(list.Items, func(a, b corev1.Event) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var text bytes.Buffer
	for _, event := range list.Items {
		// What else goes on in a user's cluster does not belong in a CI artifact.
		object := event.InvolvedObject
		if s.controlPlane() != nil || strings.Contains(object.Namespace+"/"+object.Name, "scalesim-") {
			fmt.Fprintf(&text, "%s\t%s\t%s %s/%s\t%s\n", event.CreationTimestamp.UTC().Format(time.RFC3339),
				event.Reason, object.Kind, object.Namespace, object.Name, strings.Join(strings.Fields(event.Message), " "))
		}
	}
	return atomicfile.Write(path, text.Bytes())
}
