package judge

import (
	"cmp"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// measures is what a step has gathered for its metrics.
type measures struct {
	samples, stragglers metric.Samples
	// unarrived has the times so far of its objects that are not at their goal.
	unarrived []metric.Arrival
	queues    check.Queues
	cycles    metric.Thinned[result.Cycle]
	// earlyKinds and lateKinds count the objects after an early iteration, and after the latest.
	earlyKinds, lateKinds map[string]int
	// overflowed says that there were too many samples to keep them all.
	overflowed bool
	// collected says that the group has been read. measuredAt is when the rest was.
	collected  bool
	measuredAt time.Duration
	// stuck lists some of the stuckAll objects and pods that its failure was waiting for.
	stuck    []Reference
	stuckAll int
}

// These bound what a repeat keeps of its steps' samples and workloads.
const (
	maxSamples   = 1 << 20
	maxWorkloads = 1 << 19
)

// AboutQueues says whether a step's workloads and capacity are measured in detail.
func AboutQueues(spec plan.Step, run timeline.RunStarted) bool {
	scaled := cmp.Or(run.TimeScale, 1) != 1 || run.SkipsIdleTime
	return spec.GroupBy != "" || metric.Limited(spec.Limits, metric.Queues) || spec.Replays || scaled && spec.Traits.Has(plan.Creates)
}

func (s *step) startMeasuring() {
	spec, scale := s.spec, cmp.Or(s.judge.run.TimeScale, 1)
	repeats := s.in.owner.orOuter(func(s *step) bool { return s.result.Times > 0 || s.overflowed })
	detailed := AboutQueues(spec, s.judge.run) && !spec.NoWait && !repeats
	if spec.NoWait && s.judge.unawaited == nil {
		s.judge.unawaited = s.world.RecordAllocation(true)
	}
	s.queues = check.Queues{
		Set: world.NewWorkloadSet(), Allocation: s.world.RecordAllocation(detailed), TimeScale: scale, GroupBy: spec.GroupBy, Limits: spec.Limits, Detailed: detailed,
	}
}

// orOuter says whether something is true of the step, which may be nil, or of one around it.
func (s *step) orOuter(is func(*step) bool) bool {
	return s != nil && (is(s) || s.in.owner.orOuter(is))
}

// takeSamples moves to the step the samples that are its own so far.
func (s *step) takeSamples() {
	traits := s.spec.Traits
	if s.spec.NoWait || !traits.Has(plan.TimesPods) && (!traits.Has(plan.Nests) || s.overflowed) {
		return
	}
	s.samples.Add(s.world.TakeSamples(s.group, world.Sampler{
		Requester: s.requester, Began: s.began, OnlyWaits: traits.Has(plan.OnlyWaits),
		// A step that is about everything leaves others' pods to one that names them, unless it would miss them.
		Awaits: s.group != s.world.All || s.orOuter(func(s *step) bool { return metric.Limited(s.spec.Limits, metric.Sampled) }),
	}))
}

// takeWorkloads moves to the step the workloads that are its own.
func (s *step) takeWorkloads() {
	spec := s.spec
	if spec.NoWait || s.queues.Set == nil {
		return
	}
	s.world.TakeWorkloads(s.queues.Set, s.group, world.Collector{
		Requester: s.requester, Began: s.began, Groups: s.orOuter(func(s *step) bool { return s.spec.GroupBy != "" }),
		Asks: spec.GroupBy != "" || metric.Limited(spec.Limits, metric.Workloads), LimitsDisruptions: metric.Limited(spec.Limits, metric.Disruptions),
		// A fault in the midst of a queue leaves its workloads to the step that waits for them.
		Awaits: s.group != s.world.All && !spec.Traits.Has(plan.Fault) && spec.Traits.Has(plan.TimesPods),
	})
}

// collect records what the step's pods and objects went through. Only the first
// call counts: a step that empties its group calls it beforehand.
func (s *step) collect() {
	if s.collected || s.setup {
		return
	}
	if s.collected = true; !s.judged {
		s.countPods(s.group.Pods)
	}
	s.takeSamples()
	s.takeArrivals()
	s.offerObjects()
	s.takeWorkloads()
	if len(s.spec.Limits) > 0 {
		s.stragglers = check.Stragglers(s.world, s.group, s.spec, s.requester, s.began)
	}
	if !s.spec.Traits.Has(plan.Nests) {
		s.result.States = stateSpans(s.group.Objects(), s.began)
	}
}

func (s *step) countPods(pods world.Counts) {
	s.result.Pods = result.Pods{Ready: pods.Ready, Completed: pods.Completed, Pending: pods.Pending, Failed: pods.Failed}
}

// measure closes all that the step measures in the cluster. Only the first call counts.
func (s *step) measure() {
	if s.measuredAt != 0 {
		return
	}
	w, out := s.world, &s.result
	s.measuredAt = w.Now
	s.collect()
	w.ForgetDeleted(s.nodes)
	out.Start, out.Seconds = metric.InSeconds(s.began), metric.InSeconds(s.ended-s.began)
	out.Latency, out.PodsPerSecond = s.samples.Latency(), s.samples.Throughput(s.began, s.ended, s.spec.Traits.Has(plan.OnlyWaits))
	out.Groups, out.Slowest = s.samples.ByGroup(s.spec.GroupBy, s.spec.Limits), s.samples.Slowest()
	w.StopRecording(s.queues.Allocation)
	s.coverWorkloads()
	s.queues.Measure(out)
	if s.queues.Detailed {
		out.NodeMap = s.queues.NodeMap(w, s.environment().Fleet(w), s.judge.run.Topology)
	}
	if failure := s.failure(); failure != nil {
		group := s.group
		if s.accounting && s.judged {
			group = w.All
		} else if !s.judged && !s.accounting {
			group = s.objects()
		}
		s.stuck, s.stuckAll = check.Stuck(group, failure)
	}
	if distortion := check.Distortion(out.Workloads); distortion != "" && !s.judge.distorted {
		s.judge.distorted = true
		s.judge.unreliable("step %s: %s", out.Name, distortion)
	}
	switch label := s.spec.GroupBy; {
	case label == "":
	case s.queues.Set == nil:
		s.judge.warn("step %s has too many workloads to group; put groupBy on a step inside it", s.spec.Name)
	case !check.HasLabel(out.Workloads) && out.Groups == nil:
		s.fail(outcome.BadInput("step %s: groupBy: none of its workloads has the label %q in its own metadata.labels", out.Name, label))
	}
}

// coverWorkloads sets the period of the step's queue measures. A step that answers for workloads covers
// them from their request until they are done, however late it waits and however their status lags.
func (s *step) coverWorkloads() {
	q := &s.queues
	q.Period = world.Span{From: s.began, To: s.ended}
	if q.Set == nil || !s.spec.Traits.Has(plan.Creates|plan.OnlyWaits) {
		return
	}
	if unawaited := s.judge.unawaited; unawaited != nil && q.Set.Since < s.began {
		q.Allocation, q.Period.From = unawaited, q.Set.Since
	}
	// A service holds its room from the moment that it has started, so that moment is part of the period.
	if done := q.Set.Done(); done > q.Period.From && (done < s.began || s.group.States[state.Running] == 0) {
		q.Period.To = min(s.ended, done)
	}
}

func (j *Judge) keepUnawaitedAllocation() {
	if j.unawaited != nil && j.branches == 0 && !j.world.HasUnawaited() {
		j.world.StopRecording(j.unawaited)
		j.unawaited, j.unawaitedLags = nil, nil
	}
}

func (s *step) unfinished() []check.Unfinished {
	return []check.Unfinished{
		check.UnfinishedPods(s.samples, s.stragglers), check.UnfinishedObjects(s.samples, s.unarrived, s.spec), s.queues.Unfinished(s.result.Workloads),
	}
}

// noteCost records what was metered outside the cluster's objects.
func (s *step) noteCost(cost timeline.Metered) {
	j, out := s.judge, &s.result
	out.Components, out.API, out.APIPods, out.Scraped, out.Controllers = cost.Components, cost.API, cost.APIPods, cost.Scraped, cost.Controllers
	out.Histograms, out.ControlPlane = cost.Histograms, cost.ControlPlane
	s.noteObjectsServed(cost)
	out.NodeUse = check.NodeUse(s.world, s.environment(), cost.From, cost.To)
	j.metered = cmp.Or(j.metered, &world.Span{From: cost.From})
	j.metered.To = max(j.metered.To, cost.To)
	if why, others := j.checkStarved(cost, "step "+out.Name); others > 0 {
		s.crowded(why, others)
		if s.behindRate {
			s.doubts = append(s.doubts, check.Backlogged(why))
		}
	}
	for _, usage := range cost.Components {
		if slices.Contains(cost.Silent, usage.Name) {
			s.doubts = append(s.doubts, check.Idle(usage.Name, usage))
		}
	}
	if s.err == nil {
		s.warnOfControllers()
	}
	s.err = cmp.Or(s.err, cost.Cause())
}

// warnOfControllers helps with a limit that is about to fail for a name which validation could not check.
func (s *step) warnOfControllers() {
	for _, limit := range s.spec.Limits {
		entry, given := metric.Lookup(limit.Metric)
		if entry.Needs&metric.Controllers == 0 {
			continue
		}
		var known []string
		for _, controller := range s.result.ControllersWithTotals() {
			if controller.Process == given[0] {
				known = append(known, controller.Name)
			}
		}
		if len(known) == 0 {
			s.judge.warn("process %s shows no controllers: it must be running, lead, and serve controller-runtime's /metrics (see its --metrics-bind-address)", given[0])
		} else if !slices.Contains(known, given[1]) {
			s.judge.warn("process %s has no controller %q; it must be %s", given[0], given[1], text.Or(known))
		}
	}
}

// adopt adds what a step inside this one, which may be nil, has measured.
func (s *step) adopt(inner *step) {
	if s == nil {
		return
	}
	s.samples.Add(inner.samples)
	if own, theirs := s.queues.Set, inner.queues.Set; own == nil || theirs == nil || own.Len()+theirs.Len() > maxWorkloads {
		s.queues.Set = nil
	} else {
		own.Adopt(theirs)
	}
	if s.overflowed || inner.overflowed || s.samples.Len() > maxSamples {
		s.dropSamples()
	}
}

// dropSamples leaves the samples to the steps inside this one, when there is no end to them.
func (s *step) dropSamples() { s.samples, s.queues.Set, s.overflowed = metric.Samples{}, nil, true }

// stateSpans lists, for each kind, the states that objects entered since a time.
func stateSpans(objects []*world.Object, since time.Duration) []result.StateSpan {
	type key struct {
		kind  string
		state state.State
	}
	var spans []result.StateSpan
	index := map[key]int{}
	for _, object := range objects {
		for _, entry := range object.History {
			if entry.At < since || object.Passive {
				continue
			}
			at := metric.InSeconds(entry.At)
			i, ok := index[key{object.Kind, entry.State}]
			if !ok {
				i, index[key{object.Kind, entry.State}] = len(spans), len(spans)
				spans = append(spans, result.StateSpan{Kind: object.Kind, State: string(entry.State), First: at, Last: at})
			}
			spans[i].Entered++
			spans[i].First, spans[i].Last = min(spans[i].First, at), max(spans[i].Last, at)
		}
	}
	slices.SortStableFunc(spans, func(a, b result.StateSpan) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.First, b.First))
	})
	return spans
}
