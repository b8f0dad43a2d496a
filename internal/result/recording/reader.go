package recording

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/util/json"
)

// maxLine is far above the largest object that an API server stores.
const maxLine = 64 << 20

// Detect reports whether data starts like a recording, of any version.
func Detect(data []byte) bool {
	for lines := scanLines(bytes.NewReader(data)); lines.Scan(); {
		if line := trim(lines.Bytes()); len(line) > 0 {
			return isHeader(line)
		}
	}
	return false
}

// Read calls each for every frame in order, with integers as int64. It stops at
// the first error, and returns one from each unchanged. Recordings that were
// joined end to end are read as one.
func Read(r io.Reader, each func(Frame) error) error {
	lines, number, started := scanLines(r), 0, false
	for lines.Scan() {
		number++
		line := trim(lines.Bytes())
		if len(line) == 0 {
			continue
		}
		frame, err := parseLine(line, started)
		if err != nil {
			if lines.Err() != nil {
				err = lines.Err() // The failed read cut the line short.
			}
			return fmt.Errorf("line %d: %w", number, err)
		}
		started = true
		if frame == nil {
			continue
		}
		frame.Line = number
		if err := each(*frame); err != nil {
			return err
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("line %d: %w", number+1, err)
	}
	if !started {
		return errors.New("line 1: not a recording: the file is empty")
	}
	return nil
}

// scanLines also takes UTF-16, which a redirect in PowerShell produces.
func scanLines(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, maxLine)
	return lines
}

// trim also drops the byte order mark of a file that was joined to another.
func trim(line []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))) }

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
