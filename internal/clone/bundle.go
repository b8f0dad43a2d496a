package clone

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

// A bundle is a folder or an archive that a diagnostic tool wrote. It has much beside objects.

func isArchive(name string) bool {
	return strings.HasSuffix(name, ".tar.gz") || strings.HasSuffix(name, ".tgz")
}

// readArchive unpacks nothing to disk.
func (s *Source) readArchive(ctx context.Context, name string, from io.Reader) error {
	unzipped, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	archive := tar.NewReader(unzipped)
	for range text.MaxEntries {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil || ctx.Err() != nil:
			return errors.Join(err, ctx.Err())
		case header.Typeflag != tar.TypeReg || !input.MayHoldObjects(fs.FileInfoToDirEntry(header.FileInfo())):
			continue
		}
		entry := name + "/" + printable(header.Name)
		if err := s.read(ctx, entry, archive, true); err != nil {
			return input.ProblemsIn(input.Position{File: entry}, err).Err()
		}
	}
	return fmt.Errorf("the archive has more than the limit of %s files and folders", text.Number(text.MaxEntries))
}

var shortNames = map[string]string{"pvs": "persistentvolumes", "pvcs": "persistentvolumeclaims", "resourcequota": "resourcequotas"}

// kindByPath is for the support bundles that leave kinds out, and have such files as nodes.json and pods/default.json.
func kindByPath(path string) *kind {
	for _, word := range []string{filepath.Base(filepath.Dir(path)), strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))} {
		word = strings.ReplaceAll(word, "-", "")
		for i, k := range kinds {
			if k.resource.Resource == word || k.resource.Resource == shortNames[word] {
				return &kinds[i]
			}
		}
	}
	return nil
}

var namesAKind = func() *regexp.Regexp {
	var all []string
	for _, k := range kinds {
		all = append(all, k.name)
	}
	return regexp.MustCompile(`\bkind"?:\s*["']?(` + strings.Join(all, "|") + `)(List)?\b`)
}()

// mayHoldLoad says that a file which cannot be read must not be passed over: the copy would have room that the source lacks.
func mayHoldLoad(path string, start []byte) bool {
	return namesAKind.Match(start) || kindByPath(path) != nil && bytes.Contains(start, []byte("metadata"))
}

// withoutLogs blanks the logs that `kubectl cluster-info dump` writes between its lists. Lines keep their numbers.
type withoutLogs struct {
	in             *bufio.Reader
	line           []byte
	inLog, midLine bool
	err            error
}

func newWithoutLogs(from io.Reader) *withoutLogs {
	return &withoutLogs{in: bufio.NewReaderSize(from, 64<<10)}
}

func (r *withoutLogs) Read(into []byte) (int, error) {
	for len(r.line) == 0 {
		if errors.Is(r.err, io.EOF) && r.inLog {
			return 0, errors.New("a container's log has no end: was the dump cut short?")
		} else if r.err != nil {
			return 0, r.err
		}
		r.line, r.err = r.in.ReadSlice('\n')
		r.inLog = r.inLog || !r.midLine && bytes.HasPrefix(r.line, []byte("==== START logs for "))
		if r.midLine = errors.Is(r.err, bufio.ErrBufferFull); r.midLine {
			r.err = nil
		}
		if r.inLog {
			r.inLog, r.line = !bytes.Contains(r.line, []byte("==== END logs for ")), r.line[len(bytes.TrimSuffix(r.line, []byte("\n"))):]
		}
	}
	n := copy(into, r.line)
	r.line = r.line[n:]
	return n, nil
}
