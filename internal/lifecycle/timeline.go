package lifecycle

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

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
