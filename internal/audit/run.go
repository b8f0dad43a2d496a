package audit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/audit/finding"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// scenarioName stands in messages for the file that the scenario does not have.
const scenarioName = "(the scenario of --print)"

// Plan reads the main run's scenario, and refuses what cannot work on the target.
func (a *Audit) Plan(ctx context.Context, t lifecycle.Target) (*scenario.Plan, error) {
	source, err := a.Scenario()
	if err != nil {
		return nil, err
	}
	return load(ctx, t, source)
}

func load(ctx context.Context, t lifecycle.Target, source []byte) (*scenario.Plan, error) {
	planned, err := scenario.ParseFor(t.ChartClusterForRun(ctx), scenarioName, source, nil, verb.Table)
	if err != nil {
		return nil, err
	}
	return planned, lifecycle.CheckRun(t, planned, false)
}

// Run makes the main run and those that it calls for, and writes the result and its reports
// into dir. The error is why the verdict is not Passed.
func (a *Audit) Run(ctx context.Context, t lifecycle.Target, planned *scenario.Plan, dir string) (*result.Result, error) {
	res, runErr := lifecycle.Run(ctx, counting(t, planned), planned, lifecycle.RunOptions{OutDir: dir, Unfinished: "the audit has not drawn its findings yet"})
	if runErr == nil {
		res.Verdict, res.Reason = result.Passed, ""
	}
	res.Warnings = slices.DeleteFunc(res.Warnings, isAboutWaiting)
	runs, suspects, ran := finding.Runs{Main: res, Further: map[string]*result.Result{}}, finding.Suspects(res), res.Verdict
	for _, suspect := range suspects {
		if ctx.Err() != nil || ran == result.Error {
			break
		}
		t.Progress.Phase(suspect.String())
		further := a.runFurther(ctx, t, suspect)
		runs.Further[suspect.Step()], res.Seconds = further, res.Seconds+further.Seconds
	}
	if cause := context.Cause(ctx); cause != nil && runErr == nil && len(runs.Further) < len(suspects) || errors.Is(cause, outcome.ErrInterrupted) {
		runErr, ran = cause, outcome.VerdictOf(cause)
		res.Verdict, res.Reason = ran, cause.Error()
	}
	finding.Conclude(runs)
	if err := report.WriteAll(dir, res); err != nil {
		res.Verdict, res.Reason = result.Error, err.Error()
		return res, err
	}
	switch res.Verdict {
	case result.Passed:
		return res, nil
	case result.Failed:
		return res, &outcome.Failure{Reason: res.Reason}
	case ran:
		return res, runErr
	}
	return res, errors.New(res.Reason)
}

// runFurther keeps nothing but the result, since a second result.json among the audit's files would be taken for another audit.
func (a *Audit) runFurther(ctx context.Context, t lifecycle.Target, suspect finding.Suspect) *result.Result {
	failed := func(err error) *result.Result { return &result.Result{Verdict: result.Error, Reason: err.Error()} }
	source, err := a.scenarioFor(suspect)
	if err != nil {
		return failed(err)
	}
	planned, err := load(ctx, t, source)
	if err != nil {
		return failed(err)
	}
	dir, err := os.MkdirTemp("", "scalesim-audit-")
	if err != nil {
		return failed(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	res, _ := lifecycle.Run(ctx, counting(t, planned), planned, lifecycle.RunOptions{OutDir: dir}) // the result has the error
	return res
}

// counted shows how far a run has come, in place of the pods that each step leaves.
type counted struct {
	engine.Progress
	steps []plan.Step
}

func counting(t lifecycle.Target, planned *scenario.Plan) lifecycle.Target {
	t.Progress = counted{t.Progress, planned.Steps}
	return t
}

func (c counted) Phase(line string) {
	name, _, _ := strings.Cut(line, ":")
	if i := slices.IndexFunc(c.steps, func(step plan.Step) bool { return step.Name == name }); i >= 0 {
		line = fmt.Sprintf("step %d of %d: %s %s", i+1, len(c.steps), name, line[strings.LastIndex(line, " ")+1:])
	}
	c.Progress.Phase(line)
}

func (c counted) Warn(warning string) {
	if !isAboutWaiting(warning) {
		c.Progress.Warn(warning)
	}
}

// isAboutWaiting picks a run's advice on a key that the user has not written. The findings say what a sample with no goal leaves open.
func isAboutWaiting(warning string) bool { return strings.Contains(warning, " has wait: false") }
