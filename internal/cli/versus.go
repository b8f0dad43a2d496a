package cli

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/report/compare"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// planSides returns the plans of base and head in turn, so that a machine that
// drifts affects both. varied names the parameter, and then those that follow from it.
func planSides(target scenario.Target, source string, f *runFlags) (plans []*scenario.Plan, varied []string, err error) {
	name, value, ok := strings.Cut(f.versus, "=")
	if !ok || name == "" {
		return nil, nil, fmt.Errorf("--versus %q must be name=value, with the base side's value of a parameter", redact.Key(f.versus))
	}
	set, err := parseSet(f.set)
	if err := errors.Join(err, checkRepeat(f.repeat, 2)); err != nil {
		return nil, nil, err
	}
	head, err := scenario.LoadFor(target, source, set, verb.Table)
	if err != nil {
		return nil, nil, err
	}
	set[name] = value
	base, err := scenario.LoadFor(target, source, set, verb.Table)
	if problems, found := errors.AsType[input.Problems](err); found {
		for i := range problems {
			problems[i].Message = strings.Replace(problems[i].Message, "--set "+name, "--versus "+name, 1)
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("on the base side:\n%w", err)
	}
	varied = []string{name}
	for _, other := range slices.Sorted(maps.Keys(head.Params)) {
		if other != name && !reflect.DeepEqual(base.Params[other], head.Params[other]) {
			varied = append(varied, other)
		}
	}
	pairs := f.repeat
	if !f.gate.flags.Changed("repeat") {
		pairs = confirmingPairs
	}
	return slices.Repeat([]*scenario.Plan{base, head}, pairs), varied, nil
}

// confirmingPairs is the most that --versus makes without --repeat. One pair
// shows no noise, so by itself it could never fail on a time, however bad.
const confirmingPairs = 3

// runsWanted is how many runs the command makes, for all that is known after these.
func (j job) runsWanted(f *runFlags, runs []result.Stored) int {
	if j.versus == nil || f.gate.flags.Changed("repeat") {
		return len(j.plans)
	}
	if len(runs) > 0 && len(runs)%2 == 0 && !j.compareSides(runs).LooksWorse() {
		return len(runs)
	}
	return len(runs)/2*2 + 2
}

func (j job) compareSides(runs []result.Stored) *compare.Comparison {
	var base, head []result.Stored
	for i, run := range runs {
		if j.isBase(i) {
			base = append(base, run)
		} else {
			head = append(head, run)
		}
	}
	return compare.Compare(base, head, j.gate)
}

func (j job) isBase(run int) bool { return j.versus != nil && run%2 == 0 }

// describeSide completes "run 3 of 10".
func (j job) describeSide(run int) string {
	if j.versus == nil {
		return ""
	}
	side := "head"
	if j.isBase(run) {
		side = "base"
	}
	return fmt.Sprintf(": %s, %s=%v", side, j.versus[0], j.plans[run].Params[j.versus[0]])
}

// warnOfSides speaks before the runs, which may take long.
func (a *app) warnOfSides(j job) {
	if j.versus == nil {
		return
	}
	if name := j.versus[0]; reflect.DeepEqual(j.plans[0].Params[name], j.plans[1].Params[name]) {
		a.progress.Warn(fmt.Sprintf("both sides have the same value of %s, so only noise will differ; --set gives head another", name))
	}
	if len(j.plans) < 2*compare.MinRuns {
		a.progress.Warn(fmt.Sprintf("fewer than %d runs a side cannot show that nothing regressed: use --repeat 5", compare.MinRuns))
	}
}

// concludeVersus makes the comparison the command's summary and report.
func (a *app) concludeVersus(j job, gate *gateFlags, dir string, runs []result.Stored) (*compare.Comparison, error) {
	comparison := j.compareSides(runs)
	var markdown, page bytes.Buffer
	err := errors.Join(comparison.Markdown(&markdown), report.ComparisonHTML(&page, comparison, linksFrom(dir)),
		atomicfile.Write(filepath.Join(dir, "comparison.md"), markdown.Bytes()),
		atomicfile.Write(filepath.Join(dir, "summary.md"), markdown.Bytes()),
		atomicfile.Write(filepath.Join(dir, "report.html"), page.Bytes()))
	if err != nil {
		return comparison, err
	}
	a.progress.Phase("results are in " + dir + "; open " + filepath.Join(dir, "report.html"))
	return comparison, a.judge(comparison, "text", "", gate)
}
