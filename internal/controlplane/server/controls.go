package server

import (
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/controlplane/server/inject"
	"github.com/scalesim/scalesim/internal/run/observe/apicost"
)

// installControls adds degradeAPI, the routes for pods, the metrics reader's token and a host's endpoint to
// the handler chain of the outermost server, which every request passes.
func installControls(config *server.Config, counter *requestCounter, pods *podRoutes, h *host) {
	injector := &inject.Injector{Refused: counter.countInjected}
	endpoints := map[string]http.Handler{degrade.Path: injector, apicost.ReaderPath: http.HandlerFunc(serveReaderToken)}
	if h != nil {
		endpoints[controlplane.HostPath] = h
	}
	buildChain, isLongRunning := config.BuildHandlerChainFunc, config.LongRunningFunc
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return r.URL.Path == degrade.Path || isLongRunning(r, info)
	}
	config.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		degraded := injector.Filter(pods.before(api))
		return markScrapes(buildChain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch endpoint := endpoints[r.URL.Path]; {
			case endpoint == nil && r.UserAgent() == scrapeAgent:
				api.ServeHTTP(w, r)
			case endpoint == nil:
				degraded.ServeHTTP(w, r)
			case isAdministrator(r):
				endpoint.ServeHTTP(w, r)
			default:
				http.Error(w, "only the cluster's administrator may use "+r.URL.Path, http.StatusForbidden)
			}
		}), c))
	}
}

// isAdministrator does not go by RBAC, because operators are often granted every path.
func isAdministrator(r *http.Request) bool {
	caller, known := request.UserFrom(r.Context())
	return known && slices.Contains(caller.GetGroups(), user.SystemPrivilegedGroup)
}
