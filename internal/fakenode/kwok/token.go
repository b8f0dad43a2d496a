package kwok

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/kwok/pkg/log"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	tokenLifetime = time.Hour
	// tokenRetry is the pause after a renewal has failed.
	tokenRetry = 2 * time.Second
)

// tokenSource keeps a ServiceAccount's token fresh. Each token asks for the
// next, so the user's login is needed only for the first, and after a lapse.
type tokenSource struct {
	namespace, name string
	// login is the user's. If kubeconfig is set, it is read from there each time.
	login      *rest.Config
	kubeconfig string

	mu    sync.Mutex
	token string
	// A renewal is due from the time due, and is not tried before the time retry.
	due, retry time.Time
}

func newTokenSource(login *rest.Config, c Config) (*tokenSource, error) {
	namespace, name, _ := strings.Cut(c.ServiceAccount, "/")
	if namespace == "" || name == "" {
		return nil, fmt.Errorf("service account %q: want namespace/name", c.ServiceAccount)
	}
	return &tokenSource{namespace: namespace, name: name, login: login, kubeconfig: c.Kubeconfig}, nil
}

// get waits for the first token. After that it never fails: a token that could
// not be renewed may still be good.
func (s *tokenSource) get(ctx context.Context) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == "" {
		err := await(ctx, "a token of service account "+s.namespace+"/"+s.name, func() error { return s.mintAsUser(ctx) })
		return s.token, err
	}
	if now := time.Now(); now.Before(s.due) || now.Before(s.retry) {
		return s.token, nil
	}
	if err := s.renew(ctx); err != nil && ctx.Err() == nil {
		s.retry = time.Now().Add(tokenRetry)
		log.FromContext(ctx).Error("Cannot renew the controller's token; log in and repeat scalesim up", "err", err)
	}
	return s.token, nil
}

func (s *tokenSource) renew(ctx context.Context) error {
	own := rest.AnonymousClientConfig(s.login)
	own.BearerToken = s.token
	ownErr := s.mint(ctx, own)
	if ownErr == nil {
		return nil
	}
	if err := s.mintAsUser(ctx); err != nil {
		return errors.Join(fmt.Errorf("with the user's login: %w", err), fmt.Errorf("with its last token: %w", ownErr))
	}
	return nil
}

func (s *tokenSource) mintAsUser(ctx context.Context) error {
	login, err := currentLogin(s.login, s.kubeconfig)
	if err != nil {
		return err
	}
	return s.mint(ctx, login)
}

// currentLogin reads the user's login from kubeconfig, or returns the first one if there is no such file to read.
func currentLogin(first *rest.Config, kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		return first, nil
	}
	stored, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, err
	}
	return clientcmd.NewNonInteractiveClientConfig(*stored, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

func (s *tokenSource) mint(ctx context.Context, as *rest.Config) error {
	client, err := kube.New(as)
	if err != nil {
		return err
	}
	granted, err := client.Typed.CoreV1().ServiceAccounts(s.namespace).CreateToken(ctx, s.name, &authenticationv1.TokenRequest{
		Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(tokenLifetime / time.Second))},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	// The server may shorten the lifetime. Round drops the monotonic clock,
	// which stands still while a laptop sleeps.
	lifetime := time.Duration(ptr.Deref(granted.Spec.ExpirationSeconds, int64(tokenLifetime/time.Second))) * time.Second
	s.token, s.due = granted.Status.Token, time.Now().Round(0).Add(lifetime/2)
	return nil
}

// reject makes a renewal due for a token that the server refused, as it does
// once the token has expired or the account has been made anew.
func (s *tokenSource) reject(token string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token == token {
		s.due = time.Time{}
	}
}
