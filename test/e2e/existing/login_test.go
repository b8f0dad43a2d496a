package existing

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/test/e2e"
)

// withLogin copies a proxy's kubeconfig, with another login in it.
func withLogin(t *testing.T, proxy *testproxy.Proxy, login *clientcmdapi.AuthInfo) string {
	config := e2e.Must(clientcmd.LoadFromFile(proxy.Kubeconfig))(t)
	config.AuthInfos["proxy"] = login
	return e2e.File(t, "kubeconfig", string(e2e.Must(clientcmd.Write(*config))(t)))
}

// shortTokens has ServiceAccounts' tokens renewed every second, and expires
// them when the test says so, however slow the machine is.
type shortTokens struct {
	mu     sync.Mutex
	issued []string
	// The first expired of them are refused, and with lapsed all.
	expired              int
	lapsed, loginExpired bool
}

func (s *shortTokens) with(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *shortTokens) hook(w http.ResponseWriter, r *testproxy.Request, forward func(http.ResponseWriter)) {
	token, refused := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), false
	s.with(func() {
		i := slices.Index(s.issued, token)
		// The proxy has taken its own token, the user's first login, off the request.
		refused = token == "" && s.loginExpired || i >= 0 && (i < s.expired || s.lapsed)
	})
	if refused {
		testproxy.Fail(w, apierrors.NewUnauthorized("expired"))
		return
	}
	if r.Subresource != "token" {
		forward(w)
		return
	}
	r.Header.Set("Accept", "application/json")
	answer := httptest.NewRecorder()
	forward(answer)
	body := answer.Body.Bytes()
	var granted authenticationv1.TokenRequest
	if answer.Code == http.StatusCreated && json.Unmarshal(body, &granted) == nil {
		s.with(func() { s.issued = append(s.issued, granted.Status.Token) })
		granted.Spec.ExpirationSeconds = new(int64(2))
		body, _ = json.Marshal(granted) // It has just been decoded.
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(answer.Code)
	_, _ = w.Write(body) // The client may have gone.
}

// rotatingIssuer is an OIDC issuer whose refresh tokens work once.
type rotatingIssuer struct {
	*httptest.Server
	mu     sync.Mutex
	serial int
}

func idToken(expiry time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp": %d}`, expiry.Unix())) + ".e30"
}

func (i *rotatingIssuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.Method == http.MethodGet:
		fmt.Fprintf(w, `{"token_endpoint": %q}`, i.URL+"/token")
	case r.FormValue("refresh_token") != fmt.Sprint("refresh-", i.serial):
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
	default:
		i.serial++
		fmt.Fprintf(w, `{"access_token": "a", "id_token": %q, "refresh_token": "refresh-%d"}`, idToken(time.Now().Add(time.Hour)), i.serial)
	}
}

func TestLogins(t *testing.T) {
	t.Parallel()
	run := onOneCluster(t)
	run("a local controller outlives the login that started it", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		tokens := &shortTokens{}
		proxy := testproxy.New(t, c.Config, tokens.hook)
		user.Run(t, 0, "up", "--kubeconfig", proxy.Kubeconfig, "--nodes", "1", "--pods", "0")
		node, controller, pods := e2e.Nodes(t, c.Client)[0].Name, user.Processes()["kwok"].PID, 0
		startPod := func() {
			pods++
			e2e.Apply(t, c.Client, fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p%d, namespace: default}, spec: {nodeName: %s, %s}}", pods, node, e2e.Container))
			e2e.Eventually(t, func() error {
				if len(e2e.ReadyPods(t, c.Client, "default")) < pods {
					return errors.New("the controller does not start a pod")
				}
				return nil
			})
		}

		var fromLogin int
		tokens.with(func() { tokens.loginExpired, fromLogin = true, len(tokens.issued) })
		e2e.Eventually(t, func() (err error) {
			startPod() // A token is renewed when it is next used.
			tokens.with(func() {
				// The first of two renewals has certainly arrived, as it asked for the second.
				if len(tokens.issued) < fromLogin+2 {
					err = errors.New("the controller does not renew its token")
				}
			})
			return err
		})
		tokens.with(func() { tokens.expired = fromLogin })
		startPod()

		// Its own token runs out too, as when the machine has slept.
		tokens.with(func() { tokens.lapsed = true })
		fresh := withLogin(t, proxy, &clientcmdapi.AuthInfo{Token: c.Config.BearerToken})
		status := func(wantHealthy bool) (last *e2e.Command) {
			e2e.Eventually(t, func() error {
				last = user.Start(t, "", "status", "--kubeconfig", fresh)
				if healthy := last.Wait() == nil; healthy != wantHealthy {
					return errors.New(last.Text())
				}
				return nil
			})
			return last
		}
		e2e.Must(c.Client.Typed.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(t.Context(), node, types.MergePatchType,
			[]byte(`{"spec": {"leaseDurationSeconds": 1}}`), metav1.PatchOptions{}))(t)
		status(false).Says("not renewing the leases of 1 node (" + node + ")")
		tokens.with(func() { tokens.lapsed, tokens.expired = false, len(tokens.issued) })
		user.Run(t, 0, "up", "--kubeconfig", fresh)
		status(true)
		startPod()
		e2e.Equal(t, "the controller's process", user.Processes()["kwok"].PID, controller)
		user.Run(t, 0, "down", "--kubeconfig", fresh)
	})
	run("a rotating refresh token stays in the user's kubeconfig", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		issuer := &rotatingIssuer{}
		issuer.Server = httptest.NewServer(issuer)
		defer issuer.Close()
		proxy := testproxy.New(t, c.Config, testproxy.Observe(func(r *testproxy.Request) {
			if strings.HasPrefix(r.Header.Get("Authorization"), "Bearer e30.") {
				r.Header.Set("Authorization", "Bearer "+c.Config.BearerToken)
			}
		}))
		own := withLogin(t, proxy, &clientcmdapi.AuthInfo{AuthProvider: &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
			"idp-issuer-url": issuer.URL, "client-id": "test", "refresh-token": "refresh-0", "id-token": idToken(time.Unix(1, 0)),
		}}})
		holds := func(refreshToken string) {
			t.Helper()
			config := e2e.Must(clientcmd.LoadFromFile(own))(t)
			login := config.AuthInfos["proxy"].AuthProvider.Config
			e2e.Equal(t, "the user's refresh token", login["refresh-token"], refreshToken)
			login["id-token"] = idToken(time.Unix(1, 0)) // so that the next user of it has to refresh
			if err := clientcmd.WriteToFile(*config, own); err != nil {
				t.Fatal(err)
			}
		}
		user.Run(t, 0, "install", "--kubeconfig", own)
		holds("refresh-1")

		copied := strings.TrimSpace(user.Run(t, 0, "kubeconfig", "--kubeconfig", own).Out.String())
		e2e.Equal(t, "scalesim's copy holds a refresh token", strings.Contains(string(e2e.Must(os.ReadFile(copied))(t)), "refresh-"), false)
		e2e.Nodes(t, e2e.Must(kube.New(e2e.Must(controlplane.LoadKubeconfig(copied))(t)))(t))
		holds("refresh-2")

		user.Run(t, 0, "down", "--kubeconfig", own)
		holds("refresh-3")
	})
}
