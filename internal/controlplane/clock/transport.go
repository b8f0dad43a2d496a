package clock

import (
	"net/http"
	"time"
)

// Kubernetes' controllers repeat a write that failed after 5 ms, doubled each time, and KWOK within 2 s. Those timers are
// real and cannot be seen. A conflict also comes with a newer version of the object, whose event has it looked at again.
const (
	afterConflict = 100 * time.Millisecond
	afterFailure  = 3 * time.Second
)

// HoldForRequests wraps a client's transport. The clock does not jump while the
// client waits for an answer, nor while it may be waiting to repeat a write.
func (c *Clock) HoldForRequests(next http.RoundTripper) http.RoundTripper {
	return holding{c, next, afterConflict, afterFailure}
}

// HoldForAnswers is HoldForRequests for a controller that repeats a refused write
// on this clock. Only client-go's own pause after a server's error is then real.
func (c *Clock) HoldForAnswers(next http.RoundTripper) http.RoundTripper {
	return holding{clock: c, next: next}
}

type holding struct {
	clock                       *Clock
	next                        http.RoundTripper
	afterConflict, afterRefusal time.Duration
}

func (h holding) RoundTrip(request *http.Request) (*http.Response, error) {
	release := h.clock.Hold()
	response, err := h.next.RoundTrip(request)
	switch {
	case request.Method == http.MethodGet:
		release(0)
	case err != nil, response.StatusCode >= http.StatusInternalServerError, response.StatusCode == http.StatusTooManyRequests:
		release(afterFailure)
	case response.StatusCode == http.StatusConflict:
		release(h.afterConflict)
	case response.StatusCode >= http.StatusBadRequest && response.StatusCode != http.StatusNotFound:
		release(h.afterRefusal)
	default:
		release(0)
	}
	return response, err
}
