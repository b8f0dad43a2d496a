package engine

import (
	"cmp"
	"context"

	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// maxCohort bounds what a repeat keeps of its steps' workloads.
const maxCohort = 1 << 19

// openSurvey starts to measure workloads and capacity.
func (s *Step) openSurvey(ctx context.Context) {
	spec, scale := s.Spec, cmp.Or(s.runner.plan.TimeScale, 1)
	aboutQueues := spec.GroupBy != "" || spec.LimitsAny(metric.Queues) || spec.Replays || scale != 1 && spec.Traits.Has(scenario.Creates)
	if aboutQueues {
		s.runner.observer.LookForDevices(ctx)
	}
	s.View(func(w *world.World) {
		detailed := aboutQueues && !spec.NoWait && !s.scope.owner.repeats()
		s.survey = judge.Survey{
			Cohort: world.NewCohort(), Meter: w.OpenMeter(detailed), TimeScale: scale, GroupBy: spec.GroupBy, Limits: spec.Limits, Detailed: detailed,
		}
	})
}

// repeats says whether the step, or one around it, runs its steps several times.
func (s *Step) repeats() bool {
	return s != nil && (s.Result.Times > 0 || s.overflowed || s.scope.owner.repeats())
}

func (s *Step) groups() bool { return s != nil && (s.Spec.GroupBy != "" || s.scope.owner.groups()) }

// takeWorkloads moves to the step the workloads that are its own.
func (s *Step) takeWorkloads(w *world.World) {
	spec := s.Spec
	if spec.NoWait || s.survey.Cohort == nil {
		return
	}
	asks := spec.GroupBy != "" || spec.LimitsAny(metric.Workloads)
	w.TakeWorkloads(s.survey.Cohort, s.Group, world.Asker{
		Claim: s.claim, Began: s.began, Asks: asks, LimitsDisruptions: spec.LimitsAny(metric.Disruptions), Groups: s.groups(),
		// A fault in the midst of a queue leaves its workloads to the step that waits for them.
		Awaits: s.Group != w.All && !spec.Traits.Has(scenario.Fault) && spec.Traits.Has(scenario.TimesPods),
	})
}

// adoptWorkloads adds those of a step inside this one. It is called inside View.
func (s *Step) adoptWorkloads(inner *Step) {
	own, theirs := s.survey.Cohort, inner.survey.Cohort
	if own == nil || theirs == nil || own.Len()+theirs.Len() > maxCohort {
		s.survey.Cohort = nil
		return
	}
	own.Adopt(theirs)
}

// closeSurvey records the measures. It fails if the step's groupBy has nothing to group.
func (s *Step) closeSurvey() error {
	s.View(func(w *world.World) {
		s.survey.Period = world.Span{From: s.began, To: s.ended}
		w.CloseMeter(s.survey.Meter)
		s.survey.Measure(&s.Result)
		if s.survey.Detailed {
			s.Result.NodeMap = s.survey.NodeMap(w, s.scene().Fleet(w), s.runner.topologyLabels())
		}
	})
	if distortion := judge.Distortion(s.Result.Workloads); distortion != "" {
		s.runner.distorted.Do(func() { s.runner.unreliable("step %s: %s", s.Result.Name, distortion) })
	}
	switch label := s.Spec.GroupBy; {
	case label == "":
	case s.survey.Cohort == nil:
		s.Cluster.Warn("step %s has too many workloads to group; put groupBy on a step inside it", s.Spec.Name)
	case !judge.HasLabel(s.Result.Workloads):
		return outcome.BadInput("step %s: groupBy: none of its workloads has the label %q in its own metadata.labels", s.Result.Name, label)
	}
	return nil
}

func (r *Runner) topologyLabels() (labels []string) {
	for _, pool := range r.plan.Nodes {
		for _, level := range pool.Topology {
			labels = append(labels, level.Label)
		}
	}
	return labels
}
