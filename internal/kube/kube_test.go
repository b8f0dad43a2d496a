package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

var (
	pods       = corev1.SchemeGroupVersion.WithResource("pods")
	errBusy    = apierrors.NewServiceUnavailable("busy")
	errMissing = apierrors.NewNotFound(pods.GroupResource(), "a")
	errCause   = errors.New("the run has ended")
)

// serve answers with what handle returns: an API error, or a value as JSON.
func serve(t *testing.T, handle func(*http.Request) any) *Client {
	t.Helper()
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		w.Header().Set("Content-Type", "application/json")
		answer := handle(r)
		if refusal, refused := answer.(*apierrors.StatusError); refused {
			status := refusal.Status()
			status.APIVersion, status.Kind = "v1", "Status"
			w.WriteHeader(int(status.Code))
			answer = status
		}
		if err := json.NewEncoder(w).Encode(answer); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	client, err := New(&rest.Config{Host: server.URL})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func pod(name string) corev1.Pod {
	return corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
}

func TestTransient(t *testing.T) {
	for err, want := range map[error]bool{
		nil:                                     false,
		errMissing:                              false,
		errCause:                                false,
		errBusy:                                 true,
		apierrors.NewTooManyRequests("slow", 0): true,
		fmt.Errorf("read: %w", io.EOF):          true,
		&net.OpError{Op: "dial", Err: errCause}: true,
		apierrors.NewInternalError(errors.New("database space exceeded")): false,
		apierrors.NewInternalError(errors.New(NotDialled + " a node")):    false,
	} {
		if got := Transient(err); got != want {
			t.Errorf("Transient(%v) = %t", err, got)
		}
	}
}

func TestRetries(t *testing.T) {
	conflict := apierrors.NewConflict(pods.GroupResource(), "a", errCause)
	for name, test := range map[string]struct {
		retry   func(context.Context, func() error) error
		answers []error
	}{
		"until it succeeds":          {Retry, []error{errBusy, errBusy, nil}},
		"until a lasting failure":    {Retry, []error{errBusy, errMissing}},
		"a conflict is final":        {Retry, []error{conflict}},
		"unless conflicts are asked": {RetryConflicts, []error{conflict, errBusy, nil}},
	} {
		synctest.Test(t, func(t *testing.T) {
			calls := 0
			err := test.retry(t.Context(), func() error {
				calls++
				return test.answers[calls-1]
			})
			if calls != len(test.answers) || !errors.Is(err, test.answers[calls-1]) {
				t.Errorf("%s: %v after %d calls", name, err, calls)
			}
		})
	}
}

func TestRetryEndsWithItsWindowOrItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, busy := time.Now(), func() error { return errBusy }
		if err := Retry(t.Context(), busy); !errors.Is(err, errBusy) || time.Since(began).Truncate(time.Second) != retryWindow {
			t.Errorf("%v after %s", err, time.Since(began))
		}
		ctx, cancel := context.WithTimeoutCause(t.Context(), time.Hour, errCause)
		defer cancel()
		if err := RetryWhile(ctx, 0, Transient, busy); !errors.Is(err, errCause) || !errors.Is(err, errBusy) {
			t.Errorf("%v lacks the cause or the last failure", err)
		}
	})
}

func TestVisitReadsEachPageOnce(t *testing.T) {
	failed := false
	client := serve(t, func(r *http.Request) any {
		list := corev1.PodList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PodList"}}
		switch query := r.URL.Query(); {
		case query.Get("labelSelector") != "app" || query.Get("limit") != "2":
			return apierrors.NewBadRequest(r.URL.RawQuery)
		case query.Get("continue") == "":
			list.Items, list.Continue = []corev1.Pod{pod("a"), pod("b")}, "next"
		case !failed:
			failed = true
			return errBusy
		default:
			list.Items = []corev1.Pod{pod("c")}
		}
		return list
	})
	var names []string
	options := metav1.ListOptions{LabelSelector: "app", Limit: 2}
	err := Visit(t.Context(), client.Dynamic.Resource(pods).List, options, func(object *unstructured.Unstructured) error {
		names = append(names, object.GetName())
		return nil
	})
	if err != nil || !slices.Equal(names, []string{"a", "b", "c"}) {
		t.Errorf("visited %v: %v", names, err)
	}
	list := client.Typed.CoreV1().Pods("").List
	if err := Visit(t.Context(), list, options, func(*corev1.Pod) error { return errMissing }); !errors.Is(err, errMissing) {
		t.Errorf("got %v, want the visitor's error", err)
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	cancel(errCause)
	if err := Visit(ctx, list, options, func(*corev1.Pod) error { return nil }); !errors.Is(err, errCause) {
		t.Errorf("got %v, want the context's cause", err)
	}
}

func TestPatchOnceAppliesAJSONPatchOnce(t *testing.T) {
	for _, appliedBeforeFailing := range []bool{false, true} {
		stored, patches := pod("a"), 0
		stored.ResourceVersion = "1"
		client := serve(t, func(r *http.Request) any {
			if r.Method != http.MethodPatch {
				return stored
			}
			if body, _ := io.ReadAll(r.Body); !strings.Contains(string(body), `resourceVersion","value":"`+stored.ResourceVersion+`"`) {
				return apierrors.NewBadRequest("the patch is not tied to the stored version")
			}
			patches++
			stored.ResourceVersion += "0" // if only for a change of status
			if patches > 1 || appliedBeforeFailing {
				stored.Finalizers = append(stored.Finalizers, "added")
			}
			if patches == 1 {
				return errBusy
			}
			return stored
		})
		patch := []byte(`[{"op":"add","path":"/metadata/finalizers/-","value":"added"}]`)
		after, err := PatchOnce(t.Context(), client.Dynamic.Resource(pods), "a", types.JSONPatchType, patch, metav1.PatchOptions{})
		if err != nil || len(after.GetFinalizers()) != 1 {
			t.Errorf("applied before failing: %t: got %v, %v", appliedBeforeFailing, after, err)
		}
	}
}

func TestDiscovery(t *testing.T) {
	verbs := metav1.Verbs{"list", "delete"}
	group := func(name string) metav1.APIGroup {
		return metav1.APIGroup{Name: name, Versions: []metav1.GroupVersionForDiscovery{{Version: "v1"}}}
	}
	client := serve(t, func(r *http.Request) any {
		switch r.URL.Path {
		case "/apis":
			return metav1.APIGroupList{Groups: []metav1.APIGroup{group("apps"), group("example.com")}}
		case "/api/v1":
			return metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "pods", Kind: "Pod", Verbs: verbs}, {Name: "bindings", Kind: "Binding"}}}
		case "/apis/apps/v1":
			return metav1.APIResourceList{APIResources: []metav1.APIResource{{Name: "deployments", Kind: "Deployment", Verbs: verbs}, {Name: "deployments/scale", Kind: "Scale", Verbs: verbs}}}
		case "/apis/example.com/v1":
			return apierrors.NewBadRequest("broken")
		}
		return errMissing
	})
	kinds, broken, err := client.Kinds(t.Context())
	if err != nil || len(kinds) != 2 || !slices.Equal(broken, []string{"example.com/v1"}) {
		t.Errorf("kinds %v, broken %v: %v", kinds, broken, err)
	}
	kind := schema.GroupVersionKind{Group: "apps", Version: "v1", Kind: "Deployment"}
	if got, err := client.Resource(t.Context(), kind); err != nil || got.Resource != "deployments" || !got.Scalable || got.HasStatus {
		t.Errorf("got %+v, %v", got, err)
	}
	kind.Version = "v1beta1"
	_, err = client.Resource(t.Context(), kind)
	if unserved, ok := errors.AsType[*NotServedError](err); !ok || unserved.Advice != "use apiVersion apps/v1" {
		t.Errorf("got %#v", err)
	}
}

func TestEachKeepsToItsLimitAndStopsAtAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		err := Each(t.Context(), 3, 12, func(ctx context.Context, _ int) error { return Sleep(ctx, time.Second) })
		if err != nil || time.Since(began) != 4*time.Second {
			t.Errorf("%v after %s", err, time.Since(began))
		}
		var calls atomic.Int32
		err = Each(t.Context(), 1, 100, func(context.Context, int) error {
			calls.Add(1)
			return errCause
		})
		if !errors.Is(err, errCause) || calls.Load() > 2 {
			t.Errorf("%v after %d calls", err, calls.Load())
		}
	})
}

type kindName string

func (k kindName) GetKind() string { return string(k) }

func TestInWavesPutsPrerequisitesFirst(t *testing.T) {
	var order []kindName
	err := InWaves(t.Context(), 1, []kindName{"Pod", "RoleBinding", "Role", "Namespace"}, func(_ context.Context, kind kindName) error {
		order = append(order, kind)
		return nil
	})
	if err != nil || !slices.Equal(order, []kindName{"Namespace", "Role", "RoleBinding", "Pod"}) {
		t.Errorf("applied %v: %v", order, err)
	}
}

// expiring has one pod in each of its lists. Its watches have expired, and after its last list it is not found.
type expiring struct {
	names []string
	asked []metav1.ListOptions
}

func (e *expiring) List(_ context.Context, options metav1.ListOptions) (*corev1.PodList, error) {
	e.asked = append(e.asked, options)
	if len(e.asked) > len(e.names) {
		return nil, errMissing
	}
	return &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: fmt.Sprint(len(e.asked))}, Items: []corev1.Pod{pod(e.names[len(e.asked)-1])}}, nil
}

func (*expiring) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return nil, apierrors.NewResourceExpired("too old")
}

func TestFollowListsTheLatestStateAgainUntilItGivesUp(t *testing.T) {
	from, store := &expiring{names: []string{"deleted", "new"}}, cache.NewStore(cache.MetaNamespaceKeyFunc)
	Follow(t.Context(), from, metav1.ListOptions{LabelSelector: "app"}, store, apierrors.IsNotFound)
	if keys := store.ListKeys(); !slices.Equal(keys, []string{"new"}) {
		t.Errorf("the store holds %v", keys)
	}
	for _, options := range from.asked {
		if options.LabelSelector != "app" || options.ResourceVersion != "" {
			t.Errorf("listed with %+v", options)
		}
	}
}
