package controlplane

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauthv1 "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // the one auth provider that kubectl still has
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/kube"
)

// Existing is a cluster that the user named.
type Existing struct {
	Server string
	config *clientcmdapi.Config
	rest   *rest.Config
}

// LoadExisting finds a context by kubectl's loading rules, without kubectl's
// fallbacks to localhost:8080 and to the surrounding pod's cluster.
func LoadExisting(kubeconfig, context string) (*Existing, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	rules.MigrationRules = nil // migrating would write to the user's files
	config, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read kubeconfig: %w", err)
	}
	if context != "" {
		config.CurrentContext = context
	}
	if config.CurrentContext == "" {
		return nil, errors.New("the kubeconfig has no current context: name one with --context")
	}
	if err := clientcmdapi.MinifyConfig(config); err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	if err := shareLogin(config); err != nil {
		return nil, fmt.Errorf("kubeconfig context %q: %w", config.CurrentContext, err)
	}
	connection, err := clientcmd.NewNonInteractiveClientConfig(*config, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig context %q: %w", config.CurrentContext, err)
	}
	return &Existing{Server: connection.Host, config: config, rest: connection}, nil
}

// Client builds clients without contacting the cluster.
func (e *Existing) Client() (*kube.Client, error) { return kube.New(e.rest) }

// Connect stores the user's context, alone, as the cluster's kubeconfig. Child
// processes read that copy, so a later `kubectl config use-context` cannot
// turn them on another cluster.
func (c *Cluster) Connect(existing *Existing) error {
	if err := c.Save(); err != nil {
		return err
	}
	return clientcmd.WriteToFile(*existing.config, c.Kubeconfig())
}

// LoginCommand is the subcommand that prints what Login returns. It takes Login's arguments.
const LoginCommand = "oidc-login"

// Keys of the OIDC auth provider's configuration.
const (
	issuerKey       = "idp-issuer-url"
	refreshTokenKey = "refresh-token"
)

// shareLogin replaces an OIDC login with a credential plugin that reads it from
// the user's own file. A refresh token may work only once, so a process that
// spent a copy of it would log the user out.
func shareLogin(config *clientcmdapi.Config) error {
	for name, user := range config.AuthInfos {
		if user.AuthProvider == nil || user.AuthProvider.Config[refreshTokenKey] == "" {
			continue
		}
		// A pipe cannot keep the token's successor.
		if info, err := os.Stat(user.LocationOfOrigin); err != nil || !info.Mode().IsRegular() {
			delete(user.AuthProvider.Config, refreshTokenKey)
			continue
		}
		binary, binaryErr := os.Executable()
		file, fileErr := filepath.Abs(user.LocationOfOrigin)
		if err := errors.Join(binaryErr, fileErr); err != nil {
			return err
		}
		user.Exec = &clientcmdapi.ExecConfig{
			APIVersion: clientauthv1.SchemeGroupVersion.String(), InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
			Command: binary, Args: []string{LoginCommand, "--", file, name, user.AuthProvider.Config[issuerKey]},
		}
		user.AuthProvider = nil
	}
	return nil
}

// Login returns the ID token of a kubeconfig's user. If that has expired,
// client-go refreshes it and stores the new tokens in the file, as kubectl does.
// client-go remembers a login, so a process calls this only once.
func Login(ctx context.Context, kubeconfig, user, issuer string) (*clientauthv1.ExecCredential, error) {
	// Two of scalesim's processes must not spend the same refresh token.
	lock := flock.New(kubeconfig, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return nil, fmt.Errorf("read the login of %q: %w", user, err)
	}
	defer lock.Close()
	rules := &clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}
	config, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the login of %q: %w", user, err)
	}
	// The name may have been given to another cluster's login since.
	login := config.AuthInfos[user]
	if login == nil || login.AuthProvider == nil || login.AuthProvider.Config[issuerKey] != issuer {
		return nil, fmt.Errorf("%s no longer has a user %q who logs in at %s", kubeconfig, user, issuer)
	}
	provider, err := rest.GetAuthProvider("", login.AuthProvider, clientcmd.PersisterForUser(rules, user))
	var token bearerToken
	if err == nil {
		_, err = provider.WrapTransport(&token).RoundTrip(&http.Request{})
	}
	if err != nil {
		return nil, fmt.Errorf("log in as %q of %s: %w", user, kubeconfig, err)
	}
	return &clientauthv1.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: clientauthv1.SchemeGroupVersion.String(), Kind: "ExecCredential"},
		Status:   &clientauthv1.ExecCredentialStatus{Token: string(token), ExpirationTimestamp: token.refreshTime()},
	}, nil
}

// bearerToken is a transport that keeps a request's token and sends nothing.
// An auth provider has no other way to hand its token over.
type bearerToken string

func (t *bearerToken) RoundTrip(request *http.Request) (*http.Response, error) {
	*t = bearerToken(strings.TrimPrefix(request.Header.Get("Authorization"), "Bearer "))
	return &http.Response{}, nil
}

// refreshTime is when the auth provider will replace the token: ten seconds
// before it expires. With nil, a client asks again when the token is refused.
func (t bearerToken) refreshTime() *metav1.Time {
	_, signed, _ := strings.Cut(string(t), ".")
	payload, _, _ := strings.Cut(signed, ".")
	var claims struct {
		Expiry float64 `json:"exp"`
	}
	if data, err := base64.RawURLEncoding.DecodeString(payload); err != nil || json.Unmarshal(data, &claims) != nil {
		return nil
	}
	return new(metav1.Unix(int64(claims.Expiry)-10, 0))
}
