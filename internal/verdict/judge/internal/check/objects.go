package check

import (
	"fmt"
	"maps"
	"slices"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Held is a condition that some objects must meet at every moment of a hold. The zero value is none.
type Held struct {
	Objects *world.Group
	ID      timeline.ID
}

// breaks passes over a version that the condition has yet to be read on, which follows at the same moment.
func (h Held) breaks(object *world.Object) bool {
	if h.Objects == nil || object.IsSelection() || !h.Objects.Has(object) {
		return false
	}
	read, evaluated := object.Conditions[h.ID]
	return object.Gone || evaluated && !read.Holds
}

func (h *Hold) conditionBreaks(object *world.Object) bool {
	return !h.leaving[object] && h.held.breaks(object)
}

func (h *Hold) judgeCondition() result.Check {
	f, meet := finding{name: "objects"}, 0
	for _, object := range h.held.Objects.Objects() {
		if h.leaving[object] {
			continue
		}
		f.saw++
		read, evaluated := object.Conditions[h.held.ID]
		switch {
		case h.held.breaks(object):
		case !evaluated, read.NeedsStatus && (object.Stale || object.Behind || object.StatusPredatesFault()):
			f.noEvidence = fmt.Sprintf("the status of %s is from before its change", object)
			meet++
		default:
			meet++
		}
	}
	f.want, f.got, f.holds = text.Number(f.saw)+" that meet the condition", text.Number(meet), meet == f.saw
	if f.saw == 0 {
		f.noEvidence = "there is no object to ask"
	} else if !f.holds {
		f.noEvidence = ""
	}
	return f.check()
}

func (h *Hold) explainCondition(e *explainer) {
	for _, object := range h.held.Objects.Objects() {
		why := cause{object.Kind, conditionUnmet, "it is false"}
		if problem := object.Conditions[h.held.ID].Error; object.Gone {
			why = cause{subject: object.Kind, class: deleted}
		} else if problem != "" {
			why.message = cannotEvaluate(problem)
		}
		if h.conditionBreaks(object) {
			e.add(1, why, e.name(object.Namespace, object.Name), 0)
		}
	}
}

func cannotEvaluate(problem string) string {
	return "it cannot be evaluated: " + problem + "; test for an optional field with has()"
}

// UnfinishedObjects counts among the samples the objects that are not at their goal, with their time so far.
func UnfinishedObjects(samples metric.Samples, unarrived []metric.Arrival, step plan.Step) Unfinished {
	if len(unarrived) == 0 || len(step.Limits) == 0 {
		return Unfinished{}
	}
	all := metric.Samples{Arrived: slices.Concat(samples.Arrived, unarrived)}
	atBest := &result.Step{Latency: all.Latency(), Groups: all.ByGroup(step.GroupBy, step.Limits)}
	return Unfinished{metric.Objects, metric.Of(atBest), func(plan.Limit) string { return text.Plural(len(unarrived), "object") + " still not at the goal" }}
}

// whyNoObjects completes whyUnmeasured for a metric of objects.
func whyNoObjects(step *result.Step, entry *metric.Entry) string {
	switch {
	case entry.Needs&metric.Groups != 0 && len(step.Groups) > 0:
		return "the step has no samples of it; its groups are " + text.Few(slices.Sorted(maps.Keys(step.Groups)))
	case step.Latency.ObjectReady != nil:
		return "the step has no samples of it"
	}
	return "no object reached its goal after a request that this step answers for; a claim, or a kind without a status, needs an expect.condition"
}
