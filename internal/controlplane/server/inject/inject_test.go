package inject

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const operator, bystander = "system:serviceaccount:a:operator", "system:serviceaccount:a:bystander"

func newRequest(who, verb, contentType, body string) (*http.Request, *request.RequestInfo) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.Header.Set("Content-Type", contentType)
	info := &request.RequestInfo{IsResourceRequest: true, Verb: verb, Resource: "pods"}
	return r.WithContext(request.WithRequestInfo(request.WithUser(r.Context(), &user.DefaultInfo{Name: who}), info)), info
}

func newInjector() *Injector { return &Injector{Refused: func(*http.Request, int) {}} }

func send(in *Injector, who, verb, body string) int {
	w := httptest.NewRecorder()
	r, _ := newRequest(who, verb, runtime.ContentTypeJSON, body)
	in.Filter(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w.Code
}

func TestFailuresFollowTheSeedAndTheShare(t *testing.T) {
	fates := func(seed uint64, amid string) (codes []int, hits result.Degraded) {
		in := newInjector()
		d := in.begin(degrade.Conditions{User: operator, Seed: seed, ErrorPercent: 20, ConflictPercent: 50})
		for range 1000 {
			codes = append(codes, send(in, operator, "update", `{"metadata": {"resourceVersion": "1"}}`))
			if amid != "" {
				send(in, operator, amid, "")
			}
			if code := send(in, bystander, "get", ""); code != http.StatusOK {
				t.Fatalf("a bystander got %d", code)
			}
		}
		hits, _ = in.end(d.id)
		if code := send(in, operator, "get", ""); code != http.StatusOK {
			t.Errorf("got %d after the end", code)
		}
		return codes, hits
	}
	codes, hits := fates(1, "")
	text := fmt.Sprint(codes)
	if hits != (result.Degraded{Requests: 1000, Errors: strings.Count(text, "500"), Conflicts: strings.Count(text, "409")}) ||
		hits.Errors/100 != 1 && hits.Errors/100 != 2 || hits.Conflicts < 350 || hits.Conflicts > 450 {
		t.Errorf("got %+v, want about 200 errors and 400 conflicts, as answered", hits)
	}
	if again, _ := fates(1, "get"); fmt.Sprint(again) != text {
		t.Error("requests of another kind changed the updates' fates")
	}
	if other, _ := fates(2, ""); fmt.Sprint(other) == text {
		t.Error("another seed gave the same fates")
	}
}

func TestLatenciesAddUpAndEndWithTheirStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in := newInjector()
		took := func(who string) time.Duration {
			began := time.Now()
			send(in, who, "get", "")
			return time.Since(began)
		}
		first := in.begin(degrade.Conditions{User: operator, Latency: time.Second})
		second := in.begin(degrade.Conditions{User: operator, Latency: time.Minute})
		both, other := took(operator), took(bystander)
		in.end(first.id)
		one := took(operator)
		time.AfterFunc(time.Second, func() { in.end(second.id) })
		if got := fmt.Sprint(both, other, one, took(operator)); got != "1m1s 0s 1m0s 1s" {
			t.Errorf("under both, for another user, under one, and cut short: got %s", got)
		}
	})
}

// stream notes when each write arrives.
type stream struct {
	httptest.ResponseRecorder
	began time.Time
	mu    sync.Mutex
	got   []string
}

func (s *stream) CloseNotify() <-chan bool { return nil }
func (s *stream) Flush()                   {}

func (s *stream) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got = append(s.got, fmt.Sprint(string(data), "@", time.Since(s.began).Round(time.Second)))
	return len(data), nil
}

func TestAnOpenWatchRunsLateInOrderAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := newInjector(), &stream{began: time.Now()}
		r, _ := newRequest(operator, "watch", "", "")
		var hits result.Degraded
		in.Filter(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			write := func(event string, pause time.Duration) {
				_, _ = io.WriteString(w, event)
				time.Sleep(pause * time.Second)
			}
			write("before", 0)
			d := in.begin(degrade.Conditions{User: operator, WatchDelay: 10 * time.Second})
			write("first", 1)
			write("second", 0)
			write("BOOKMARK", 19)
			write("released", 2)
			hits, _ = in.end(d.id)
			write("after", 1)
			in.begin(degrade.Conditions{User: operator, WatchDelay: 5 * time.Second})
			write("final", 0)
		})).ServeHTTP(out, r)
		if got, want := fmt.Sprint(out.got), "[before@0s first@10s second@11s BOOKMARK@11s released@22s after@22s final@28s]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		if hits.LateEvents != 3 {
			t.Errorf("got %d late events, want 3", hits.LateEvents)
		}
	})
}

func TestOnlyAConditionalWriteCanConflict(t *testing.T) {
	encoded := func(object runtime.Object) string {
		var body bytes.Buffer
		if err := protobuf.NewSerializer(nil, nil).Encode(object, &body); err != nil {
			t.Fatal(err)
		}
		return body.String()
	}
	const versioned, jsonPatch = `{"metadata": {"resourceVersion": "7"}}`, "application/json-patch+json"
	for _, test := range []struct {
		verb, contentType, body string
		want                    bool
	}{
		{"update", "application/json; charset=utf-8", versioned, true},
		{"update", runtime.ContentTypeJSON, `{"metadata": {"name": "a"}, "data": {"resourceVersion": "7"}}`, false},
		{"update", runtime.ContentTypeProtobuf, encoded(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "7"}}), true},
		{"update", runtime.ContentTypeProtobuf, encoded(&corev1.Pod{}), false},
		{"update", runtime.ContentTypeProtobuf, "garbage", false},
		{"patch", "application/merge-patch+json", versioned, true},
		{"patch", "application/merge-patch+json", `{"spec": {}}`, false},
		{"patch", "application/apply-patch+yaml", "metadata:\n  resourceVersion: '7'", true},
		{"patch", jsonPatch, `[{"op": "replace", "path": "/metadata/resourceVersion", "value": "7"}]`, true},
		{"patch", jsonPatch, `[{"op": "test", "path": "/metadata/resourceVersion", "value": "7"}]`, false},
		{"delete", runtime.ContentTypeProtobuf, encoded(metav1.NewRVDeletionPrecondition("7")), true},
		{"delete", runtime.ContentTypeJSON, `{"preconditions": {"uid": "7"}}`, false},
		{"delete", "", "", false},
		{"create", runtime.ContentTypeJSON, versioned, false},
	} {
		r, info := newRequest(operator, test.verb, test.contentType, test.body)
		if got := namesVersion(r, info); got != test.want {
			t.Errorf("%s %q: got %t", test.verb, test.body, got)
		}
		if left, _ := io.ReadAll(r.Body); string(left) != test.body {
			t.Errorf("%s %q: the server would read %q", test.verb, test.body, left)
		}
	}
}
