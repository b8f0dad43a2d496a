package recording

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"k8s.io/apimachinery/pkg/util/json"

	"github.com/scalesim/scalesim/internal/text"
)

// PieceSize is how much of a recording is read at once, and what Detect needs to
// see. It is far above the largest object that an API server stores.
const PieceSize = text.MaxFileSize / 2

// Detect reports whether data starts like a recording, of any version.
func Detect(data []byte) bool {
	_, piece, _ := wholeLines(data, len(data) < PieceSize)
	lines, _ := text.Decode("", piece) // what is not text has no header
	first, _, _ := bytes.Cut(bytes.TrimSpace(lines), []byte("\n"))
	return isHeader(first)
}

// Read calls each for every frame in order, with integers as int64. It stops at
// the first error, and returns one from each unchanged. Recordings that were
// joined end to end are read as one.
func Read(r io.Reader, each func(Frame) error) error {
	pieces, number, started := bufio.NewScanner(r), 1, false
	pieces.Buffer(nil, PieceSize)
	pieces.Split(wholeLines)
	for pieces.Scan() && pieces.Err() == nil {
		lines, err := text.Decode("", pieces.Bytes())
		if bad, ok := errors.AsType[*text.FileError](err); ok {
			return fmt.Errorf("line %d: %w", number+max(bad.Line-1, 0), bad.Err)
		}
		for line := range bytes.Lines(bytes.TrimSuffix(lines, []byte("\n"))) {
			if len(bytes.TrimSpace(line)) > 0 {
				frame, err := parseLine(bytes.TrimSpace(line), started)
				if err != nil {
					return fmt.Errorf("line %d: %w", number, err)
				}
				if frame != nil {
					frame.Line = number
					if err := each(*frame); err != nil {
						return err
					}
				}
				started = true
			}
			number += bytes.Count(line, []byte("\n"))
		}
	}
	if err := pieces.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d: the next line is longer than the limit of %d MiB", number, PieceSize>>20)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	if !started {
		return errors.New("line 1: not a recording: the file is empty")
	}
	return nil
}

// wholeLines cuts a recording, which may be larger than text.Decode accepts, before line breaks.
func wholeLines(data []byte, atEOF bool) (advance int, piece []byte, err error) {
	if atEOF {
		return len(data), data, bufio.ErrFinalToken
	}
	if end := bytes.LastIndexByte(data, '\n'); len(data) >= PieceSize && end > 0 {
		return end, data[:end], nil
	}
	return 0, nil, nil
}

// parseLine returns no frame for a header.
func parseLine(line []byte, started bool) (*Frame, error) {
	if !started {
		if !isHeader(line) {
			return nil, fmt.Errorf("not a recording: want a header with \"format\": %q", formatName)
		}
		return nil, checkVersion(line)
	}
	var frame Frame
	err := json.Unmarshal(line, &frame)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the frame is damaged or cut short: %w", err)
	case len(frame.Object) > 0:
		return &frame, nil
	case isHeader(line):
		return nil, checkVersion(line)
	}
	return nil, errors.New("the frame has no object")
}

// isHeader looks at the format alone, because another version may change the rest.
func isHeader(line []byte) bool {
	var named struct {
		Format string `json:"format"`
	}
	return json.Unmarshal(line, &named) == nil && named.Format == formatName
}

func checkVersion(line []byte) error {
	var h header
	if err := json.Unmarshal(line, &h); err != nil || h.SchemaVersion < 1 {
		return errors.New("the header needs a schemaVersion that is a whole number from 1")
	}
	if h.SchemaVersion > schemaVersion {
		return fmt.Errorf("the recording has version %d and this scalesim reads up to %d: upgrade scalesim", h.SchemaVersion, schemaVersion)
	}
	return nil
}
