// Package report renders results as text, Markdown, JUnit and HTML. It reads
// nothing but the results, so a report made later equals the run's own.
package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxGitHubSummary is the size above which GitHub discards a step's whole summary.
const maxGitHubSummary = 1 << 20

// WriteAll writes result.json and then the reports into dir, each atomically.
// A report that cannot be written does not stop the others.
func WriteAll(dir string, r *result.Result) error {
	if err := r.Save(filepath.Join(dir, result.FileName)); err != nil {
		return err
	}
	write := func(name string, render func(io.Writer, *result.Result) error) error {
		var buf bytes.Buffer
		if err := render(&buf, r); err != nil {
			return fmt.Errorf("render %s: %w", name, err)
		}
		return atomicfile.Write(filepath.Join(dir, name), buf.Bytes())
	}
	return errors.Join(write("junit.xml", JUnit), write("summary.md", Markdown), write("report.html", HTML))
}

// AppendGitHubSummary adds to the job summary when running under GitHub Actions,
// and does nothing elsewhere. What would not fit is replaced by a line saying so.
func AppendGitHubSummary(markdown []byte) error {
	path := os.Getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return fmt.Errorf("append to $GITHUB_STEP_SUMMARY: %w", err)
	}
	const roomForNotices = 16 << 10
	if info, err := file.Stat(); err == nil && info.Size()+int64(len(markdown)) > maxGitHubSummary-roomForNotices {
		markdown = []byte("A scalesim report is too large for this summary; see the run's results.\n")
	}
	// The empty line ends whatever block an earlier writer left open.
	_, err = file.Write(append([]byte("\n"), markdown...))
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("append to $GITHUB_STEP_SUMMARY: %w", err)
	}
	return nil
}
