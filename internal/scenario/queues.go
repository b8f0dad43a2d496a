package scenario

import (
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/metric"
)

// creator is an action that has Copies.
type creator interface{ copies() Copies }

func (c Copies) copies() Copies { return c }

func (d *Draft) replays() bool {
	action, creates := d.Step.Action.(creator)
	return creates && action.copies().arrivals != nil
}

// groupBy checks the label that a step's workloads are split by.
func (d *Draft) groupBy(spec *stepSpec) string {
	label, at := spec.GroupBy, spec.At("groupBy")
	if !spec.Has("groupBy") || d.Unread(at) {
		return ""
	}
	before := len(d.problems)
	d.CheckLabelKey("groupBy", label, at)
	action, creates := d.Step.Action.(creator)
	switch reason := d.noWorkloads(metric.Workloads); {
	case len(d.problems) > before:
	case d.Step.NoWait:
		d.Problem(at, "groupBy has nothing to split with wait: false; move it to a later wait step")
	case reason != "":
		d.Problem(at, "groupBy has nothing to split: %s", reason)
	case creates && len(d.Subject.Kinds) > 0 && !action.copies().mayHaveLabel(label):
		d.Problem(at, "none of the step's objects has the label %q; groupBy reads their own metadata.labels, not those of their pods", label)
	}
	return label
}

// copiesSearchedForLabel bounds the search, which is spread over all the copies.
const copiesSearchedForLabel = 1000

func (c Copies) mayHaveLabel(label string) bool {
	if strings.HasPrefix(label, "scalesim/") {
		return true // those are added later
	}
	for index := 0; index < c.Count; index += 1 + (c.Count-1)/copiesSearchedForLabel {
		objects, err := c.Objects(index)
		if err != nil || slices.ContainsFunc(objects, func(object input.Object) bool { return object.GetLabels()[label] != "" }) {
			return true
		}
	}
	return false
}

// noWorkloads says why the step can have no value for a metric of workloads, if it cannot.
func (d *Draft) noWorkloads(needs metric.Need) string {
	switch step := d.Step; {
	case needs&metric.Groups != 0 && step.GroupBy == "":
		return "the step needs a groupBy"
	case step.Traits.Has(plan.Nests) && d.Lasts > 0:
		return "a " + step.Verb + " with a duration keeps no workloads; put it on a step inside"
	case !step.Traits.Has(plan.Creates):
	case d.Subject.Podless:
		return "the step's objects have no pods"
	case needs&metric.Completions != 0 && d.Subject.Endless:
		return "the step's workloads never complete"
	}
	return ""
}
