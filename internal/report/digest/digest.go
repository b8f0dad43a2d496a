// Package digest reduces a result to one value for each step and metric, which
// is the form in which runs are compared and charted.
package digest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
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

// Param writes a parameter's value as JSON, so that the integer of a result in
// memory equals the float of one that was read from a file, and 1 differs from "1".
func Param(r *result.Result, name string) string {
	value, ok := r.Params[name]
	if !ok {
		return "(unset)"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return fmt.Sprint(value)
	}
	return strings.TrimSpace(text.String())
}

// Params writes the run's parameters, but for those named, as "a=1, b=2".
func Params(r *result.Result, except ...string) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(r.Params)) {
		if !slices.Contains(except, name) {
			pairs = append(pairs, name+"="+Param(r, name))
		}
	}
	return strings.Join(pairs, ", ")
}

// ParamNames lists every parameter that any of the runs has, sorted.
func ParamNames(runs []result.Stored) []string {
	names := map[string]bool{}
	for _, run := range runs {
		for name := range run.Params {
			names[name] = true
		}
	}
	return slices.Sorted(maps.Keys(names))
}

// Distinct lists the different values that a property has, in order of appearance.
func Distinct(runs []result.Stored, property func(*result.Result) string) []string {
	var values []string
	for _, run := range runs {
		if value := property(run.Result); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// Machine describes the run's host, or is empty. Memory is rounded because
// machines of one kind report slightly different amounts.
func Machine(r *result.Result) string {
	m := r.Environment.Machine
	if m == (result.Machine{}) {
		return ""
	}
	text := fmt.Sprintf("%s/%s, %s, %.0f GiB", m.OS, m.Arch, text.Plural(m.Cores, "core"), float64(m.MemoryBytes)/(1<<30))
	if m.CPU != "" {
		text += ", " + m.CPU
	}
	return text
}

// TimeScale writes the run's time scale, which is 1 in results from before there was one.
func TimeScale(r *result.Result) string {
	if r.SkipsIdleTime {
		return "auto"
	}
	return strconv.FormatFloat(cmp.Or(r.TimeScale, 1), 'f', -1, 64)
}

// Failure is one line on why the run did not pass.
func Failure(r *result.Result) string {
	reason := r.Reason
	for i := 0; reason == "" && i < len(r.Steps); i++ {
		if step := &r.Steps[i]; step.Reason != "" {
			reason = step.Diagnosis()
		}
	}
	if reason == "" {
		return "no reason was recorded"
	}
	line, _, _ := strings.Cut(strings.TrimSpace(reason), "\n")
	return line
}

// Change writes the relative change between two values, such as "+12%".
func Change(from, to float64) string {
	percent := math.Round((to - from) / math.Abs(from) * 100)
	switch {
	case from == to, percent == 0:
		return "0%"
	case from == 0:
		return "from 0"
	}
	return fmt.Sprintf("%+.0f%%", percent)
}
