package inject

import (
	"bytes"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/endpoints/responsewriter"
)

const (
	// maxHeldBytes bounds what one watch holds back. Beyond it the server's writes
	// block, and it treats the client as it does any that is too slow.
	maxHeldBytes = 64 << 20
	// lookInterval is how soon held events follow a change in the degradations.
	lookInterval = 10 * time.Millisecond
)

// streamWriter is what the server's handlers need of a watch's writer.
type streamWriter interface {
	http.ResponseWriter
	responsewriter.CloseNotifierFlusher
}

// lateWriter passes a watch's events on in order, each as late as its user's
// degradations ask. Sleeping in Write would add each event's delay to the next one's.
type lateWriter struct {
	streamWriter
	injector *Injector
	user     string
	gone     <-chan struct{}

	mu sync.Mutex
	// While held is not empty, deliver is running and alone uses the writer.
	held       []chunk
	heldBytes  int
	delivering sync.WaitGroup
	finished   bool
}

type chunk struct {
	data    []byte
	written time.Time
}

func (w *lateWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	degradations := slices.DeleteFunc(w.injector.of(w.user), func(d *degradation) bool { return d.WatchDelay == 0 })
	if len(w.held) == 0 && (len(degradations) == 0 || w.finished) {
		w.mu.Unlock()
		return w.streamWriter.Write(data)
	}
	for _, d := range degradations {
		if isEvent(data) {
			d.mu.Lock()
			d.hits.LateEvents++
			d.mu.Unlock()
		}
	}
	w.held, w.heldBytes = append(w.held, chunk{bytes.Clone(data), time.Now()}), w.heldBytes+len(data)
	if len(w.held) == 1 {
		w.delivering.Go(w.deliver)
	}
	full := w.heldBytes > maxHeldBytes
	w.mu.Unlock()
	if full {
		w.delivering.Wait()
	}
	return len(data), nil
}

// isEvent leaves out the length that precedes an event in protobuf, and bookmarks,
// which an idle watch gets too. Both JSON and protobuf start with the event's type.
func isEvent(data []byte) bool {
	return len(data) > 4 && !bytes.Contains(data[:min(len(data), 20)], []byte("BOOKMARK"))
}

// Flush implements http.Flusher.
func (w *lateWriter) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.held) == 0 {
		w.streamWriter.Flush()
	}
}

func (w *lateWriter) deliver() {
	for more := true; more; {
		w.mu.Lock()
		next := w.held[0]
		w.mu.Unlock()
		if w.awaitTurn(next) {
			_, _ = w.streamWriter.Write(next.data) // the handler notices by itself that the client has gone
			w.streamWriter.Flush()
		}
		w.mu.Lock()
		w.held[0] = chunk{}
		w.held, w.heldBytes = w.held[1:], w.heldBytes-len(next.data)
		more = len(w.held) > 0
		w.mu.Unlock()
	}
}

// awaitTurn reports false if the client goes first.
func (w *lateWriter) awaitTurn(c chunk) bool {
	for {
		left := -time.Since(c.written)
		for _, d := range w.injector.of(w.user) {
			left += d.WatchDelay
		}
		if left <= 0 {
			return true
		}
		select {
		case <-w.gone:
			return false
		case <-time.After(min(left, lookInterval)):
		}
	}
}

// finish delivers what is held when the server ends a watch, so that no event is lost.
func (w *lateWriter) finish() {
	w.mu.Lock()
	w.finished = true
	w.mu.Unlock()
	w.delivering.Wait()
}
