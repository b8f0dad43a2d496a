package server

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/server"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/controlplane/latency"
	"github.com/scalesim/scalesim/internal/controlplane/server/inject"
)

// installControls adds degradeAPI, the routes for pods, the metrics reader's token and a host's endpoint to
// the handler chain of the outermost server, which every request passes.
func installControls(config *server.Config, counter *requestCounter, pods *podRoutes, h *host) {
	injector := &inject.Injector{Refused: counter.countInjected}
	endpoints := map[string]http.Handler{degrade.Path: injector, apicost.ReaderPath: http.HandlerFunc(serveReaderToken)}
	if h != nil {
		endpoints[controlplane.HostPath] = h
	}
	latencies := newLatencies()
	endpoints[latency.Path] = latencies
	buildChain, isLongRunning := config.BuildHandlerChainFunc, config.LongRunningFunc
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return r.URL.Path == degrade.Path || isLongRunning(r, info)
	}
	config.BuildHandlerChainFunc = func(api http.Handler, c *server.Config) http.Handler {
		degraded := injector.Filter(counter.measureAnswers(pods.before(withComponentMetrics(api, h != nil))))
		degraded = noticeOnlookers(latencies.timing(degraded, isLongRunning))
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

const (
	// metricsReader may get /metrics and nothing else. scalesim scrapes as this user,
	// and an operator that protects its metrics asks the API server about it.
	metricsReader = "scalesim:metrics-reader"
	// scrapeAgent replaces the user agent of those reviews, which are neither counted nor degraded.
	scrapeAgent = "scalesim-scrape"
	// maxReviewBytes is far above the size of such a review.
	maxReviewBytes = 4 << 10
)

// readerToken starts with the user's name, so that both kinds of review contain that.
var readerToken = sync.OnceValue(func() string { return metricsReader + ":" + rand.Text() })

func serveReaderToken(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, readerToken()) // fails only if the client has gone
}

// installReader needs no object in the cluster, where one would count as a leak or outlast a killed run.
func installReader(config *server.Config) {
	authenticate, authorize := config.Authentication.Authenticator, config.Authorization.Authorizer
	credentials := []byte("Bearer " + readerToken())
	config.Authentication.Authenticator = authenticator.RequestFunc(func(r *http.Request) (*authenticator.Response, bool, error) {
		header := r.Header.Get("Authorization")
		if len(header) != len(credentials) || subtle.ConstantTimeCompare([]byte(header), credentials) != 1 {
			return authenticate.AuthenticateRequest(r)
		}
		audiences, _ := authenticator.AudiencesFrom(r.Context())
		return &authenticator.Response{User: &user.DefaultInfo{Name: metricsReader}, Audiences: audiences}, true, nil
	})
	config.Authorization.Authorizer = authorizer.AuthorizerFunc(func(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
		if a.GetPath() == "/metrics" && a.GetVerb() == "get" && a.GetUser() != nil && a.GetUser().GetName() == metricsReader {
			return authorizer.DecisionAllow, "", nil
		}
		return authorize.Authorize(ctx, a)
	})
}

// markScrapes comes before authorization: an operator that may not make reviews
// must not be blamed for lacking a permission that only scalesim's scrape needed.
func markScrapes(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isReview := r.Method == http.MethodPost && (strings.HasSuffix(r.URL.Path, "/tokenreviews") || strings.HasSuffix(r.URL.Path, "/subjectaccessreviews"))
		if isReview && bytes.Contains(inject.Peek(r, maxReviewBytes), []byte(metricsReader)) {
			r.Header.Set("User-Agent", scrapeAgent)
		}
		next.ServeHTTP(w, r)
	})
}
