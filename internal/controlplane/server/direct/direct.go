// Package direct carries HTTP requests to a handler in the same process, with
// no socket, TLS or framing in between.
package direct

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
)

// Transport is an http.RoundTripper. The handler gets a request as from a
// network: none of the caller's context but its end, and headers of its own.
type Transport struct {
	// Base is what each request's context derives from.
	Base context.Context
	// Handler may wait until there is one, or until ctx ends.
	Handler func(ctx context.Context) (http.Handler, error)
}

// streamBuffer is all that a watch holds for a client that does not read. The
// handler's next write then waits, as it would on a full socket.
const streamBuffer = 32 << 10

// RoundTrip serves an ordinary request on the caller's goroutine, and streams a watch.
func (t Transport) RoundTrip(sent *http.Request) (*http.Response, error) {
	if sent.Body != nil {
		defer sent.Body.Close()
	}
	handler, err := t.Handler(sent.Context())
	if err != nil {
		return nil, err
	}
	if sent.Context().Err() != nil {
		return nil, context.Cause(sent.Context())
	}
	ctx, cancel := context.WithCancel(t.Base)
	unlink := context.AfterFunc(sent.Context(), cancel)
	end := func() { unlink(); cancel() }
	received := asReceived(ctx, sent)
	if sent.URL.RawQuery != "" && sent.URL.Query().Get("watch") == "true" {
		return stream(handler, sent, received, end)
	}
	defer end()
	var body bytes.Buffer
	w := &writer{header: http.Header{}, body: &body, ctx: ctx}
	err = w.serve(handler, received)
	// A handler that was cut short answers with a timeout, which a client on a network would never see.
	if sent.Context().Err() != nil {
		return nil, context.Cause(sent.Context())
	} else if err != nil {
		return nil, err
	}
	return w.response(sent, io.NopCloser(&body), int64(body.Len())), nil
}

func asReceived(ctx context.Context, sent *http.Request) *http.Request {
	received := sent.Clone(ctx)
	received.URL.Scheme, received.URL.Host, received.Host = "", "", sent.URL.Host
	received.RequestURI, received.RemoteAddr = sent.URL.RequestURI(), "127.0.0.1:0"
	if received.Body == nil {
		received.Body = http.NoBody
	}
	return received
}

func stream(handler http.Handler, sent, received *http.Request, end func()) (*http.Response, error) {
	reader, pipe := io.Pipe()
	buffer := bufio.NewWriterSize(pipe, streamBuffer)
	answered, failed := make(chan *http.Response, 1), make(chan error, 1)
	w := &writer{header: http.Header{}, body: buffer, flush: buffer.Flush, ctx: received.Context()}
	w.started = func() { answered <- w.response(sent, streamBody{reader, end}, -1) }
	// This frees a handler that is waiting to write, and tells the client why its stream ends.
	unlink := context.AfterFunc(sent.Context(), func() { pipe.CloseWithError(context.Cause(sent.Context())) })
	go func() {
		defer end()
		defer unlink()
		err := w.serve(handler, received)
		if err == nil {
			err = buffer.Flush()
		}
		if w.code == 0 {
			failed <- err
		}
		if sent.Context().Err() != nil {
			err = context.Cause(sent.Context())
		}
		pipe.CloseWithError(err)
	}()
	select {
	case response := <-answered:
		return response, nil
	case err := <-failed:
		return nil, err
	case <-sent.Context().Done():
		return nil, context.Cause(sent.Context())
	}
}

type streamBody struct {
	*io.PipeReader
	end func()
}

func (b streamBody) Close() error {
	b.end()
	return b.PipeReader.Close()
}

// Read reports a closed body as net/http does, which client-go takes for the ordinary end of a watch.
func (b streamBody) Read(p []byte) (int, error) {
	n, err := b.PipeReader.Read(p)
	if err == io.ErrClosedPipe { //nolint:errorlint // the pipe returns it bare
		err = io.EOF
	}
	return n, err
}

// writer is also a Flusher and a CloseNotifier. The API server's filters pass
// on neither unless a writer is both.
type writer struct {
	header http.Header
	code   int
	body   io.Writer
	ctx    context.Context
	// started and flush are set for a stream.
	started func()
	flush   func() error

	notify sync.Once
	closed chan bool
}

// serve contains a panic as net/http's server does. The API server aborts a response with one.
func (w *writer) serve(handler http.Handler, received *http.Request) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the server aborted the request: %v: %w", cause, io.ErrUnexpectedEOF)
		}
	}()
	handler.ServeHTTP(w, received)
	w.WriteHeader(http.StatusOK)
	return nil
}

func (w *writer) response(sent *http.Request, body io.ReadCloser, length int64) *http.Response {
	header := w.header
	if w.started != nil { // the handler is still at work
		header = header.Clone()
	}
	return &http.Response{
		Status: http.StatusText(w.code), StatusCode: w.code, Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1,
		Header: header, Body: body, ContentLength: length, Request: sent,
	}
}

func (w *writer) Header() http.Header { return w.header }

func (w *writer) WriteHeader(code int) {
	if w.code != 0 {
		return
	}
	w.code = code
	if w.started != nil {
		w.started()
	}
}

func (w *writer) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	return w.body.Write(p)
}

func (w *writer) Flush() {
	w.WriteHeader(http.StatusOK)
	if w.flush != nil {
		_ = w.flush() // the next write fails too
	}
}

func (w *writer) CloseNotify() <-chan bool {
	w.notify.Do(func() {
		w.closed = make(chan bool, 1)
		context.AfterFunc(w.ctx, func() { w.closed <- true })
	})
	return w.closed
}
