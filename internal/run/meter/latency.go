package meter

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/scalesim/scalesim/internal/controlplane/latency"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// latencies is the control plane's part of a reading, or why there is none.
type latencies struct {
	counts latency.Counts
	err    error
}

func (m *Meter) readLatencies(ctx context.Context) (read latencies) {
	if m.Latencies != nil {
		read.counts, read.err = latency.Read(ctx, m.Latencies)
	}
	return read
}

// Unread is why some limits cannot be judged on a period. Without such a limit, a step can do without the latencies.
func (p *Period) Unread(to *Reading, limits []plan.Limit) error {
	if !metric.Limited(limits, metric.ControlPlane) {
		return nil
	}
	return cmp.Or(p.from.latencies.err, to.latencies.err)
}

func (m *Meter) controlPlaneSince(now, earlier latencies) result.ControlPlane {
	if now.counts == nil || earlier.counts == nil {
		return result.ControlPlane{}
	}
	webhooks := map[string][]string{}
	for _, process := range m.processes {
		webhooks[process.Name()] = process.AdmissionWebhooks()
	}
	return controlPlane(now.counts.Since(earlier.counts), webhooks)
}

// slowestCalls is how many kinds of request a step lists.
const slowestCalls = 10

// controlPlane takes the worst of each class of request, because Kubernetes' objectives hold for every verb, resource and scope.
func controlPlane(grown []latency.Series, webhooksByProcess map[string][]string) (out result.ControlPlane) {
	type named = map[string]*result.Percentiles
	writes, reads, lists, webhooks := named{}, named{}, named{}, named{}
	classes := map[string]named{"create": writes, "update": writes, "patch": writes, "delete": writes, "get": reads, "list": lists}
	for _, series := range grown {
		switch p, class := histogramOf(series).Percentiles(), classes[series.Verb]; {
		case series.Source == latency.Attempt:
			out.Attempts = p
		case series.Source == latency.Webhook:
			webhooks[series.Name] = p
		case class != nil:
			name := series.Verb + " " + series.Name
			if series.Scope != "resource" {
				name += " in a " + series.Scope
			}
			class[name] = p
			out.Calls = append(out.Calls, result.CallLatency{Verb: series.Verb, Resource: series.Name, Scope: series.Scope, Count: p.Count, P50: p.P50.Value, P99: p.P99.Value})
		}
	}
	out.Writes, out.Reads, out.Lists = result.Worst(writes), result.Worst(reads), result.Worst(lists)
	slices.SortFunc(out.Calls, func(a, b result.CallLatency) int {
		return cmp.Or(cmp.Compare(b.P99, a.P99), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Verb, b.Verb), cmp.Compare(a.Scope, b.Scope))
	})
	out.Calls = slices.Clone(out.Calls[:min(len(out.Calls), slowestCalls)])
	for process, names := range webhooksByProcess {
		own := named{}
		for _, name := range names {
			own[name] = webhooks[name]
		}
		if worst := result.Worst(own); worst != nil && out.Webhooks == nil {
			out.Webhooks = named{process: worst}
		} else if worst != nil {
			out.Webhooks[process] = worst
		}
	}
	return out
}

func histogramOf(series latency.Series) (h metric.Histogram) {
	for _, b := range series.Buckets {
		h = append(h, metric.Bucket{Above: b.Above, AtMost: cmp.Or(b.AtMost, math.Inf(1)), Count: float64(b.Count)})
	}
	return h
}
