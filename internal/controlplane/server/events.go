package server

import (
	"io"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/utils/lru"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// mayDropEvents says whether Normal events are left out while nobody looks.
// Warning events, which explain failures, all pass.
func mayDropEvents(settings controlplane.Settings) bool {
	return settings.SkipsWork() && !settings.Events
}

// quietProfile is a scheduling profile that records only warnings while Normal events are skipped.
type quietProfile struct{ framework.Framework }

func (p quietProfile) EventRecorder() events.EventRecorderLogger {
	return warningsOnly{p.Framework.EventRecorder()}
}

type warningsOnly struct{ events.EventRecorderLogger }

func (r warningsOnly) WithLogger(logger klog.Logger) events.EventRecorderLogger {
	return warningsOnly{r.EventRecorderLogger.WithLogger(logger)}
}

func (r warningsOnly) Eventf(regarding, related runtime.Object, eventType, reason, action, note string, args ...any) {
	if eventType != corev1.EventTypeNormal || !controlplane.NormalEvents.Skipped() {
		r.EventRecorderLogger.Eventf(regarding, related, eventType, reason, action, note, args...)
	}
}

// muteNormalEvents answers for the server. Each controller builds its own
// recorder, so the transport is the one place where they can all be reached.
func muteNormalEvents() func(http.RoundTripper) http.RoundTripper {
	stored := lru.New(4096)
	return func(next http.RoundTripper) http.RoundTripper { return eventFilter{next, stored} }
}

type eventFilter struct {
	next http.RoundTripper
	// stored holds the names of the events that were let through.
	stored *lru.Cache
}

func (f eventFilter) RoundTrip(request *http.Request) (*http.Response, error) {
	// /api/v1/namespaces/NAMESPACE/events[/NAME]
	path := strings.Split(request.URL.Path, "/")
	if len(path) < 6 || path[1] != "api" || path[5] != "events" {
		return f.next.RoundTrip(request)
	}
	switch request.Method {
	case http.MethodPost:
		event := decodeEvent(request)
		if event.Type == corev1.EventTypeNormal && controlplane.NormalEvents.Skipped() {
			return answer(request, http.StatusCreated, `{"apiVersion":"v1","kind":"Event","metadata":{"name":"muted"}}`)
		}
		f.stored.Add(event.Name, true)
	case http.MethodPatch:
		// A repeat does not say its type. Told that the first is gone, the
		// recorder sends the whole event, which does.
		if _, ok := f.stored.Get(path[len(path)-1]); !ok {
			return answer(request, http.StatusNotFound, `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"NotFound","code":404}`)
		}
	}
	return f.next.RoundTrip(request)
}

func answer(request *http.Request, code int, body string) (*http.Response, error) {
	return &http.Response{
		StatusCode: code,
		Header:     http.Header{"Content-Type": {runtime.ContentTypeJSON}},
		Body:       io.NopCloser(strings.NewReader(body)),
		Request:    request,
	}, request.Body.Close()
}

// decodeEvent is empty for a body that it cannot read, which is then let through.
func decodeEvent(request *http.Request) (event corev1.Event) {
	if request.GetBody == nil {
		return event
	}
	if body, err := request.GetBody(); err == nil {
		data, _ := io.ReadAll(body)
		_, _, _ = scheme.Codecs.UniversalDeserializer().Decode(data, nil, &event)
	}
	return event
}
