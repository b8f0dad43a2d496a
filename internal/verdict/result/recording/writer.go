package recording

import (
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/scalesim/scalesim/internal/text/redact"
)

// Writer writes a recording. It is safe for concurrent use.
type Writer struct {
	mu      sync.Mutex
	buffer  *bufio.Writer
	encoder *json.Encoder
	secrets *redact.Secrets
	// last holds a digest of each UID's latest frame. It is nil once closed.
	last map[string][sha256.Size]byte
	err  error
}

// NewWriter starts a recording on w. Nothing is sure to reach w before Close. secrets may be nil.
func NewWriter(w io.Writer, secrets *redact.Secrets) *Writer {
	buffer := bufio.NewWriterSize(w, 64<<10)
	writer := &Writer{buffer: buffer, encoder: json.NewEncoder(buffer), secrets: secrets, last: map[string][sha256.Size]byte{}}
	writer.encoder.SetEscapeHTML(false)
	writer.fail(writer.encoder.Encode(header{Format: formatName, SchemaVersion: schemaVersion}))
	return writer
}

// Record adds a frame if the object's generation, deletionTimestamp or status
// differs from its last one. It skips Secrets, and keeps only what is safe of
// other objects. The object is neither changed nor kept.
func (w *Writer) Record(at time.Duration, object map[string]any) {
	if len(object) == 0 || object["kind"] == "Secret" {
		return
	}
	metadata, _ := object["metadata"].(map[string]any)
	uid, _ := metadata["uid"].(string)
	if uid == "" {
		uid = fmt.Sprintf("%v/%v/%v/%v", object["apiVersion"], object["kind"], metadata["namespace"], metadata["name"])
	}
	compared, err := json.Marshal([]any{metadata["generation"], metadata["deletionTimestamp"], object["status"]})
	digest := sha256.Sum256(compared)

	w.mu.Lock()
	defer w.mu.Unlock()
	w.fail(err)
	if err != nil || w.last == nil || w.last[uid] == digest {
		return
	}
	w.last[uid] = digest
	w.fail(w.encoder.Encode(Frame{At: float64(at.Microseconds()) / 1e6, Object: w.secrets.Object(object)}))
}

// Forget frees what is remembered of a deleted object.
func (w *Writer) Forget(uid string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.last, uid)
}

// Close flushes the recording and returns the first error since NewWriter. It
// does not close the underlying writer. Frames recorded later are dropped.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.last = nil
	w.fail(w.buffer.Flush())
	return w.err
}

func (w *Writer) fail(err error) {
	if err != nil && w.err == nil {
		w.err = fmt.Errorf("writing the recording: %w", err)
	}
}
