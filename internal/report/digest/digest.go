// Package digest reduces a result to one value for each step and metric, which
// is the form in which runs are compared and charted.
package digest

import (
	"regexp"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Group is one step of the scenario: a single step of the result, or every
// recorded iteration of a step inside a repeat.
type Group struct {
	// Name has "*" in place of iteration numbers, as in "cycle/*/deploy".
	Name  string
	Steps []*result.Step
}

// Groups lists the scenario's steps in the order they first started.
func Groups(r *result.Result) []Group {
	repeats := map[string]bool{}
	for i := range r.Steps {
		repeats[r.Steps[i].Name] = r.Steps[i].Verb == "repeat"
	}
	var groups []Group
	index := map[string]int{}
	for i := range r.Steps {
		name := pooledName(r.Steps[i].Name, repeats)
		if _, ok := index[name]; !ok {
			index[name] = len(groups)
			groups = append(groups, Group{Name: name})
		}
		group := &groups[index[name]]
		group.Steps = append(group.Steps, &r.Steps[i])
	}
	return groups
}

func pooledName(name string, repeats map[string]bool) string {
	parts := strings.Split(name, "/")
	pooled := slices.Clone(parts)
	for i := 1; i < len(parts); i++ {
		if repeats[strings.Join(parts[:i], "/")] && strings.Trim(parts[i], "0123456789") == "" {
			pooled[i] = "*"
		}
	}
	return strings.Join(pooled, "/")
}

// Key names one metric of one Group.
type Key struct{ Step, Metric string }

// Series is one metric of one step across several runs.
type Series struct {
	Key
	*metric.Entry
	// Owner is its client or process.
	Owner string
	// Gated marks the few metrics that say whether the step got worse. The
	// others explain why.
	Gated bool
	// ByRun maps the index of each run that measured it to the value. A
	// repeated step's value is the median of its iterations, which share a
	// cluster and so are not independent samples.
	ByRun map[int]float64
}

// Values lists the values of the runs from index start up to end, in order.
func (s *Series) Values(start, end int) []float64 {
	var values []float64
	for run := start; run < end; run++ {
		if value, ok := s.ByRun[run]; ok {
			values = append(values, value)
		}
	}
	return values
}

// Collect gathers every metric of the runs' passed steps, in the scenario's order.
func Collect(runs []result.Stored) []*Series {
	var all []*Series
	byKey := map[Key]*Series{}
	stepOrder := map[string]int{}
	for run, stored := range runs {
		tested := ProcessesUnderTest(stored.Result)
		for _, group := range Groups(stored.Result) {
			if _, ok := stepOrder[group.Name]; !ok {
				stepOrder[group.Name] = len(stepOrder)
			}
			iterations := map[*Series][]float64{}
			for _, step := range group.Steps {
				if step.Verdict != result.Passed {
					continue
				}
				for _, value := range metric.Of(withIdleClients(*step, tested)) {
					key := Key{group.Name, value.Name}
					series := byKey[key]
					if series == nil {
						series = &Series{Key: key, Entry: value.Entry, Owner: value.Owner, ByRun: map[int]float64{}}
						byKey[key], all = series, append(all, series)
					}
					series.Gated = series.Gated || value.GatedIn(step.Verb, tested)
					iterations[series] = append(iterations[series], value.Value)
				}
			}
			for series, values := range iterations {
				series.ByRun[run] = Median(values)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b *Series) int { return stepOrder[a.Step] - stepOrder[b.Step] })
	return all
}

// withIdleClients lists a process that made no request, in a step that counted
// them. Otherwise an operator that starts writing while idle would have no baseline.
func withIdleClients(step result.Step, tested []string) *result.Step {
	for _, name := range tested {
		if len(step.API) > 0 && !slices.ContainsFunc(step.API, func(c result.ClientCost) bool { return c.Client == name }) {
			step.API = append(slices.Clip(step.API), result.ClientCost{Client: name})
		}
	}
	return &step
}

var ownProcess = regexp.MustCompile(`^(scalesim|etcd|kube-control-plane|kube-apiserver|kube-controller-manager|kube-scheduler|kwok(-controller)?(-shard)?(-\d+)?)$`)

// ProcessesUnderTest lists the measured processes that are the user's.
func ProcessesUnderTest(r *result.Result) []string {
	var names []string
	add := func(usages []result.Usage) {
		for _, usage := range usages {
			if !slices.Contains(names, usage.Name) && !ownProcess.MatchString(usage.Name) {
				names = append(names, usage.Name)
			}
		}
	}
	add(r.Components)
	for i := range r.Steps {
		add(r.Steps[i].Components)
	}
	return names
}

// Median is the middle of at least one value.
func Median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[(len(sorted)-1)/2]/2 + sorted[len(sorted)/2]/2
}
