package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Run runs a scenario, writes its result and reports whatever the outcome, and cleans up. The
// error is why the verdict is not Passed. A scenario with a step that tries each domain runs from
// the start for each, until one does not pass: a cluster that has healed has its pods elsewhere.
func Run(ctx context.Context, t Target, planned *scenario.Plan, options RunOptions) (*result.Result, error) {
	i := slices.IndexFunc(planned.Steps, func(step plan.Step) bool { return step.Each != nil })
	if i < 0 {
		return runOnce(ctx, t, planned, options)
	}
	each := planned.Steps[i].Each
	*each = plan.Each{} // --repeat runs the same plan again
	options.turns = &turns{Each: each, step: planned.Steps[i].Name}
	for ; ; each.Turn++ {
		res, err := runOnce(ctx, t, planned, options)
		if !options.turns.goOn(err) {
			return res, err
		}
		options.turns.pass(res)
		redactedProgress{t.Progress, planned.Secrets}.Phase(fmt.Sprintf("passed with %s; next is %s (%s of %s)",
			each.Domains[each.Turn], each.Left()[0], text.Number(each.Turn+2), text.Number(len(each.Domains))))
	}
}

// turns joins the runs for each domain into one result: the last one's, with the others' step. Nil is a single run.
type turns struct {
	*plan.Each
	step string
	// passed has the step of each earlier run, until it has joined a result. unreliable is what those runs said against their timings.
	passed     []result.Step
	unreliable []string
}

// goOn says that a run which ended so is not the last, and so has no verdict to store.
func (t *turns) goOn(err error) bool { return t != nil && err == nil && len(t.Left()) > 0 }

func (t *turns) indexIn(res *result.Result) int {
	return slices.IndexFunc(res.Steps, func(step result.Step) bool { return step.Name == t.step })
}

func (t *turns) pass(res *result.Result) {
	step := res.Steps[t.indexIn(res)]
	_, domain, _ := strings.Cut(t.Domains[t.Turn], "=")
	step.Name += "-" + domain
	t.passed, t.unreliable = append(t.passed, step), append(t.unreliable, res.Unreliable...)
}

// conclude completes the last run's result, and has a failure say which domain it is about.
func (t *turns) conclude(res *result.Result, err error) error {
	if t == nil || t.goOn(err) || t.indexIn(res) < 0 {
		return err
	}
	step := &res.Steps[t.indexIn(res)]
	if failure, failed := errors.AsType[*outcome.Failure](err); failed && failure.Step == t.step && t.Turn < len(t.Domains) {
		which := "the domain is " + t.Domains[t.Turn]
		if left := t.Left(); len(left) > 0 {
			which += "; not tried: " + text.Few(left)
		}
		named := *failure
		named.Hint = strings.TrimSpace(named.Hint + "\n  " + which)
		err, step.Hint = &named, named.Hint
	}
	res.Steps, res.Unreliable = slices.Insert(res.Steps, t.indexIn(res), t.passed...), slices.Concat(t.unreliable, res.Unreliable)
	t.passed, t.unreliable = nil, nil
	return err
}
