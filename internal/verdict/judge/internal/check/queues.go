package check

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// forEver stands for the time that something takes which may never happen.
const forEver = 100 * 365 * 24 * time.Hour

// Queues turns what a step saw of workloads and capacity into its measures.
type Queues struct {
	// Set is nil if the step kept no workloads.
	Set        *world.WorkloadSet
	Allocation *world.Allocation
	// Period is the step's own time.
	Period    world.Span
	TimeScale float64
	GroupBy   string
	Limits    []plan.Limit
	// Detailed keeps the histograms and the history.
	Detailed bool
}

// Measure fills in the step's utilisation, workloads and history.
func (s Queues) Measure(step *result.Step) {
	step.Utilization = s.ofCapacity(func(resource string) float64 {
		return s.Allocation.Allocated[resource].Area(s.Period.From, s.Period.To)
	})
	step.Pools = s.pools()
	all, groups := s.subsets()
	if s.Detailed {
		step.History = s.history(all, groups)
	}
	if all.empty() {
		return
	}
	step.Workloads = s.workloads(all, groups, false)
	_, waiting := all.queue(s.Period)
	step.IdleWhileWaiting = s.ofCapacity(func(resource string) (idle float64) {
		for _, span := range waiting {
			idle += s.Allocation.Capacity[resource].Area(span.From, span.To) - s.Allocation.Allocated[resource].Area(span.From, span.To)
		}
		return idle
	})
}

// maxPools is the most that a step lists without a limit's naming them.
const maxPools = 50

func (s Queues) pools() (pools map[string]result.Pool) {
	pools, named := map[string]result.Pool{}, metric.Named(s.Limits, metric.Pools)
	for name, use := range s.Allocation.Pools {
		shares := map[string]float64{}
		for resource, curve := range use.Capacity {
			if capacity := curve.Area(s.Period.From, s.Period.To); capacity > 0 {
				shares[resource] = percent(use.Allocated[resource].Area(s.Period.From, s.Period.To), capacity)
			}
		}
		if len(shares) > 0 {
			pools[cmp.Or(name, result.Ungrouped)] = result.Pool{Utilization: shares}
		}
	}
	if len(pools) == 1 || len(pools) > maxPools {
		maps.DeleteFunc(pools, func(name string, _ result.Pool) bool { return !slices.Contains(named, name) })
	}
	if len(pools) == 0 {
		return nil
	}
	return pools
}

// ofCapacity gives an area, for each resource that there was, as a percentage of all there was of it.
func (s Queues) ofCapacity(area func(resource string) float64) map[string]float64 {
	shares := map[string]float64{}
	for resource, curve := range s.Allocation.Capacity {
		if capacity := curve.Area(s.Period.From, s.Period.To); capacity > 0 {
			shares[resource] = percent(area(resource), capacity)
		}
	}
	if len(shares) == 0 {
		return nil
	}
	return shares
}

func percent(part, whole float64) float64 {
	if whole <= 0 {
		return 0
	}
	return rounded(100 * min(1, max(0, part/whole)))
}

// rounded keeps six digits: few enough to read, and no small value becomes zero.
func rounded(value float64) float64 {
	if value == 0 {
		return 0
	}
	scale := math.Pow(10, max(0, 5-math.Floor(math.Log10(math.Abs(value)))))
	return math.Round(value*scale) / scale
}

// subset is some of a set's workloads.
type subset struct {
	lives       []*world.Lifecycle
	disruptions []*world.Disruption
	occupancies []*world.Occupancy
}

func (c *subset) empty() bool { return len(c.lives)+len(c.disruptions) == 0 }

// maxGroups bounds a result's groups, apart from those that a limit names.
const maxGroups = 100

func (s Queues) subsets() (all *subset, groups map[string]*subset) {
	if s.Set == nil {
		return &subset{}, nil
	}
	all = &subset{lives: slices.Collect(maps.Keys(s.Set.Lifecycles)), disruptions: slices.Collect(maps.Keys(s.Set.Disruptions))}
	if s.GroupBy == "" {
		return all, nil
	}
	groups = map[string]*subset{}
	groupOf := func(life *world.Lifecycle) *subset {
		value := cmp.Or(life.Labels[s.GroupBy], result.Ungrouped)
		groups[value] = cmp.Or(groups[value], &subset{})
		return groups[value]
	}
	for _, life := range all.lives {
		group := groupOf(life)
		group.lives = append(group.lives, life)
	}
	for _, d := range all.disruptions {
		group := groupOf(d.Lifecycle)
		group.disruptions = append(group.disruptions, d)
	}
	for occupancy, life := range s.Set.Occupancies {
		if _, member := s.Set.Lifecycles[life]; member {
			group := groupOf(life)
			group.occupancies, all.occupancies = append(group.occupancies, occupancy), append(all.occupancies, occupancy)
		}
	}
	return all, largest(groups, maxGroups, metric.Named(s.Limits, metric.Groups)...)
}

// largest keeps n groups and some named ones, and merges the rest.
func largest(groups map[string]*subset, n int, named ...string) map[string]*subset {
	if len(groups) <= n {
		return groups
	}
	others := &subset{}
	kept := map[string]*subset{result.OtherGroups: others}
	bySize := func(a, b string) int { return cmp.Or(len(groups[b].lives)-len(groups[a].lives), cmp.Compare(a, b)) }
	for _, value := range slices.SortedFunc(maps.Keys(groups), bySize) {
		if group := groups[value]; value != result.OtherGroups && (len(kept) < n || slices.Contains(named, value)) {
			kept[value] = group
		} else {
			others.lives, others.occupancies = append(others.lives, group.lives...), append(others.occupancies, group.occupancies...)
			others.disruptions = append(others.disruptions, group.disruptions...)
		}
	}
	return kept
}

// workloads counts those that have not started or ended with their time so far or, atWorst, as if they never will.
func (s Queues) workloads(all *subset, groups map[string]*subset, atWorst bool) *result.Workloads {
	out := &result.Workloads{WorkloadStats: s.stats(all, atWorst, s.Detailed), GroupBy: s.GroupBy}
	if s.TimeScale != 1 {
		out.TimeScale = s.TimeScale
		_, occupied := all.queue(s.stay())
		for _, span := range occupied {
			out.LongestQueue = max(out.LongestQueue, rounded(span.Seconds()*s.TimeScale))
		}
	}
	if len(groups) > 0 {
		out.Groups = map[string]result.WorkloadStats{}
	}
	total := all.held(s.stay())
	for value, group := range groups {
		stats, held := s.stats(group, atWorst, s.Detailed && len(groups) <= maxCourses), group.held(s.stay())
		stats.Share = map[string]float64{}
		for resource := range total {
			stats.Share[resource] = percent(held[resource], total[resource])
		}
		out.Groups[value] = stats
	}
	return out
}

func (s Queues) stats(c *subset, atWorst, histograms bool) result.WorkloadStats {
	stats := result.WorkloadStats{Count: len(c.lives)}
	scaled := func(d time.Duration) time.Duration {
		return time.Duration(min(float64(max(0, d))*s.TimeScale, float64(forEver)))
	}
	until := func(life *world.Lifecycle, at time.Duration, outstanding *int) time.Duration {
		if at != world.Never {
			return scaled(at - life.Submitted)
		}
		*outstanding++
		if atWorst {
			return forEver
		}
		return scaled(world.Span{From: life.Submitted, To: life.Over}.Within(world.Span{To: s.Period.To}).To - life.Submitted)
	}
	var waits, completions, latencies []time.Duration
	for _, life := range c.lives {
		part := s.Set.Lifecycles[life]
		if part.Wait {
			waits = append(waits, until(life, life.Started, &stats.Unstarted))
		}
		if part.Wait && life.Started != world.Never {
			latencies = append(latencies, scaled(life.Latency))
		}
		if part.Completion {
			completions = append(completions, until(life, life.Ended, &stats.Unfinished))
		}
	}
	stats.Wait, stats.Completion, stats.ControllerLatency = metric.Distribute(waits), metric.Distribute(completions), metric.Distribute(latencies)
	for _, d := range []*result.Distribution{stats.Wait, stats.Completion, stats.ControllerLatency} {
		if d != nil && !histograms {
			d.Histogram = nil
		}
		if d != nil && atWorst && d.Max == forEver.Seconds() {
			d.Mean = d.Max // however many others there are
		}
	}
	for _, d := range c.disruptions {
		if d.Preemption {
			stats.Preemptions++
		} else {
			stats.Evictions++
		}
	}
	stats.Wasted = c.wasted(s.TimeScale)
	stats.QueueDepth, _ = c.queue(s.stay())
	return stats
}

// stay is the step's period, and the time before it in which the workloads that it awaits were there.
func (s Queues) stay() world.Span {
	return world.Span{From: min(s.Period.From, s.Set.Since), To: s.Period.To}
}

func (c *subset) wasted(timeScale float64) map[string]float64 {
	if len(c.disruptions) == 0 {
		return nil
	}
	wasted := map[string]float64{}
	for _, d := range c.disruptions {
		for _, occupancy := range d.Occupancies {
			lost := world.Span{From: occupancy.From, To: occupancy.Cut}
			if occupancy.Cut == world.Never && occupancy.To != world.Never {
				continue // it ended before it could be stopped
			} else if occupancy.Cut == world.Never {
				lost.To = max(occupancy.From, d.At)
			}
			for _, amount := range occupancy.Amounts {
				wasted[amount.Resource] += amount.InUnits() * lost.Seconds() * timeScale
			}
		}
	}
	for resource, value := range wasted {
		wasted[resource] = rounded(value)
	}
	return wasted
}

// held is the area of each resource that the subset's pods held during a period.
func (c *subset) held(period world.Span) map[string]float64 {
	areas := map[string]float64{}
	for _, occupancy := range c.occupancies {
		if seconds := occupancy.Within(period).Seconds(); seconds > 0 {
			for _, amount := range occupancy.Amounts {
				areas[amount.Resource] += amount.Value * seconds
			}
		}
	}
	return areas
}

// queued lists the waits that fall into a period, cut to it.
func (c *subset) queued(period world.Span) (spans []world.Span) {
	for _, life := range c.lives {
		for _, span := range life.Queued {
			if span = span.Within(period); span.To > span.From {
				spans = append(spans, span)
			}
		}
	}
	return spans
}

// queue gives its depth during a period, and the times at which it was not empty.
func (c *subset) queue(period world.Span) (depth result.QueueDepth, occupied []world.Span) {
	var joins, leaves []time.Duration
	for _, span := range c.queued(period) {
		joins, leaves = append(joins, span.From), append(leaves, span.To)
		depth.Mean += span.Seconds() / period.Seconds()
	}
	slices.Sort(joins)
	slices.Sort(leaves)
	left := 0
	for joined, at := range joins {
		for leaves[left] <= at {
			left++
		}
		if joined == left {
			occupied = append(occupied, world.Span{From: at})
		}
		depth.Max, occupied[len(occupied)-1].To = max(depth.Max, joined+1-left), leaves[joined]
	}
	depth.Mean = rounded(depth.Mean)
	return depth, occupied
}

// Unfinished counts the workloads that have not started or ended as if they never will.
func (s Queues) Unfinished(measured *result.Workloads) Unfinished {
	if measured == nil || measured.Unstarted+measured.Unfinished == 0 || len(s.Limits) == 0 {
		return Unfinished{}
	}
	all, groups := s.subsets()
	atWorst := &result.Step{Workloads: s.workloads(all, groups, true)}
	return Unfinished{metric.Waits | metric.Completions, metric.Of(atWorst), func(bound plan.Limit) string {
		entry, given := metric.Lookup(bound.Metric)
		stats := measured.WorkloadStats
		if entry.Needs&metric.Groups != 0 {
			stats = measured.Groups[given[0]]
		}
		if entry.Needs&metric.Completions != 0 {
			return text.Plural(stats.Unfinished, "workload") + " not finished"
		}
		return text.Plural(stats.Unstarted, "workload") + " not started"
	}}
}

// HasLabel reports whether some workload of a step had its groupBy label.
func HasLabel(measured *result.Workloads) bool {
	if measured == nil {
		return false
	}
	_, someLack := measured.Groups[result.Ungrouped]
	return len(measured.Groups) > 1 || len(measured.Groups) == 1 && !someLack
}

// piledUp estimates what a time scale adds to the waits of a queue that does not empty. Each workload's room stands idle for
// the controllers' latency before its start, and about as long after its end, and all who come later wait for that too.
func piledUp(measured *result.Workloads) float64 {
	if measured.Completion == nil || measured.Completion.Mean <= measured.Wait.Mean {
		return 0
	}
	turns := measured.LongestQueue / (measured.Completion.Mean - measured.Wait.Mean)
	return min(measured.Wait.Max, turns*2*measured.ControllerLatency.Mean*(1-1/measured.TimeScale))
}

// Distortion says how a time scale has bent the waits, or is empty if it has not.
// Controllers do not speed up, so it multiplies their latency.
func Distortion(measured *result.Workloads) string {
	const (
		ofCompletion, ofWait = 0.1, 0.25
		// noticeable keeps the short waits of an empty queue, which are all latency, from counting.
		noticeable = 30
	)
	if measured == nil || measured.TimeScale <= 1 || measured.ControllerLatency == nil {
		return ""
	}
	latency := measured.ControllerLatency.Mean
	added := latency * (1 - 1/measured.TimeScale)
	slowsWork := measured.Completion != nil && added > ofCompletion*measured.Completion.Mean
	if bearable := max(noticeable, ofWait*measured.Wait.Mean); !slowsWork && added <= bearable {
		if piled := piledUp(measured); piled > bearable {
			return fmt.Sprintf("at timeScale %g the controllers' own latency piles up in the queue, by up to about %s beside a mean wait of %s; use a lower timeScale, or auto",
				measured.TimeScale, metric.Seconds.Format(piled), metric.Seconds.Format(measured.Wait.Mean))
		}
		return ""
	}
	return fmt.Sprintf("at timeScale %g the controllers' own latency is %s of the mean wait of %s, which distorts it; use a lower timeScale",
		measured.TimeScale, metric.Seconds.Format(latency), metric.Seconds.Format(measured.Wait.Mean))
}
