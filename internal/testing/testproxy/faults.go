package testproxy

import (
	"errors"
	"math/rand/v2"
	"mime"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"
)

var stages = schema.GroupResource{Group: "kwok.x-k8s.io", Resource: "stages"}

// LateStages answers 404 to all of KWOK's API group, its discovery included,
// until delay has passed since the Stage CRD was first written.
func LateStages(delay time.Duration) Hook {
	var written atomic.Pointer[time.Time]
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		if r.Resource == "customresourcedefinitions" && r.Writes() {
			written.CompareAndSwap(nil, new(time.Now()))
		}
		if at := written.Load(); at != nil && time.Since(*at) < delay && strings.HasPrefix(r.URL.Path, "/apis/"+stages.Group) {
			http.NotFound(w, r.Request)
			return
		}
		forward(w)
	}
}

// RefuseStages answers 403 to every attempt to create or change a Stage.
func RefuseStages() Hook {
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		if r.Group == stages.Group && r.Resource == stages.Resource && r.Writes() && r.Method != http.MethodDelete {
			Fail(w, apierrors.NewForbidden(stages, r.Name, errors.New("refused by the test proxy")))
			return
		}
		forward(w)
	}
}

// Flaky fails a share of requests with a 429, a 500 or a dropped connection.
// Half of the last two come after the server has acted on the request.
type Flaky struct {
	// Seed fixes the sequence of faults. Which request meets which depends on their order.
	Seed uint64
	// Share is between 0 and 1.
	Share float64
	// Injected counts the faults so far.
	Injected atomic.Int64
}

// Hook returns the hook that injects the faults.
func (f *Flaky) Hook() Hook {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(f.Seed, 0))
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		mu.Lock()
		hit, fault, after := random.Float64() < f.Share, random.IntN(3), random.IntN(2) == 0
		mu.Unlock()
		if !hit {
			forward(w)
			return
		}
		f.Injected.Add(1)
		if fault == 0 {
			Fail(w, apierrors.NewTooManyRequests("injected by the test proxy", 0))
			return
		}
		if after && r.Verb != "watch" {
			forward(httptest.NewRecorder())
		}
		if fault == 1 {
			Drop()
		}
		Fail(w, apierrors.NewInternalError(errors.New("injected by the test proxy")))
	}
}

// ExpireWatches ends every watch with a 410 event after some whole seconds, so
// that its client has to list again.
func ExpireWatches(after time.Duration) Hook {
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		if r.Verb != "watch" {
			forward(w)
			return
		}
		// The server ends the stream, and so never in the middle of an event.
		query := r.URL.Query()
		query.Set("timeoutSeconds", strconv.Itoa(max(1, int(after.Seconds()))))
		r.URL.RawQuery = query.Encode()
		forward(w)

		mediaType, _, _ := mime.ParseMediaType(w.Header().Get("Content-Type"))
		format, ok := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), mediaType)
		// A refusal has a length, and a stream has none.
		if !ok || format.StreamSerializer == nil || w.Header().Get("Content-Length") != "" {
			return
		}
		status := apierrors.NewResourceExpired("expired by the test proxy").Status()
		status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
		frames := streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(w), format.StreamSerializer)
		_ = restwatch.NewEncoder(frames, format.Serializer).Encode(&watch.Event{Type: watch.Error, Object: &status}) // The client may have gone.
	}
}
