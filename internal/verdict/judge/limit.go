package judge

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Limits judges a step. A limit on something it did not measure fails, as does
// any limit of a fault that hit no pod.
func Limits(step *result.Step, limits []scenario.Limit) []result.Check {
	var checks []result.Check
	values := metric.Of(step)
	for _, bound := range limits {
		f := limitFinding(bound)
		i := slices.IndexFunc(values, func(v metric.Value) bool { return v.Name == bound.Metric })
		switch {
		case step.Fault != nil && step.Fault.Pods != nil && *step.Fault.Pods == 0:
			f.noEvidence = "the fault hit no pod"
		case i < 0:
			f.noEvidence = whyUnmeasured(step, bound)
		case slices.ContainsFunc(step.Components, func(u result.Usage) bool { return u.Down && u.Name == values[i].Owner }):
			f.noEvidence = "process " + values[i].Owner + " was down throughout the step"
		default:
			f.got, f.holds, f.saw = values[i].Unit.Format(values[i].Value), within(bound, values[i].Value), values[i].Saw
		}
		checks = append(checks, f.check())
	}
	return checks
}

// whyUnmeasured says what a step lacked to have a value for a limit.
func whyUnmeasured(step *result.Step, bound scenario.Limit) string {
	const none = "the step has no samples of it"
	entry, given := metric.Lookup(bound.Metric)
	if entry.Needs&metric.Groups != 0 && step.Workloads != nil {
		if _, known := step.Workloads.Groups[given[0]]; !known {
			return none + "; its groups are " + text.Few(slices.Sorted(maps.Keys(step.Workloads.Groups)))
		}
	}
	if entry.Needs&metric.Capacity != 0 && len(step.Utilization) > 0 {
		if _, known := step.Utilization[given[len(given)-1]]; !known {
			return none + "; the usable nodes have " + strings.Join(slices.Sorted(maps.Keys(step.Utilization)), ", ")
		}
	}
	switch {
	case entry.Needs&metric.Scrape != 0:
		return "no series with a finite value matches, or the process could not be scraped"
	case entry.Needs&metric.Nodes != 0:
		return "the run has had no node"
	case entry.Needs&metric.Capacity != 0 && len(step.Utilization) == 0:
		return "no node was usable during the step"
	case entry.Needs&metric.Waits != 0:
		return "no workload's wait belongs to this step; a workload starts once, and an earlier step may have counted that"
	case entry.Needs&metric.Completions != 0:
		return "no workload's completion belongs to this step; only one that should end has one, and an earlier step may have counted it"
	case entry.Needs&metric.Workloads != 0 && step.Workloads == nil:
		return "there was no workload during the step"
	}
	return none
}

// Stragglers returns, as samples, the least that a step's pods can take which are
// not Ready yet and which it does not expect to stay pending. One that is held takes for ever.
func Stragglers(w *world.World, group *world.Group, step scenario.Step, by *world.Claim, began time.Duration) (least metric.Samples) {
	for pod, cause := range w.Awaited(group) {
		own := cause.By == by || cause.By.Over && (cause.By.NoWait || cause.At >= began)
		expected := positive(step.Expect.PodsPending) || step.Traits.Has(scenario.Nests) && pod.Workload().Accepted
		if !own || pod.Held() && expected {
			continue
		}
		start := metric.Start{Requested: cause.At, Created: pod.Created, Bound: pod.Bound, Ready: w.Now}
		if pod.Held() {
			start.Ready += forEver
		}
		if pod.Bound == world.Never {
			start.Bound = start.Ready
		}
		least.Started = append(least.Started, start)
	}
	return least
}

// Outrun fails the upper bounds that held only because slow pods had no sample yet.
// checks are those of Limits, for the same limits.
func Outrun(checks []result.Check, limits []scenario.Limit, samples, stragglers metric.Samples) {
	if stragglers.Len() == 0 {
		return
	}
	atBest := Limits(&result.Step{Latency: metric.Samples{Started: slices.Concat(samples.Started, stragglers.Started)}.Latency()}, limits)
	for i, bound := range limits {
		entry, _ := metric.Lookup(bound.Metric)
		if entry.Needs&metric.Starts != 0 && !bound.Lower && checks[i].Verdict == result.Passed && atBest[i].Verdict != result.Passed {
			checks[i].Got, checks[i].Verdict = "more, with "+text.Plural(stragglers.Len(), "pod")+" still not Ready", result.Failed
		}
	}
}

func limitFinding(bound scenario.Limit) finding {
	entry, _ := metric.Lookup(bound.Metric)
	return finding{kind: limit, name: bound.Metric, want: operator(bound) + " " + entry.Unit.Format(bound.Value)}
}

// RecoveryBound is the time by which a fault's limits need it to have recovered,
// or 0, and the check to record if it has not.
func RecoveryBound(limits []scenario.Limit) (within time.Duration, exceeded result.Check) {
	for _, bound := range limits {
		if d := max(1, time.Duration(bound.Value*float64(time.Second))); bound.Metric == metric.Recovery && !bound.Lower && (within == 0 || d < within) {
			f := limitFinding(bound)
			f.got = "more"
			within, exceeded = d, f.check()
		}
	}
	return within, exceeded
}

func within(bound scenario.Limit, value float64) bool {
	switch {
	case value == bound.Value:
		return !bound.Strict
	case bound.Lower:
		return value > bound.Value
	default:
		return value < bound.Value
	}
}

func operator(bound scenario.Limit) string {
	op := "<"
	if bound.Lower {
		op = ">"
	}
	if !bound.Strict {
		op += "="
	}
	return op
}
