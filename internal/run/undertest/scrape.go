package undertest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/scalesim/scalesim/internal/controlplane/apicost"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

const (
	scrapeTimeout = time.Minute
	// A port is asked for /metrics up to maxProbes times, unless its answer is a clear no.
	maxProbes    = 3
	probeTimeout = 5 * time.Second
	// lateListener is how long after it is ready a process may still open its metrics port.
	lateListener = 15 * time.Second
)

// Scraper reads a process's Prometheus metrics, from the scenario's URL or else
// from whichever of the process's ports has them. Calls must not overlap.
type Scraper struct {
	process *Process
	// found is the address that probing came upon, and probes counts the failures at each port.
	found  string
	probes map[int]int
	// token is the metrics reader's, if the cluster has one.
	token string
	// refusal is the answer of a port that may have had the metrics.
	refusal error
	// settled says that a page has been read, and hasQueues that it was controller-runtime's.
	settled, hasQueues bool
	began              time.Time
}

// Scraper returns a scraper for the process as it runs now. After a restart its ports may be others.
func (p *Process) Scraper() *Scraper {
	return &Scraper{process: p, probes: map[int]int{}, began: time.Now()}
}

// MayHaveQueues reports whether the process is a controller-runtime operator, or may yet turn out to be.
func (s *Scraper) MayHaveQueues() bool {
	return s.hasQueues || !s.settled && time.Since(s.began) < lateListener
}

// Metrics lists the selectors that the scenario asks for.
func (p *Process) Metrics() []string { return p.spec.Metrics }

// Scrape returns the series of the metrics that the scenario names, and those of
// controller-runtime. Histograms and summaries go by their _bucket, _count and _sum names.
// If read is false with no error, the process is down or has no metrics.
func (s *Scraper) Scrape(ctx context.Context) (samples []metric.Sample, read bool, err error) {
	p := s.process
	if p.exited() {
		s.began = time.Now()
		return nil, false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	var page []byte
	switch {
	case p.launch.MetricsURL != "":
		page, err = s.readGiven(ctx, p.launch.MetricsURL)
	case s.found != "":
		page, err = s.read(ctx, s.found)
	default:
		page, err = s.find(ctx, p.Listening())
	}
	if page != nil {
		s.settled, s.hasQueues = true, ofControllerRuntime.Match(page)
		samples, err = parseSamples(page, s.wants)
	}
	if err != nil {
		return nil, false, p.wrap(fmt.Errorf("scrape metrics: %w", err))
	}
	return samples, page != nil, nil
}

func (s *Scraper) wants(name string) bool {
	return metric.DescribesControllers(name) || s.isNamed(name)
}

func (s *Scraper) isNamed(name string) bool {
	return slices.ContainsFunc(s.process.spec.Metrics, func(selector string) bool {
		base := metric.BaseName(selector)
		return name == base || name == base+metric.BucketSuffix
	})
}

// readGiven falls back on the process's own token, which is all there is on a user's cluster.
func (s *Scraper) readGiven(ctx context.Context, address string) ([]byte, error) {
	if strings.HasPrefix(address, "https:") && s.readerToken(ctx) != "" {
		if page, err := s.read(ctx, address); err == nil {
			return page, nil
		}
	}
	return s.process.get(ctx, address)
}

// ofControllerRuntime matches metrics that such an operator shows even before it leads.
var ofControllerRuntime = regexp.MustCompile(`(?m)^(controller_runtime|certwatcher)_`)

// find prefers controller-runtime's page to one that only has a metric of the scenario's:
// an API server inside the operator shows some of the same. It returns none if no port has either.
func (s *Scraper) find(ctx context.Context, ports []int) (fallback []byte, _ error) {
	for _, port := range ports {
		if s.probes[port] >= maxProbes {
			continue
		}
		address, page, err := s.probe(ctx, port)
		if ofControllerRuntime.Match(page) {
			s.found = address
			return page, nil
		}
		samples, _ := parseSamples(page, s.isNamed) // a page of another format has none
		if len(samples) > 0 && fallback == nil {
			s.found, fallback = address, page
		}
		status, answered := errors.AsType[statusError](err)
		switch {
		case err == nil || answered && status == http.StatusNotFound:
			s.probes[port] = maxProbes
		case ctx.Err() == nil:
			s.probes[port]++
		}
		if answered && status != http.StatusNotFound {
			s.refusal = fmt.Errorf("%w%s", err, s.advise(status))
		}
	}
	if fallback != nil {
		return fallback, nil
	}
	return nil, s.refusal
}

func (s *Scraper) advise(status statusError) string {
	switch {
	case s.token == "" && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return ": on this cluster, set metrics.url and let the process's ServiceAccount get /metrics"
	case s.token != "" && status == http.StatusInternalServerError:
		return ": to check a caller, its ServiceAccount must be allowed to create tokenreviews and subjectaccessreviews"
	}
	return ""
}

// probe tries HTTPS first, because a Go server logs an error for the opposite mistake only.
func (s *Scraper) probe(ctx context.Context, port int) (address string, page []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	for _, scheme := range []string{"https", "http"} {
		address = scheme + "://" + loopbackAddress(port) + "/metrics"
		page, err = s.read(ctx, address)
		if _, answered := errors.AsType[statusError](err); answered || err == nil {
			break
		}
	}
	return address, page, err
}

// readerToken is empty on a user's cluster. No other token is sent to a port that the scenario does not name.
func (s *Scraper) readerToken(ctx context.Context) string {
	if env := s.process.env; env.Embedded && s.token == "" {
		token, err := env.Client.Typed.Discovery().RESTClient().Get().AbsPath(apicost.ReaderPath).DoRaw(ctx)
		if err == nil {
			s.token = string(token)
		}
	}
	return s.token
}

func (s *Scraper) read(ctx context.Context, address string) ([]byte, error) {
	token := ""
	if strings.HasPrefix(address, "https:") {
		token = s.readerToken(ctx)
	}
	call, err := s.process.call(ctx, address, token)
	if err != nil {
		return nil, err
	}
	return call.answer(ctx)
}

func parseSamples(page []byte, wanted func(name string) bool) (samples []metric.Sample, err error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return nil, err
	}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			add := func(name string, value float64, counter bool) {
				if !wanted(name) {
					return
				}
				labels := map[string]string{}
				for _, label := range series.GetLabel() {
					labels[label.GetName()] = label.GetValue()
				}
				samples = append(samples, metric.Sample{Selector: metric.Selector{Name: name, Labels: labels}, Value: value, Counter: counter})
			}
			switch family.GetType() {
			case dto.MetricType_COUNTER:
				add(name, series.GetCounter().GetValue(), true)
			case dto.MetricType_GAUGE:
				add(name, series.GetGauge().GetValue(), false)
			case dto.MetricType_HISTOGRAM:
				histogram := series.GetHistogram()
				add(name+"_count", max(float64(histogram.GetSampleCount()), histogram.GetSampleCountFloat()), true)
				add(name+"_sum", histogram.GetSampleSum(), true)
				for _, bucket := range histogram.GetBucket() {
					if wanted(name + metric.BucketSuffix) {
						add(name+metric.BucketSuffix, max(float64(bucket.GetCumulativeCount()), bucket.GetCumulativeCountFloat()), true)
						samples[len(samples)-1].Labels[metric.BoundLabel] = fmt.Sprint(bucket.GetUpperBound())
					}
				}
			case dto.MetricType_SUMMARY:
				add(name+"_count", float64(series.GetSummary().GetSampleCount()), true)
				add(name+"_sum", series.GetSummary().GetSampleSum(), true)
			case dto.MetricType_UNTYPED:
				add(name, series.GetUntyped().GetValue(), strings.HasSuffix(name, "_total"))
			}
		}
	}
	return samples, nil
}
