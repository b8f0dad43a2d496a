package undertest

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/scalesim/scalesim/internal/atomicfile"
)

const scrapeTimeout = time.Minute

// Sample is a Prometheus metric, summed over its labels.
type Sample struct {
	Name  string
	Value float64
	// Counter says that the value only grows, from zero at each start.
	Counter bool
}

// Scrape reads the metrics that the scenario names, in its order, leaving out
// those that the process does not have. Histograms and summaries go by their
// _count and _sum names. A process that has exited has none: Died reports that.
func (p *Process) Scrape(ctx context.Context) ([]Sample, error) {
	if p.launch.MetricsURL == "" || len(p.spec.Metrics) == 0 || p.exited() {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	page, err := p.get(ctx, p.launch.MetricsURL)
	if err != nil {
		return nil, p.wrap(fmt.Errorf("scrape metrics: %w", err))
	}
	samples, err := parseSamples(page, p.spec.Metrics)
	if err != nil {
		return nil, p.wrap(fmt.Errorf("scrape metrics: %s: %w", p.launch.MetricsURL, err))
	}
	return samples, nil
}

func parseSamples(page []byte, names []string) ([]Sample, error) {
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return nil, err
	}
	sums := map[string]Sample{}
	add := func(name string, value float64, counter bool) {
		sums[name] = Sample{Name: name, Value: sums[name].Value + value, Counter: counter}
	}
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			switch family.GetType() {
			case dto.MetricType_COUNTER:
				add(name, metric.GetCounter().GetValue(), true)
			case dto.MetricType_GAUGE:
				add(name, metric.GetGauge().GetValue(), false)
			case dto.MetricType_HISTOGRAM:
				histogram := metric.GetHistogram()
				add(name+"_count", max(float64(histogram.GetSampleCount()), histogram.GetSampleCountFloat()), true)
				add(name+"_sum", histogram.GetSampleSum(), true)
			case dto.MetricType_SUMMARY:
				add(name+"_count", float64(metric.GetSummary().GetSampleCount()), true)
				add(name+"_sum", metric.GetSummary().GetSampleSum(), true)
			case dto.MetricType_UNTYPED:
				add(name, metric.GetUntyped().GetValue(), strings.HasSuffix(name, "_total"))
			}
		}
	}
	var samples []Sample
	for _, name := range names {
		// NaN passes every limit, and JSON holds neither it nor an infinity.
		if sample, ok := sums[name]; ok && !math.IsNaN(sample.Value) && !math.IsInf(sample.Value, 0) {
			samples = append(samples, sample)
		}
	}
	return samples, nil
}

var unsafeInFileName = regexp.MustCompile(`[^A-Za-z0-9._-]+`)

// SaveProfiles writes each of the scenario's pprof profiles into dir, as
// PROCESS-LABEL-PROFILE.pprof. A process that has exited has none.
func (p *Process) SaveProfiles(ctx context.Context, dir, label string) error {
	if p.launch.PprofURL == "" || p.exited() {
		return nil
	}
	for _, profile := range p.spec.Profiles {
		name := unsafeInFileName.ReplaceAllString(p.spec.Name+"-"+label+"-"+profile, "_") + ".pprof"
		if err := p.saveProfile(ctx, profile, filepath.Join(dir, name)); err != nil {
			return p.wrap(fmt.Errorf("save the %s profile: %w", profile, err))
		}
	}
	return nil
}

func (p *Process) saveProfile(ctx context.Context, profile, path string) error {
	ctx, cancel := context.WithTimeout(ctx, scrapeTimeout)
	defer cancel()
	data, err := p.get(ctx, strings.TrimSuffix(p.launch.PprofURL, "/")+"/"+url.PathEscape(profile))
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}
