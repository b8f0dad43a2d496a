package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"

	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// offerMetrics serves this process's metrics on a socket in the state directory, for as long as it lives.
// So the cluster has one port, and the API server's authentication and authorization guard them all.
func offerMetrics(component string) error {
	socket := controlplane.MetricsSocket(component)
	_ = os.Remove(socket) // left by the last start, if there was one
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return fmt.Errorf("serve metrics: %w", err)
	}
	go http.Serve(listener, legacyregistry.Handler()) //nolint:errcheck // nothing closes the listener
	return nil
}

// withComponentMetrics passes a request for another process's metrics on to it.
func withComponentMetrics(api http.Handler, hosted bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/metrics" || r.Method != http.MethodGet {
			api.ServeHTTP(w, r)
			return
		}
		name := r.URL.Query().Get(controlplane.ScrapeParam)
		known := slices.Contains(controlplane.ControlPlane, name) || controlplane.IsKWOK(name) || hosted && name == controlplane.Host
		switch {
		case name == "", name == controlplane.APIServer, known && hosted && name != controlplane.Etcd:
			api.ServeHTTP(w, r)
		case known:
			metricsProxy(name).ServeHTTP(w, r)
		default:
			http.Error(w, fmt.Sprintf("the cluster has no component %.60q", name), http.StatusNotFound)
		}
	})
}

func metricsProxy(component string) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL = &url.URL{Scheme: "http", Host: component, Path: "/metrics"}
		},
		Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", controlplane.MetricsSocket(component))
		}},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, fmt.Sprintf("%s does not answer: %v", component, err), http.StatusBadGateway)
		},
	}
}
