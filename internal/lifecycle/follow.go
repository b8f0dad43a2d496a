package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// FollowLogs is Logs, and then writes what is added until the cluster is removed. It goes on through a restart.
func FollowLogs(ctx context.Context, t Target, component string, w io.Writer) error {
	state, err := t.open()
	if t.Existing != nil && (errors.Is(err, controlplane.ErrNotFound) || err == nil && len(state.Components()) == 0) {
		return outcome.BadInput("-f follows local processes, and there are none: follow a KWOK in the cluster with `kubectl logs -f -n kube-system deployment/kwok-controller`")
	} else if err != nil {
		return err
	}
	if component != "" && !slices.Contains(proc.Logs(state.Dir), state.LogOf(component)) {
		return Logs(ctx, t, component, w) // it says which there are
	}
	// Held open, a log can be read to its end after `down` has deleted it.
	files, last := map[string]*os.File{}, ""
	defer func() {
		for _, file := range files {
			_ = file.Close()
		}
	}()
	var followed []string
	for removed := false; !removed; {
		for _, name := range proc.Logs(state.Dir) {
			if files[name] != nil || component != "" && name != state.LogOf(component) {
				continue
			}
			file, err := os.Open(proc.LogPath(state.Dir, name))
			if err == nil {
				files[name], followed = file, append(followed, name)
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
		removed = !slices.ContainsFunc(followed, func(name string) bool { return isAt(files[name], proc.LogPath(state.Dir, name)) })
		for _, name := range followed {
			heading := ""
			if component == "" && name != last {
				heading = fmt.Sprintf("==> %s <==\n", name)
			}
			if wrote, err := copyNew(w, heading, files[name]); err != nil {
				return err
			} else if wrote {
				last = name
			}
		}
		if err := kube.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}

func isAt(file *os.File, path string) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(path)
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}

// copyNew writes the heading and the rest of a file, if there is a rest.
func copyNew(w io.Writer, heading string, file *os.File) (wrote bool, err error) {
	info, statErr := file.Stat()
	at, seekErr := file.Seek(0, io.SeekCurrent)
	if err := errors.Join(statErr, seekErr); err != nil || at >= info.Size() {
		return false, err
	}
	if _, err := io.WriteString(w, heading); err != nil {
		return false, err
	}
	_, err = io.CopyN(w, file, info.Size()-at)
	return true, err
}
