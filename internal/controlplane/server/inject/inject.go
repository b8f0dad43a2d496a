// Package inject is the API server's side of package degrade.
package inject

import (
	"bytes"
	"encoding/json"
	"errors"
	"hash/fnv"
	"io"
	"math/rand/v2"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"

	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Injector holds the degradations that are in force. Those for one user all
// apply: their delays add up, and each draws its own failures.
type Injector struct {
	// Refused is told of each injected failure before the degradation that caused it can end.
	Refused func(r *http.Request, code int)

	// active is replaced and never changed, so that requests read it without a lock.
	active atomic.Pointer[[]*degradation]
	mu     sync.Mutex
	lastID int
}

type degradation struct {
	degrade.Conditions
	id    int
	ended chan struct{}

	mu   sync.Mutex
	hits result.Degraded
	// streams has one for each verb and resource, so that the order in which
	// requests of different kinds happen to arrive does not change their fate.
	streams map[string]*rand.Rand
}

// ServeHTTP is the endpoint at degrade.Path.
func (in *Injector) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodDelete {
		id, _ := strconv.Atoi(r.URL.Query().Get("id")) // no degradation has the id 0
		hits, found := in.end(id)
		if !found {
			http.NotFound(w, r)
			return
		}
		_ = json.NewEncoder(w).Encode(hits) // fails only if the client has gone
		return
	}
	var conditions degrade.Conditions
	if r.Method != http.MethodPost || json.NewDecoder(r.Body).Decode(&conditions) != nil || !isAccount(conditions.User) {
		http.Error(w, "post the conditions for one ServiceAccount", http.StatusBadRequest)
		return
	}
	d := in.begin(conditions)
	defer in.end(d.id)
	_ = json.NewEncoder(w).Encode(d.id)
	_ = http.NewResponseController(w).Flush()
	select {
	case <-d.ended:
	case <-r.Context().Done():
	}
}

// isAccount tells the users that a process can be from the control plane's.
func isAccount(user string) bool {
	return strings.HasPrefix(user, serviceaccount.ServiceAccountUsernamePrefix)
}

func (in *Injector) all() []*degradation {
	if active := in.active.Load(); active != nil {
		return *active
	}
	return nil
}

func (in *Injector) of(user string) (own []*degradation) {
	for _, d := range in.all() {
		if d.User == user {
			own = append(own, d)
		}
	}
	return own
}

func (in *Injector) begin(conditions degrade.Conditions) *degradation {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.lastID++
	d := &degradation{Conditions: conditions, id: in.lastID, ended: make(chan struct{}), streams: map[string]*rand.Rand{}}
	in.active.Store(new(append(slices.Clone(in.all()), d)))
	return d
}

func (in *Injector) end(id int) (hits result.Degraded, found bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	all := in.all()
	i := slices.IndexFunc(all, func(d *degradation) bool { return d.id == id })
	if i < 0 {
		return hits, false
	}
	in.active.Store(new(slices.Concat(all[:i], all[i+1:])))
	d := all[i]
	d.mu.Lock()
	defer d.mu.Unlock()
	close(d.ended)
	return d.hits, true
}

// Filter degrades requests that have been authenticated and authorized.
func (in *Injector) Filter(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, known := request.UserFrom(r.Context())
		info, parsed := request.RequestInfoFrom(r.Context())
		if !known || !parsed || !isAccount(user.GetName()) {
			next.ServeHTTP(w, r)
			return
		}
		for _, d := range in.of(user.GetName()) {
			d.delay(r)
			if refusal := d.refuse(r, info, in.Refused); refusal != nil {
				status := refusal.Status()
				status.APIVersion, status.Kind = "v1", "Status"
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(int(status.Code))
				_ = json.NewEncoder(w).Encode(status) // fails only if the client has gone
				return
			}
		}
		// A watch may be open by the time that a degradation begins. A WebSocket bypasses the writer.
		if stream, streams := w.(streamWriter); streams && info.Verb == "watch" && r.Header.Get("Upgrade") == "" {
			late := &lateWriter{streamWriter: stream, injector: in, user: user.GetName(), gone: r.Context().Done()}
			defer late.finish()
			w = late
		}
		next.ServeHTTP(w, r)
	})
}

// delay holds a request up, but not beyond the degradation's end.
func (d *degradation) delay(r *http.Request) {
	d.mu.Lock()
	d.hits.Requests++
	if d.Latency > 0 {
		d.hits.Delayed++
	}
	d.mu.Unlock()
	select {
	case <-time.After(d.Latency):
	case <-d.ended:
	case <-r.Context().Done():
	}
}

var (
	errInjected = errors.New("injected by degradeAPI")
	// errModified starts as the server's own message does, since some clients look for it.
	errModified = errors.New("the object has been modified; please apply your changes to the latest version and try again (injected by degradeAPI)")
)

// refuse draws a request's fate. An error has no Retry-After, with which client-go would hide it.
func (d *degradation) refuse(r *http.Request, info *request.RequestInfo, refused func(*http.Request, int)) (refusal *apierrors.StatusError) {
	conditional := d.ConflictPercent > 0 && namesVersion(r, info)
	kind := strings.Join([]string{info.Verb, info.APIGroup, info.Resource, info.Subresource}, " ")
	d.mu.Lock()
	defer d.mu.Unlock()
	select {
	case <-d.ended:
		return nil
	default:
	}
	switch {
	case d.draws("error "+kind, d.ErrorPercent):
		d.hits.Errors++
		refusal = apierrors.NewInternalError(errInjected)
	case conditional && d.draws("conflict "+kind, d.ConflictPercent):
		d.hits.Conflicts++
		refusal = apierrors.NewConflict(schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}, info.Name, errModified)
	default:
		return nil
	}
	refused(r, int(refusal.ErrStatus.Code))
	return refusal
}

func (d *degradation) draws(stream string, percent float64) bool {
	if d.streams[stream] == nil {
		name := fnv.New64a()
		_, _ = name.Write([]byte(stream))
		d.streams[stream] = rand.New(rand.NewPCG(d.Seed, name.Sum64()))
	}
	return d.streams[stream].Float64()*100 < percent
}

// maxBodyBytes is the API server's own limit.
const maxBodyBytes = 3 << 20

// Peek returns the start of a request's body, and leaves it to be read again.
func Peek(r *http.Request, limit int64) []byte {
	start, _ := io.ReadAll(io.LimitReader(r.Body, limit)) // the next reader meets the same error
	r.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), r.Body), r.Body}
	return start
}

// namesVersion reports whether a write is conditional on a resourceVersion.
// Only then can somebody else's write make a real server answer with a conflict.
func namesVersion(r *http.Request, info *request.RequestInfo) bool {
	if !info.IsResourceRequest || !slices.Contains([]string{"update", "patch", "delete"}, info.Verb) {
		return false
	}
	mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	body := Peek(r, maxBodyBytes)
	switch {
	case mediaType == string(types.JSONPatchType):
		type operation struct{ Op, Path string }
		var operations []operation
		// A test operation that fails is answered with 422.
		sets := func(o operation) bool {
			return o.Path == "/metadata/resourceVersion" && (o.Op == "replace" || o.Op == "add")
		}
		return json.Unmarshal(body, &operations) == nil && slices.ContainsFunc(operations, sets)
	case info.Verb == "delete":
		var options metav1.DeleteOptions
		return decode(mediaType, body, &options) == nil && options.Preconditions != nil && options.Preconditions.ResourceVersion != nil
	}
	var object metav1.PartialObjectMetadata
	return decode(mediaType, body, &object) == nil && object.ResourceVersion != ""
}

func decode(mediaType string, body []byte, into interface{ Unmarshal([]byte) error }) error {
	if mediaType != runtime.ContentTypeProtobuf {
		return yaml.Unmarshal(body, into)
	}
	var envelope runtime.Unknown
	if _, _, err := protobuf.NewSerializer(nil, nil).Decode(body, nil, &envelope); err != nil {
		return err
	}
	return into.Unmarshal(envelope.Raw)
}
