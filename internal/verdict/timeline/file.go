package timeline

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/text/redact"
)

const (
	// FileName is a saved timeline's name in the results.
	FileName = "timeline.jsonl"

	formatName = "scalesim-timeline"
	// version changes whenever an event or a field is renamed, or changes its meaning.
	version = 1
	// maxLine has room for a list of 150,000 pods.
	maxLine = 256 << 20
)

// header is the first line. Each further one is an entry.
type header struct {
	Format        string `json:"format"`
	SchemaVersion int    `json:"schemaVersion"`
}

// line has each event as an object whose one key is its type.
type line[T any] struct {
	At            time.Duration
	Step          ID   `json:",omitempty"`
	Initial, Late bool `json:",omitempty"`
	Events        []map[string]T
}

var eventTypes = func() map[string]reflect.Type {
	byName := map[string]reflect.Type{}
	for _, event := range Events {
		byName[reflect.TypeOf(event).Name()] = reflect.TypeOf(event)
	}
	return byName
}()

// Writer saves a timeline.
type Writer struct {
	buffer  *bufio.Writer
	secrets *redact.Secrets
	err     error
}

// NewWriter starts a timeline on w, in whose messages some secrets are hidden. Nothing is sure to reach w before Flush.
func NewWriter(w io.Writer, secrets *redact.Secrets) *Writer {
	writer := &Writer{buffer: bufio.NewWriterSize(w, 64<<10), secrets: secrets}
	writer.err = json.NewEncoder(writer.buffer).Encode(header{formatName, version})
	return writer
}

// Write adds an entry.
func (w *Writer) Write(entry Entry) {
	saved := line[Event]{At: entry.At, Step: entry.Step, Initial: entry.Initial, Late: entry.Late}
	for _, event := range entry.Events {
		saved.Events = append(saved.Events, map[string]Event{reflect.TypeOf(event).Name(): event})
	}
	data, err := json.Marshal(saved)
	// Few lines repeat a secret, so only those are taken apart.
	if err == nil && w.secrets.Hide(string(data)) != string(data) {
		var fields any
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		if err = decoder.Decode(&fields); err == nil {
			data, err = json.Marshal(w.hide(fields, false))
		}
	}
	if w.err = cmp.Or(w.err, err); w.err == nil {
		_, w.err = w.buffer.Write(append(data, '\n'))
	}
}

// messageFields hold the text of others, who may repeat a secret in it. All other text is names.
var messageFields = []string{"Message", "Reason", "Text", "Error", "Hint", "KWOK", "Processes", "Pending", "Condition", "Causes", "LabelSelector", "FieldSelector"}

func (w *Writer) hide(value any, inMessage bool) any {
	switch value := value.(type) {
	case map[string]any:
		for key, child := range value {
			value[key] = w.hide(child, inMessage || slices.Contains(messageFields, key))
		}
	case []any:
		for i, item := range value {
			value[i] = w.hide(item, inMessage)
		}
	case string:
		if inMessage {
			return w.secrets.Hide(value)
		}
	}
	return value
}

// Continue goes on, after a Flush, with a file that has been opened again.
func (w *Writer) Continue(file io.Writer) { w.buffer.Reset(file) }

// Flush returns the first error since NewWriter.
func (w *Writer) Flush() error { return cmp.Or(w.err, w.buffer.Flush()) }

// Read calls visit with each entry of a saved timeline. An error, visit's too, names the file and the line.
func Read(name string, r io.Reader, visit func(Entry) error) error {
	lines, number := bufio.NewScanner(r), 1
	lines.Buffer(nil, maxLine)
	var h header
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &h) != nil || h.Format != formatName {
		return fmt.Errorf("%s:1: %w", name, cmp.Or(lines.Err(), errors.New("this is not a timeline from `scalesim run --record`")))
	}
	if h.SchemaVersion != version {
		return fmt.Errorf("%s:1: the timeline has version %d, and this scalesim reads version %d: upgrade it", name, h.SchemaVersion, version)
	}
	for number++; lines.Scan(); number++ {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		entry, err := parse(lines.Bytes())
		if err == nil {
			err = visit(entry)
		}
		if err != nil {
			return fmt.Errorf("%s:%d: %w", name, number, err)
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("%s:%d: %w", name, number, err)
	}
	return nil
}

func parse(data []byte) (Entry, error) {
	var saved line[json.RawMessage]
	if err := json.Unmarshal(data, &saved); err != nil {
		return Entry{}, err
	}
	entry := Entry{At: saved.At, Step: saved.Step, Initial: saved.Initial, Late: saved.Late}
	for _, named := range saved.Events {
		for name, fields := range named {
			kind := eventTypes[name]
			if kind == nil || len(named) > 1 {
				return entry, fmt.Errorf("%.60q is no event that this scalesim knows; a newer one may have written it", name)
			}
			event := reflect.New(kind)
			if err := json.Unmarshal(fields, event.Interface()); err != nil {
				return entry, fmt.Errorf("%s: %w", name, err)
			}
			entry.Events = append(entry.Events, event.Elem().Interface())
		}
	}
	return entry, nil
}
