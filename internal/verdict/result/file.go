package result

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
)

const (
	// FileName is the name of a result inside a folder.
	FileName = "result.json"
	// PreviousDir is the subfolder that holds results displaced by later runs.
	PreviousDir = "previous"

	// maxObjects is more than fit into a real result of text.MaxFileSize. An empty one takes far more memory than text.
	maxObjects = 1_000_000
)

// Stored is a result and the file it was read from.
type Stored struct {
	Path string
	*Result
}

// Load reads one result. It ignores fields that a later release added, and
// refuses a later schema version.
func Load(path string) (*Result, error) {
	data, err := text.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parse(path, data)
}

func parse(name string, data []byte) (*Result, error) {
	data, err := text.Decode(name, data)
	if err != nil {
		return nil, err
	}
	refuse := func(offset int64, format string, args ...any) error {
		line := 1 + bytes.Count(data[:min(max(offset, 0), int64(len(data)))], []byte("\n"))
		return fmt.Errorf("%s:%d: %s", name, line, fmt.Sprintf(format, args...))
	}
	notResult := func(err error) error {
		var check malformedCheck
		if errors.As(err, &check) {
			offset, cause := explainJSON(check.error)
			return refuse(offset+int64(bytes.Index(data, []byte(check.text))), "not a scalesim result: a check is malformed: %s", cause)
		}
		offset, cause := explainJSON(err)
		return refuse(offset, "not a scalesim result: %s", cause)
	}
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, refuse(0, "not a scalesim result: the file is empty")
	}
	if bytes.Count(data, []byte("{")) > maxObjects {
		return nil, refuse(0, "not a scalesim result: it has more than the limit of %s JSON objects", text.Number(maxObjects))
	}

	// The version is read alone, because a later schema may give other fields other types.
	var header struct {
		SchemaVersion int `json:"schemaVersion"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, notResult(err)
	}
	switch version := header.SchemaVersion; {
	case version < 1:
		return nil, refuse(keyOffset(data, "schemaVersion"), "not a scalesim result: it has no schemaVersion of 1 or more")
	case version > SchemaVersion:
		return nil, refuse(keyOffset(data, "schemaVersion"),
			"schemaVersion %d is from a newer scalesim; this one reads up to %d: upgrade scalesim", version, SchemaVersion)
	}

	var r Result
	if err := json.Unmarshal(data, &r); err != nil {
		return nil, notResult(err)
	}
	if r.Scenario == "" {
		return nil, refuse(keyOffset(data, "scenario"), "not a scalesim result: it names no scenario")
	}
	if !slices.Contains([]Verdict{Passed, Failed, Error, Interrupted}, r.Verdict) {
		return nil, refuse(keyOffset(data, "verdict"),
			"not a scalesim result: the verdict is %q, not passed, failed, error or interrupted", r.Verdict)
	}
	return &r, nil
}

// explainJSON gives a decoding error's place, and its cause without Go's type names.
func explainJSON(err error) (offset int64, cause string) {
	var syntax *json.SyntaxError
	var mismatch *json.UnmarshalTypeError
	switch {
	case errors.As(err, &syntax):
		return syntax.Offset - 1, syntax.Error()
	case errors.As(err, &mismatch) && mismatch.Field == "":
		return mismatch.Offset - 1, "want a JSON object, found " + mismatch.Value
	case errors.As(err, &mismatch):
		return mismatch.Offset - 1, fmt.Sprintf("unexpected %s in %s", mismatch.Value, mismatch.Field)
	}
	return 0, err.Error()
}

// keyOffset finds a top-level key of a JSON object, or gives 0.
func keyOffset(data []byte, key string) int64 {
	decoder := json.NewDecoder(bytes.NewReader(data))
	if _, err := decoder.Token(); err != nil {
		return 0
	}
	for decoder.More() {
		if token, err := decoder.Token(); err == nil && token == key {
			return decoder.InputOffset()
		}
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			break
		}
	}
	return 0
}

// LoadAll reads the named files, and every result.json under the named folders,
// oldest first. It skips a folder's PreviousDir unless that is named itself. A
// path that holds no result is an error. A file reached twice counts once,
// since a duplicate would understate the noise between runs.
func LoadAll(paths ...string) ([]Stored, error) {
	if len(paths) == 0 {
		return nil, errors.New("no result files or folders given")
	}
	var all []Stored
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := resultFiles(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			id := atomicfile.Resolve(file)
			if seen[id] {
				continue
			}
			seen[id] = true
			r, err := Load(file)
			if err != nil {
				return nil, err
			}
			all = append(all, Stored{Path: file, Result: r})
		}
	}
	slices.SortStableFunc(all, func(a, b Stored) int { return a.Started.Compare(b.Started) })
	return all, nil
}

func resultFiles(root string) ([]string, error) {
	files, err := text.Search{Wanted: func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return entry.Name() != PreviousDir
		}
		return entry.Name() == FileName
	}}.In(root)
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("%s: no %s in this folder or below it", root, FileName)
	}
	return files, err
}

// Save writes the result atomically.
func (r *Result) Save(path string) error {
	record := *r
	if record.SchemaVersion == 0 {
		record.SchemaVersion = SchemaVersion
	}
	if record.Steps == nil {
		record.Steps = []Step{} // scripts iterate over it, so never null
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(&record); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return atomicfile.Write(path, buf.Bytes())
}
