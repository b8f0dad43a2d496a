package result

import (
	"cmp"
	"maps"
	"slices"
)

// Percentiles are those of a histogram's growth during a step.
type Percentiles struct {
	Count int      `json:"count"`
	P50   Estimate `json:"p50"`
	P90   Estimate `json:"p90"`
	P99   Estimate `json:"p99"`
}

// Estimate is a percentile that is known only to lie in a bucket. Value is where Prometheus would put it.
type Estimate struct {
	Value float64 `json:"value"`
	Above float64 `json:"above"`
	// AtMost is absent for the bucket without an upper bound.
	AtMost *float64 `json:"atMost,omitempty"`
	// Of names the histogram, if it is the worst of several.
	Of string `json:"of,omitempty"`
}

// Worst has, of each percentile, the highest among some named histograms. It is nil if all of them are.
func Worst(named map[string]*Percentiles) (worst *Percentiles) {
	raise := func(so *Estimate, other Estimate, name string) {
		if other.Value > so.Value || so.Of == "" {
			so.Value, so.Of = other.Value, name
		}
		if so.AtMost != nil && (other.AtMost == nil || *other.AtMost > *so.AtMost) {
			so.AtMost = other.AtMost
		}
		so.Above = max(so.Above, other.Above)
	}
	for _, name := range slices.Sorted(maps.Keys(named)) {
		p := named[name]
		if p == nil {
			continue
		}
		worst = cmp.Or(worst, &Percentiles{P50: p.P50, P90: p.P90, P99: p.P99})
		worst.Count += p.Count
		raise(&worst.P50, p.P50, name)
		raise(&worst.P90, p.P90, name)
		raise(&worst.P99, p.P99, name)
	}
	return worst
}

// Histogram is one that a process under test shows, summed over the labels that Name leaves open.
type Histogram struct {
	Process string `json:"process"`
	Name    string `json:"name"`
	Percentiles
}

// ControlPlane is the embedded control plane's own latencies during a step.
type ControlPlane struct {
	// Each of these has the worst percentiles of any one verb, resource and scope.
	Writes *Percentiles `json:"writes,omitempty"`
	Reads  *Percentiles `json:"reads,omitempty"`
	Lists  *Percentiles `json:"lists,omitempty"`
	// Calls has the slowest of those, by p99.
	Calls    []CallLatency `json:"calls,omitempty"`
	Attempts *Percentiles  `json:"schedulerAttempts,omitempty"`
	// Webhooks has, by process, the worst percentiles of any one of its admission webhooks.
	Webhooks map[string]*Percentiles `json:"webhooks,omitempty"`
}

// CallLatency is how long the API server took for one verb on one resource.
type CallLatency struct {
	Verb     string `json:"verb"`
	Resource string `json:"resource"`
	// Scope is "resource", "namespace" or "cluster".
	Scope string  `json:"scope"`
	Count int     `json:"count"`
	P50   float64 `json:"p50"`
	P99   float64 `json:"p99"`
}
