package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/endpoints/metrics"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/scalesim/scalesim/internal/controlplane/latency"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
)

const (
	// attemptsSocket is where the scheduler, which has no port, hands its histogram to the API server.
	attemptsSocket = "run/kube-scheduler.latency"
	// attemptsPatience bounds what a frozen scheduler adds to each reading.
	attemptsPatience = 3 * time.Second
)

// latencies serves latency.Path.
type latencies struct {
	requests latency.Recorder
	webhooks func() []latency.Series
}

func newLatencies() *latencies {
	return &latencies{webhooks: upstreamHistogram(latency.Webhook, "apiserver_admission_webhook_admission_duration_seconds",
		"Admission webhook latency histogram in seconds, identified by name and broken out for each operation and API resource and type (validate or admit).",
		"name", "type", "operation", "rejected")}
}

// timing measures what upstream's apiserver_request_sli_duration_seconds does: a request's time without
// that of webhooks and of queueing. That histogram begins at 50 ms, above nearly all that a local server does.
func (l *latencies) timing(api http.Handler, isLongRunning request.LongRunningRequestCheck) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := r.Context()
		info, _ := request.RequestInfoFrom(ctx)
		received, _ := request.ReceivedTimestampFrom(ctx)
		others, tracked := request.LatencyTrackersFrom(ctx)
		// A request that times out ends in a panic.
		if tracked && info.IsResourceRequest && !isLongRunning(r, info) && !strings.Contains(r.URL.RawQuery, "dryRun=") {
			defer func() {
				excused := others.MutatingWebhookTracker.GetLatency() + others.ValidatingWebhookTracker.GetLatency() + others.APFQueueWaitTracker.GetLatency()
				l.requests.Observe(requestKey(info), time.Since(received)-excused)
			}()
		}
		api.ServeHTTP(w, r)
	})
}

func requestKey(info *request.RequestInfo) latency.Key {
	key := latency.Key{Source: latency.Request, Name: info.Resource, Verb: info.Verb, Scope: metrics.CleanScope(info)}
	if info.APIGroup != "" {
		key.Name += "." + info.APIGroup
	}
	if info.Subresource != "" {
		key.Name += "/" + info.Subresource
	}
	return key
}

func (l *latencies) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	attempts, err := readAttempts(r.Context())
	answer := latency.Answer{Series: append(append(attempts, l.requests.Series()...), l.webhooks()...)}
	if err != nil {
		answer.Missing = fmt.Sprintf("the scheduler does not answer: %v", err)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(answer) // fails only if the client has gone
}

func readAttempts(ctx context.Context) (attempts []latency.Series, err error) {
	deadline := time.Now().Add(attemptsPatience)
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "unix", attemptsSocket)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	err = json.NewDecoder(conn).Decode(&attempts)
	return attempts, err
}

// offerAttempts answers each connection with the scheduler's histogram, for as long as the process lives.
func offerAttempts() error {
	attempts := upstreamHistogram(latency.Attempt, "scheduler_scheduling_attempt_duration_seconds",
		"Scheduling attempt latency in seconds (scheduling algorithm + binding)", "result", "profile")
	return proc.Serve(attemptsSocket, func(conn net.Conn) { _ = json.NewEncoder(conn).Encode(attempts()) })
}

// upstreamHistogram returns what reads one of Kubernetes' stable metrics, without the cost of gathering them all.
// A registry hands out a collector only to somebody who registers one with the same name, help and labels.
func upstreamHistogram(source latency.Source, name, help string, labels ...string) func() []latency.Series {
	twin, alone := prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: "[STABLE] " + help}, labels), prometheus.NewRegistry()
	if registered, found := errors.AsType[prometheus.AlreadyRegisteredError](legacyregistry.Registerer().Register(twin)); found {
		alone.MustRegister(registered.ExistingCollector)
	}
	return func() (all []latency.Series) {
		families, _ := alone.Gather() // one collector cannot disagree with itself
		for _, family := range families {
			for _, metric := range family.GetMetric() {
				series, above, counted := latency.Series{Key: latency.Key{Source: source}}, 0.0, uint64(0)
				for _, label := range metric.GetLabel() {
					if label.GetName() == "name" {
						series.Name = label.GetValue()
					}
				}
				add := func(atMost float64, cumulative uint64) {
					if cumulative > counted {
						series.Buckets = append(series.Buckets, latency.Bucket{Range: latency.Range{Above: above, AtMost: atMost}, Count: int(cumulative - counted)})
					}
					above, counted = atMost, cumulative
				}
				for _, bucket := range metric.GetHistogram().GetBucket() {
					add(bucket.GetUpperBound(), bucket.GetCumulativeCount())
				}
				add(0, metric.GetHistogram().GetSampleCount())
				all = append(all, series)
			}
		}
		return all
	}
}
