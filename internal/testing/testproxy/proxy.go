// Package testproxy puts a loopback reverse proxy in front of an API server, so
// that a test can watch requests and make the server seem to misbehave.
package testproxy

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"path/filepath"
	"slices"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/scalesim/scalesim/internal/kube"
)

// Request is an HTTP request and what it means to the API server.
type Request struct {
	*http.Request
	// Verb is "get", "list", "watch", "create", "update", "patch", "delete" or "deletecollection".
	Verb string
	// Resource is empty for discovery and other requests that name none.
	Group, Resource, Subresource, Namespace, Name string
}

// Writes reports whether the request changes an object.
func (r *Request) Writes() bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

// Hook handles a request, and calls forward to pass it on to the next hook or
// the server. It is called from many goroutines.
type Hook func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter))

// Proxy is a running proxy.
type Proxy struct {
	// Config, Client and the file Kubeconfig reach the server through the proxy,
	// with the rights of the configuration that New was given.
	Config     *rest.Config
	Client     *kube.Client
	Kubeconfig string
}

// New starts a proxy that lasts as long as the test. The first hook sees a
// request first. Other bearer tokens than the proxy's own, such as a
// ServiceAccount's, go to the server as they are.
func New(t testing.TB, upstream *rest.Config, hooks ...Hook) *Proxy {
	t.Helper()
	token := rand.Text()
	privileged, passThrough := reverseProxy(t, upstream), reverseProxy(t, rest.AnonymousClientConfig(upstream))
	resolver := request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, raw *http.Request) {
		target := passThrough
		if raw.Header.Get("Authorization") == "Bearer "+token {
			raw.Header.Del("Authorization")
			target = privileged
		}
		// A request that cannot be parsed is the server's to refuse.
		info, _ := resolver.NewRequestInfo(raw)
		r := &Request{raw, info.Verb, info.APIGroup, info.Resource, info.Subresource, info.Namespace, info.Name}
		forward := func(w http.ResponseWriter) { target.ServeHTTP(w, r.Request) }
		for _, hook := range slices.Backward(hooks) {
			next := forward
			forward = func(w http.ResponseWriter) { hook(w, r, next) }
		}
		forward(w)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	serving, stop := context.WithCancel(context.Background())
	server.Config.BaseContext = func(net.Listener) context.Context { return serving }
	server.StartTLS()
	t.Cleanup(func() {
		stop() // Close waits for requests, and a watch or a blocking hook would never end.
		server.CloseClientConnections()
		server.Close()
	})

	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	p := &Proxy{
		Config:     &rest.Config{Host: server.URL, BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: ca}},
		Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"),
	}
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"proxy": {Server: server.URL, CertificateAuthorityData: ca}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"proxy": {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy", AuthInfo: "proxy"}},
		CurrentContext: "proxy",
	}, p.Kubeconfig)
	if err == nil {
		p.Client, err = kube.New(p.Config)
	}
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func reverseProxy(t testing.TB, upstream *rest.Config) http.Handler {
	t.Helper()
	target, _, err := rest.DefaultServerUrlFor(upstream)
	if err != nil {
		t.Fatal(err)
	}
	transport, err := rest.TransportFor(upstream)
	if err != nil {
		t.Fatal(err)
	}
	return &httputil.ReverseProxy{
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			// Hooks then see, and can add to, plain bodies.
			r.Out.Header.Del("Accept-Encoding")
		},
	}
}

// Fail answers as the API server does when it refuses a request.
func Fail(w http.ResponseWriter, err *apierrors.StatusError) {
	status := err.Status()
	status.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status) // The client may have gone.
}

// Drop closes the connection without an answer. It does not return.
func Drop() { panic(http.ErrAbortHandler) }

// Observe shows every request to see, and forwards it.
func Observe(see func(*Request)) Hook {
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		see(r)
		forward(w)
	}
}

// Only applies a hook to the requests that match.
func Only(match func(*Request) bool, hook Hook) Hook {
	return func(w http.ResponseWriter, r *Request, forward func(http.ResponseWriter)) {
		if match(r) {
			hook(w, r, forward)
		} else {
			forward(w)
		}
	}
}
