package kwok

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	userAgent = "kwok"
	// retryWindow bounds how long one request occupies a worker.
	retryWindow   = 5 * time.Second
	tokenLifetime = time.Hour
)

func newClient(config *rest.Config, serviceAccount string) (*kube.Client, error) {
	var tokens *tokenSource
	if serviceAccount == "" {
		config = rest.CopyConfig(config)
	} else {
		namespace, name, _ := strings.Cut(serviceAccount, "/")
		if namespace == "" || name == "" {
			return nil, fmt.Errorf("service account %q: want namespace/name", serviceAccount)
		}
		minter, err := kube.New(config)
		if err != nil {
			return nil, err
		}
		tokens = &tokenSource{client: minter.Typed, namespace: namespace, name: name}
		config = rest.AnonymousClientConfig(config)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &transport{next, tokens} })
	return kube.New(config)
}

// tokenSource mints a ServiceAccount's tokens.
type tokenSource struct {
	client          kubernetes.Interface
	namespace, name string

	mu      sync.Mutex
	token   string
	refresh time.Time
}

func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token != "" && time.Now().Before(s.refresh) {
		return s.token, nil
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(tokenLifetime / time.Second)),
	}}
	err := await(ctx, "a token of service account "+s.namespace+"/"+s.name, func() error {
		granted, err := s.client.CoreV1().ServiceAccounts(s.namespace).CreateToken(ctx, s.name, request, metav1.CreateOptions{})
		if err == nil {
			s.token, s.refresh = granted.Status.Token, time.Now().Add(time.Until(granted.Status.ExpirationTimestamp.Time)/2)
		}
		return err
	})
	return s.token, err
}

// reject forgets a token that the server refused, as it does once the account is made anew.
func (s *tokenSource) reject(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == token {
		s.token = ""
	}
}

// transport authenticates requests and repeats those that fail for a passing
// reason. Upstream gives up on a 500 or a dropped connection, and client-go
// sleeps a whole second on the 429 of a kind that has just been defined.
type transport struct {
	next   http.RoundTripper
	tokens *tokenSource
}

func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx, begin := request.Context(), time.Now()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 500*time.Millisecond) {
		response, err := t.send(request)
		passing := err != nil || response.StatusCode >= 500 ||
			response.StatusCode == http.StatusTooManyRequests || response.StatusCode == http.StatusUnauthorized
		repeatable := request.Body == nil || request.GetBody != nil
		if !passing || !repeatable || time.Since(begin) > retryWindow {
			if request.Method != http.MethodGet && (passing || response.StatusCode == http.StatusForbidden) {
				reportLostWrite(ctx)
			}
			return response, err
		}
		if err == nil {
			_ = response.Body.Close() // The answer is discarded.
		}
		if err := kube.Sleep(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (t *transport) send(original *http.Request) (*http.Response, error) {
	request := original.Clone(original.Context())
	request.Header.Set("User-Agent", userAgent)
	var err error
	if request.GetBody != nil {
		if request.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	if t.tokens == nil {
		return t.next.RoundTrip(request)
	}
	token, err := t.tokens.get(request.Context())
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := t.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusUnauthorized {
		t.tokens.reject(token)
	}
	return response, err
}

// impersonator serves stages whose steps name a user to act as.
type impersonator struct {
	config  *rest.Config
	clients sync.Map
}

func (i *impersonator) as(user rest.ImpersonationConfig) (*kube.Client, error) {
	if client, ok := i.clients.Load(user.UserName); ok {
		return client.(*kube.Client), nil
	}
	config := rest.CopyConfig(i.config)
	config.Impersonate = user
	client, err := kube.New(config)
	if err != nil {
		return nil, err
	}
	i.clients.Store(user.UserName, client)
	return client, nil
}

func (i *impersonator) ImpersonateTyped(user rest.ImpersonationConfig) (kubernetes.Interface, error) {
	client, err := i.as(user)
	if err != nil {
		return nil, err
	}
	return client.Typed, nil
}

func (i *impersonator) ImpersonateDynamic(user rest.ImpersonationConfig) (dynamic.Interface, error) {
	client, err := i.as(user)
	if err != nil {
		return nil, err
	}
	return client.Dynamic, nil
}

// errObsolete ends a stage whose object has changed, gone or lost its lease.
// That is routine: the event that says so decides what happens next.
var errObsolete = errors.New("the stage is obsolete")

// final keeps upstream from retrying a write. Its retry would displace the
// stage of a newer version of the object; the feed's resync does not.
func final(err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsConflict(err), apierrors.IsNotFound(err), errors.Is(err, context.Canceled):
		return errObsolete
	}
	return errors.New(err.Error())
}
