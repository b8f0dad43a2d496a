package check

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Limits judges a step. A limit on something it did not measure fails, as does any limit of a
// fault that hit no pod. So does an upper bound that holds only because something is unfinished.
func Limits(step *result.Step, limits []plan.Limit, doubts []Doubt, unfinished ...Unfinished) []result.Check {
	var checks []result.Check
	values := metric.Of(step)
	for _, bound := range limits {
		f := limitFinding(bound)
		value, measured := valueOf(values, bound)
		switch {
		case step.Fault != nil && step.Fault.Pods != nil && *step.Fault.Pods == 0:
			f.noEvidence = "the fault hit no pod"
		case !measured:
			f.noEvidence = whyUnmeasured(step, bound)
		case slices.ContainsFunc(step.Components, func(u result.Usage) bool { return u.Down && u.Name == value.Owner }):
			f.noEvidence = "process " + value.Owner + " was down throughout the step"
		default:
			f.got, f.holds, f.saw = value.Unit.Format(value.Value), within(bound, value.Value), value.Saw
			if value.Estimate != nil {
				f.inBucket(bound, value)
			}
			if i := slices.IndexFunc(doubts, func(d Doubt) bool { return d.decides != nil && d.decides(bound, value, f.holds) }); i >= 0 {
				f.doubt = &Doubt{Why: doubts[i].Why + " (it read " + f.got + ")", Verdict: doubts[i].Verdict}
			}
		}
		for _, u := range unfinished {
			if eventual, has := valueOf(u.values, bound); has && f.holds && !bound.Lower && value.Needs&u.bearsOn != 0 && !within(bound, eventual.Value) {
				f.got, f.holds = "more, with "+u.describe(bound), false
			}
		}
		checks = append(checks, f.check())
	}
	return checks
}

// Unfinished is what some metrics would be if the pods or workloads that have no sample yet were counted.
type Unfinished struct {
	bearsOn  metric.Need
	values   []metric.Value
	describe func(plan.Limit) string
}

func valueOf(values []metric.Value, bound plan.Limit) (metric.Value, bool) {
	if i := slices.IndexFunc(values, func(v metric.Value) bool { return v.Name == bound.Metric }); i >= 0 {
		return values[i], true
	}
	return metric.Value{}, false
}

// whyUnmeasured says what a step lacked to have a value for a limit.
func whyUnmeasured(step *result.Step, bound plan.Limit) string {
	const none = "the step has no samples of it"
	entry, given := metric.Lookup(bound.Metric)
	if entry.Needs&metric.Objects != 0 {
		return whyNoObjects(step, entry)
	}
	if entry.Needs&metric.Pools != 0 && step.Pools[given[0]].Utilization[given[1]] == 0 {
		return "pool " + given[0] + " had no usable node with " + given[1] + " during the step"
	}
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
	case entry.Needs&metric.Webhooks != 0:
		return "the API server called no admission webhook of process " + given[0] + "'s manifests during the step"
	case entry.Needs&metric.ControlPlane != 0:
		return "the control plane did none of that during the step"
	case entry.Needs&metric.Bucketed != 0:
		return "no such histogram with a finite bound grew during the step, or the process could not be scraped"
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
func Stragglers(w *world.World, group *world.Group, step plan.Step, by *world.Requester, began time.Duration) (least metric.Samples) {
	for pod, cause := range w.Awaited(group) {
		own := cause.By == by || cause.By.Over && (cause.By.NoWait || cause.At >= began)
		expected := positive(step.Expect.PodsPending) || step.Traits.Has(plan.Nests) && pod.Workload().Accepted
		if !own || pod.Blocked() && expected {
			continue
		}
		start := metric.Start{Requested: cause.At, Created: pod.Created, Bound: pod.Bound, Ready: w.Now}
		if pod.Blocked() {
			start.Ready += forEver
		}
		if pod.Bound == world.Never {
			start.Bound = start.Ready
		}
		least.Started = append(least.Started, start)
	}
	return least
}

// UnfinishedPods counts stragglers among the samples.
func UnfinishedPods(samples, stragglers metric.Samples) Unfinished {
	if stragglers.Len() == 0 {
		return Unfinished{}
	}
	atBest := &result.Step{Latency: metric.Samples{Started: slices.Concat(samples.Started, stragglers.Started)}.Latency()}
	return Unfinished{metric.Starts, metric.Of(atBest), func(plan.Limit) string { return text.Plural(stragglers.Len(), "pod") + " still not Ready" }}
}

func limitFinding(bound plan.Limit) finding {
	entry, _ := metric.Lookup(bound.Metric)
	return finding{kind: limit, name: bound.Metric, want: operator(bound) + " " + entry.Unit.Exact(bound.Value)}
}

// RecoveryBound is the time by which a fault's limits need it to have recovered,
// or 0, and the check to record if it has not.
func RecoveryBound(limits []plan.Limit) (within time.Duration, exceeded result.Check) {
	for _, bound := range limits {
		if d := max(1, time.Duration(bound.Value*float64(time.Second))); bound.Metric == metric.Recovery && !bound.Lower && (within == 0 || d < within) {
			f := limitFinding(bound)
			f.got = "more"
			within, exceeded = d, f.check()
		}
	}
	return within, exceeded
}

func within(bound plan.Limit, value float64) bool {
	switch {
	case value == bound.Value:
		return !bound.Strict
	case bound.Lower:
		return value > bound.Value
	default:
		return value < bound.Value
	}
}

func operator(bound plan.Limit) string {
	op := "<"
	if bound.Lower {
		op = ">"
	}
	if !bound.Strict {
		op += "="
	}
	return op
}
