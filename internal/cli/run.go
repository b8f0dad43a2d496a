package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxRuns bounds --repeat and the values of --sweep.
const maxRuns = 1000

type runFlags struct {
	target                  *targetFlags
	gate                    *gateFlags
	output                  *outputFlag
	set                     []string
	out                     string
	keep, record, pause     bool
	repeat                  int
	baseline, sweep, versus string
}

func (a *app) runCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Run a scenario file or a bundled scenario, and give a verdict",
		Long: `Runs a scenario on a cluster of its own, writes result.json, junit.xml,
summary.md and report.html, and cleans up. --name runs it on a cluster left by
"scalesim up", and --kubeconfig or --context on an existing one.`,
		Example: `  scalesim run smoke
  scalesim run web.yaml --set replicas=500 --out results
  scalesim run density --repeat 5 --baseline main-results
  scalesim run operator.yaml --set manager=./head --versus manager=./base --repeat 5
  scalesim run density --sweep nodes=100,300,1000`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeScenarios,
	}
	f := &runFlags{target: addTargetFlags(command).withInstall().withProfile(), gate: addGateFlags(command), output: addOutputFlag(command, "text", "json")}
	flags := command.Flags()
	flags.StringArrayVar(&f.set, "set", nil, "override a parameter, as name=value; repeatable")
	flags.StringVar(&f.out, "out", "scalesim-results", "where results go; earlier ones there move to its previous/ folder")
	flags.BoolVar(&f.keep, "keep", false, "leave the cluster and its objects running")
	flags.BoolVar(&f.record, "record", false, "save timeline.jsonl for replay, and every distinct status of the workloads to recording.jsonl")
	flags.IntVar(&f.repeat, "repeat", 1, "run this many times, or this many a side with --versus, which by default makes up to 3 while head looks worse")
	flags.StringVar(&f.baseline, "baseline", "", "compare with the results in this folder, and fail on a regression")
	flags.StringVar(&f.sweep, "sweep", "", "run once for each value of one parameter, as name=v1,v2,v3")
	flags.StringVar(&f.versus, "versus", "", "also run a base side with this name=value, in turn, and fail on a regression from it")
	flags.BoolVar(&f.pause, "pause-on-failure", false, "after a failure, leave the cluster and the processes running until Enter or Ctrl-C")
	command.RunE = a.do(func(ctx context.Context, args []string) error { return a.run(ctx, command.Context(), args[0], f) })
	return command
}

// job is everything that `run` has checked before it starts a cluster.
type job struct {
	target lifecycle.Target
	plans  []*scenario.Plan
	sweep  string
	// versus names the parameters that differ between two sides. Then plans alternate, base first.
	versus   []string
	baseline []result.Stored
	gate     compare.Options
}

func (a *app) prepareRun(ctx context.Context, source string, f *runFlags) (j job, err error) {
	hasVersus := f.gate.flags.Changed("versus")
	if hasVersus && f.sweep+f.baseline != "" {
		return j, outcome.BadInput("--versus makes a base side of its own, so it goes with neither --baseline nor --sweep")
	}
	var targetErr, gateErr, plansErr, baselineErr error
	j.target, targetErr = a.target(f.target)
	j.gate, gateErr = f.gate.options()
	if hasVersus {
		j.plans, j.versus, plansErr = planSides(j.target.ChartClusterForRun(ctx), source, f)
	} else {
		j.plans, j.sweep, plansErr = loadPlans(j.target.ChartClusterForRun(ctx), source, f)
	}
	if errors.Is(plansErr, lifecycle.ErrDiscovery) && targetErr == nil {
		return j, plansErr
	}
	if f.baseline != "" {
		j.baseline, baselineErr = result.LoadAll(f.baseline)
	}
	if err := errors.Join(targetErr, gateErr, plansErr, baselineErr); err != nil {
		return j, asInput(err)
	}
	switch {
	case f.keep && len(j.plans) > 1:
		return j, outcome.BadInput("--keep would leave a cluster for every run: use it with one run only")
	case f.gate.strict && f.baseline == "" && !hasVersus:
		return j, outcome.BadInput("--strict is about a comparison, so it needs --baseline or --versus")
	case f.baseline != "" && j.sweep != "":
		return j, outcome.BadInput("--baseline compares runs with equal parameters, which a --sweep does not have")
	}
	j.target = j.target.ForComparison(j.plans, j.baseline)
	for _, plan := range j.plans {
		if err := lifecycle.CheckRun(j.target, plan, f.keep); err != nil {
			return j, err
		}
	}
	return j, nil
}

func parseSet(pairs []string) (map[string]string, error) {
	set := map[string]string{}
	for _, pair := range pairs {
		name, value, ok := strings.Cut(pair, "=")
		if !ok || name == "" {
			return nil, outcome.BadInput("--set %q must be name=value", redact.Key(pair))
		}
		set[name] = value
	}
	return set, nil
}

// loadPlans returns a plan for each run. A repeated sweep goes round its values,
// so that a machine that slows down meanwhile does not bend the curve.
func loadPlans(target scenario.Target, source string, f *runFlags) (plans []*scenario.Plan, swept string, err error) {
	set, err := parseSet(f.set)
	if err != nil {
		return nil, "", err
	}
	variants := []map[string]string{set}
	if f.sweep != "" {
		name, list, _ := strings.Cut(f.sweep, "=")
		values := strings.Split(list, ",")
		if _, alsoSet := set[name]; name == "" || len(values) < 2 || alsoSet {
			return nil, "", fmt.Errorf("--sweep %q must be name=v1,v2,... for a parameter that --set leaves alone", redact.Key(f.sweep))
		}
		variants, swept = nil, name
		for _, value := range values {
			variant := maps.Clone(set)
			variant[name] = strings.TrimSpace(value)
			variants = append(variants, variant)
		}
	}
	if err := checkRepeat(f.repeat, len(variants)); err != nil {
		return nil, "", err
	}
	for _, variant := range variants {
		plan, err := scenario.LoadFor(target, source, variant, verb.Table)
		if err != nil {
			return nil, "", err
		}
		plans = append(plans, plan)
	}
	return slices.Repeat(plans, f.repeat), swept, nil
}

func checkRepeat(repeat, variants int) error {
	if repeat < 1 || repeat > maxRuns/variants {
		return fmt.Errorf("--repeat must be at least 1, and give at most %s runs", text.Number(maxRuns))
	}
	return nil
}

// run takes two contexts: ctx ends at --timeout or an interrupt, and untimed only at the latter.
func (a *app) run(ctx, untimed context.Context, source string, f *runFlags) error {
	if err := a.useFormat(f.output); err != nil {
		return err
	}
	j, err := a.prepareRun(ctx, source, f)
	if err != nil {
		return err
	}
	a.warnOfSides(j)
	a.beginChanges()
	out, err := lifecycle.OpenOutput(f.out, lifecycle.Contents{
		Runs: len(j.plans), Recording: f.record, Comparison: j.baseline != nil || j.versus != nil, Versus: j.versus != nil,
	})
	if err != nil {
		return err
	}
	defer out.Close()
	if out.Dir != filepath.Clean(f.out) {
		a.progress.Warn(fmt.Sprintf("another run is writing to %s, so this one writes to %s", f.out, out.Dir))
	}

	var runs []result.Stored
	var worst error
	for i, plan := range j.plans {
		dir, wanted := out.Dir, j.runsWanted(f, runs)
		if i == wanted {
			break
		}
		if len(j.plans) > 1 {
			a.progress.Phase(fmt.Sprintf("run %d of %d", i+1, wanted) + j.describeSide(i))
			if dir, err = out.RunDir(i + 1); err != nil {
				return err
			}
		}
		options := lifecycle.RunOptions{OutDir: dir, Keep: f.keep, Record: f.record, Sweep: j.sweep, Versus: j.versus}
		var printErr error
		printed := false
		show := func(res *result.Result) {
			a.progress.clear()
			printed, printErr = true, report.Text(a.Out, res, useColor(a.Out))
		}
		if f.pause {
			options.Pause = func(res *result.Result, paused lifecycle.Paused) {
				show(res)
				a.pause(ctx, untimed, paused, dir)
			}
		}
		res, err := lifecycle.Run(ctx, j.target, plan, options)
		runs = append(runs, result.Stored{Path: filepath.Join(dir, result.FileName), Result: res})
		if !printed && (len(j.plans) == 1 || err != nil) {
			show(res)
		}
		if printErr != nil {
			return printErr
		}
		// Later runs still say something after a failed expectation, but not after an error.
		_, failed := errors.AsType[*outcome.Failure](err)
		stop := err != nil && (!failed || ctx.Err() != nil)
		// Exit 1 would blame head for the base's failure, so that is the comparison's to judge.
		if err != nil && (!failed || !j.isBase(i)) {
			worst = err
		}
		if stop {
			break
		}
	}
	a.progress.clear()
	comparison, err := a.conclude(j, f.gate, out.Dir, runs)
	var document any = runs[0].Result
	if len(j.plans) > 1 || j.baseline != nil {
		set := newRunSet(runs)
		set.Verdict, set.Comparison = outcome.VerdictOf(cmp.Or(worst, err)), comparison
		document = set
	}
	err = cmp.Or(a.printJSON(document), err)
	if worst != nil {
		if err != nil && exitCode(err) == exitEnvironment {
			a.progress.Warn(err.Error())
		}
		if sameDestination(a.Out, a.Err) {
			return reported{worst}
		}
		return worst
	}
	return err
}

// conclude sums up the runs, and judges them against the baseline if there is one.
func (a *app) conclude(j job, gate *gateFlags, dir string, runs []result.Stored) (*compare.Comparison, error) {
	if j.versus != nil {
		return a.concludeVersus(j, gate, dir, runs)
	}
	var summary bytes.Buffer
	var errs []error
	if len(j.plans) == 1 {
		errs = append(errs, report.Markdown(&summary, runs[0].Result))
	} else {
		var page bytes.Buffer
		errs = append(errs, report.HistoryText(a.Out, runs), report.HistoryMarkdown(&summary, runs), report.HistoryHTML(&page, runs),
			atomicfile.Write(filepath.Join(dir, "summary.md"), summary.Bytes()),
			atomicfile.Write(filepath.Join(dir, "report.html"), page.Bytes()))
	}
	if err := report.AppendGitHubSummary(summary.Bytes()); err != nil {
		a.progress.Warn(err.Error())
	}
	if _, err := os.Stat(filepath.Join(dir, "report.html")); err == nil {
		a.progress.Phase("results are in " + dir + "; open " + filepath.Join(dir, "report.html"))
	}
	if err := errors.Join(errs...); err != nil || j.baseline == nil {
		return nil, err
	}
	comparison := compare.Compare(j.baseline, runs, j.gate)
	for name, format := range map[string]string{"comparison.md": "markdown", lifecycle.ComparisonPage: "html"} {
		if err := a.writeComparison(comparison, format, filepath.Join(dir, name), gate); err != nil {
			return comparison, err
		}
	}
	return comparison, a.judge(comparison, "text", "", gate)
}
