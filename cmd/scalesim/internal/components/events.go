package components

import (
	"bytes"
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
)

// The fast profile does not store the control plane's Normal events, which are
// best effort by contract. Warning events, which explain failures, all pass.

// quietProfile is a scheduling profile that records only warnings.
type quietProfile struct{ framework.Framework }

func (p quietProfile) EventRecorder() events.EventRecorderLogger {
	return warningsOnly{p.Framework.EventRecorder()}
}

type warningsOnly struct{ events.EventRecorderLogger }

func (r warningsOnly) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return warningsOnly{r.EventRecorderLogger.WithLogger(logger)}
}

func (r warningsOnly) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	if eventType != corev1.EventTypeNormal {
		r.EventRecorderLogger.Eventf(regarding, related, eventType, reason, action, note, args...)
	}
}

// muteNormalEvents answers for the server. Each controller builds its own
// recorder, so the transport is the one place where they can all be reached.
func muteNormalEvents(next http.RoundTripper) http.RoundTripper { return eventFilter{next} }

type eventFilter struct{ next http.RoundTripper }

// A recorder patches a repeated event under the name that the server returned,
// so this one name tells the repeats of muted events from those of warnings.
const (
	mutedName  = "muted"
	mutedEvent = `{"apiVersion":"v1","kind":"Event","metadata":{"name":"` + mutedName + `"}}`
)

func (f eventFilter) RoundTrip(request *http.Request) (*http.Response, error) {
	if !isNormalEvent(request) {
		return f.next.RoundTrip(request)
	}
	_ = request.Body.Close()
	return &http.Response{
		StatusCode: http.StatusOK,
		Header:     http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body:       io.NopCloser(strings.NewReader(mutedEvent)),
		Request:    request,
	}, nil
}

func isNormalEvent(request *http.Request) bool {
	if request.GetBody == nil || !strings.HasPrefix(request.URL.Path, "/api/v1/namespaces/") {
		return false
	}
	if request.Method == http.MethodPatch {
		return strings.HasSuffix(request.URL.Path, "/events/"+mutedName)
	}
	if request.Method != http.MethodPost || !strings.HasSuffix(request.URL.Path, "/events") {
		return false
	}
	body, err := request.GetBody()
	if err != nil {
		return false
	}
	var data bytes.Buffer
	if _, err := data.ReadFrom(body); err != nil {
		return false
	}
	var event corev1.Event
	_, _, err = scheme.Codecs.UniversalDeserializer().Decode(data.Bytes(), nil, &event)
	return err == nil && event.Type == corev1.EventTypeNormal
}
