package direct

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

const (
	ordinary = "https://server/pods"
	watching = ordinary + "?watch=true"
)

func send(ctx context.Context, t *testing.T, url string, handler http.HandlerFunc) (*http.Response, error) {
	t.Helper()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, strings.NewReader("sent"))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "token")
	response, err := Transport{Base: context.Background(), Handler: func(context.Context) (http.Handler, error) { return handler, nil }}.RoundTrip(request)
	if request.Header.Get("Authorization") != "token" {
		t.Error("the handler changed the caller's headers")
	}
	return response, err
}

// read gives the status and the body, or the error that took their place.
func read(response *http.Response, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", response.Header.Get("Kind"), " ", string(body)), err
}

func TestAHandlerGetsOnlyWhatANetworkCarries(t *testing.T) {
	type secret struct{}
	for _, url := range []string{ordinary, watching} {
		got, err := read(send(context.WithValue(t.Context(), secret{}, "user"), t, url, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Kind", "Pod")
			w.WriteHeader(http.StatusCreated)
			fmt.Fprint(w, string(body), " ", r.Header.Get("Authorization"), " ", r.URL.Path, " ", r.Context().Value(secret{}))
			r.Header.Del("Authorization") // as the API server does
		}))
		if want := "201 Pod sent token /pods <nil>"; got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", url, got, err, want)
		}
	}
}

func TestAnAbortedAnswerIsAnError(t *testing.T) {
	for _, url := range []string{ordinary, watching} {
		for _, before := range []string{"", "half"} {
			_, err := read(send(t.Context(), t, url, func(w http.ResponseWriter, _ *http.Request) {
				if before != "" {
					fmt.Fprint(w, before)
					w.(http.Flusher).Flush()
				}
				panic(http.ErrAbortHandler)
			}))
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Errorf("%s, after %q: got %v", url, before, err)
			}
		}
	}
}

func TestACancelledRequestEndsItsHandler(t *testing.T) {
	for _, url := range []string{ordinary, watching} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			_, err := read(send(ctx, t, url, func(w http.ResponseWriter, r *http.Request) {
				w.(http.Flusher).Flush()
				cancel()
				<-r.Context().Done()
				<-w.(interface{ CloseNotify() <-chan bool }).CloseNotify()
			}))
			if !errors.Is(err, context.Canceled) {
				t.Errorf("%s: got %v", url, err)
			}
		})
	}
}

// The bubble fails the test if the handler is left waiting.
func TestAWatcherThatStopsReadingHoldsUpItsHandler(t *testing.T) {
	for name, leave := range map[string]func(io.Closer, context.CancelFunc){
		"closes":  func(body io.Closer, _ context.CancelFunc) { _ = body.Close() },
		"cancels": func(_ io.Closer, cancel context.CancelFunc) { cancel() },
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			var written atomic.Int64
			response, err := send(ctx, t, watching, func(w http.ResponseWriter, _ *http.Request) {
				for event := make([]byte, 1000); written.Load() < 100*streamBuffer; written.Add(1000) {
					if _, err := w.Write(event); err != nil {
						return
					}
				}
			})
			if err != nil {
				t.Fatal(err)
			}
			for read := int64(0); read <= 10*streamBuffer; read += 5 * streamBuffer {
				synctest.Wait()
				if held := written.Load() - read; held > streamBuffer {
					t.Errorf("%s: %d bytes are held after %d were read", name, held, read)
				}
				if _, err := io.CopyN(io.Discard, response.Body, 5*streamBuffer); err != nil {
					t.Fatal(err)
				}
			}
			leave(response.Body, cancel)
		})
	}
}
