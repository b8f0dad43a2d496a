package compare

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// chance is a set of reasons why runs of one scenario may do different amounts of work.
type chance uint

const (
	// faulted: a fault or a preemption has hit whichever pods happened to be there.
	faulted chance = 1 << iota
	// unawaited: pods were on their way when a step ended, so any later step may see them arrive.
	unawaited
	// timed: a repeat has run for as many iterations as fitted into its time.
	timed
	// unsettled: this very step ended with pods on their way.
	unsettled
	// borrowed: the step counted pods that others were still changing. Those steps answer for them.
	borrowed
)

// amount is one measure of a step's work, with the reasons that excuse a difference in it.
type amount struct {
	name    string
	excused chance
	of      func(*result.Step) int
}

var amounts = []amount{
	{"objects", timed, func(s *result.Step) int { return s.Objects }},
	{"victims", timed, victims},
	{"pods", unsettled | borrowed, func(s *result.Step) int { return s.Pods.Ready + s.Pods.Pending }},
	{"completed pods", unsettled | borrowed | timed, func(s *result.Step) int { return s.Pods.Completed }},
	{"latency samples", faulted | unawaited | borrowed | timed, func(s *result.Step) int { return s.Latency.Pods() }},
}

func victims(step *result.Step) int {
	if step.Fault == nil {
		return 0
	}
	return step.Fault.Victims
}

// ran is one step of the scenario in one run; in a repeat, its first iteration.
type ran struct {
	*result.Step
	run *result.Result
}

// differentWork finds the traces of a scenario that kept its name and parameters but now does other work.
func differentWork(base, head []result.Stored) []string {
	found := differences(base, head, property{"the number of nodes", func(r *result.Result) string { return strconv.Itoa(r.Nodes) }})
	steps := map[string][]ran{}
	for _, run := range slices.Concat(base, head) {
		for _, group := range digest.Groups(run.Result) {
			steps[group.Name] = append(steps[group.Name], ran{group.Steps[0], run.Result})
		}
	}
	var shared []string
	// Steps inside one parallel or repeat disturb each other, so chances go by the outermost step.
	chances, sofar := map[string]chance{}, chance(0)
	for _, group := range digest.Groups(base[0].Result) {
		switch runs := steps[group.Name]; {
		case len(runs) == len(base)+len(head):
			shared = append(shared, group.Name)
			sofar |= chancesIn(runs) &^ unsettled
			chances[outermost(group.Name)] = sofar
		case len(runs) >= len(base) && runs[len(base)-1].run == base[len(base)-1].Result:
			found = append(found, fmt.Sprintf("step %s is in every base run, but missing from head", group.Name))
		}
	}
	for _, name := range shared {
		runs := steps[name]
		asked := property{"step " + name, func(r *result.Result) string {
			return describeStep(runs[slices.IndexFunc(runs, func(step ran) bool { return step.run == r })], runs)
		}}
		if edits := differences(base, head, asked); edits != nil {
			found = append(found, edits...)
			continue
		}
		excuses := chances[outermost(name)] | chancesIn(runs)
		if countsOthersPods(runs, excuses) {
			excuses |= borrowed
		}
		for _, amount := range amounts {
			counts := make([]float64, len(runs))
			for i, step := range runs {
				counts[i] = float64(amount.of(step.Step))
			}
			if before, after := counts[:len(base)], counts[len(base):]; amount.excused&excuses == 0 && apart(before, after) {
				found = append(found, fmt.Sprintf("step %s did different work: %s %s in base, %s in head",
					name, text.Number(int(digest.Median(before))), amount.name, text.Number(int(digest.Median(after)))))
				break
			}
		}
	}
	return found
}

// countsOthersPods reports whether a step's count of pods depends on how far other steps' work had got when it ended.
func countsOthersPods(runs []ran, chances chance) bool {
	step := runs[0]
	inParallel := slices.ContainsFunc(step.run.Steps, func(outer result.Step) bool {
		return outer.Verb == "parallel" && strings.HasPrefix(step.Name, outer.Name+"/")
	})
	jobs := slices.ContainsFunc(runs, func(other ran) bool { return other.Pods.Completed > 0 })
	switch step.Verb {
	case "apply":
		return false
	case "wait", "scale", "patch": // these wait for the pods that they count
		return inParallel
	case "hold", "sleep", "parallel", "repeat", "steps":
		return inParallel || jobs
	}
	return inParallel || jobs || chances&unawaited != 0
}

func outermost(name string) string {
	name, _, _ = strings.Cut(name, "/")
	return name
}

// describeStep says what the scenario asked of a step, which must be exactly the same in all runs.
func describeStep(step ran, all []ran) string {
	switch count, _ := iterations(step); {
	case step.Verb == "apply":
		return "apply of " + text.Plural(step.Objects, "object")
	case count > 0 && !boundedByTime(all):
		return text.Plural(count, "iteration")
	}
	return "verb " + strconv.Quote(step.Verb)
}

func chancesIn(runs []ran) (found chance) {
	first, _ := iterations(runs[0])
	for _, step := range runs {
		if victims(step.Step) > 0 || step.Workloads != nil && step.Workloads.Preemptions+step.Workloads.Evictions > 0 {
			found |= faulted
		}
		// Older results do not say NoWait, but then pods are Pending that nothing expected.
		expects := slices.ContainsFunc(step.Checks, func(c result.Check) bool { return c.Kind() == "expect" })
		nothingYet := step.Objects > 0 && step.Pods == result.Pods{} && step.Latency.Pods() == 0
		switch {
		case step.NoWait || step.Pods.Pending > 0 && !expects:
			found |= unsettled | unawaited
		case nothingYet && slices.ContainsFunc(runs, func(other ran) bool { return other.Pods != result.Pods{} }):
			found |= unsettled
		}
		if count, _ := iterations(step); count != first {
			found |= timed
		}
	}
	return found
}

// iterations counts those of a repeat, and says how far into the step the last began.
func iterations(step ran) (count int, lastBegan float64) {
	if step.Verb != "repeat" {
		return 0, 0
	}
	for i := range step.run.Steps {
		if inner, ok := strings.CutPrefix(step.run.Steps[i].Name, step.Name+"/"); ok {
			if index, err := strconv.Atoi(outermost(inner)); err == nil && index >= count {
				count, lastBegan = index+1, step.run.Steps[i].Start-step.Start
			}
		}
	}
	for _, cycle := range step.Cycles {
		count = max(count, cycle.Iteration+1)
	}
	return count, lastBegan
}

// boundedByTime reports whether one time limit could have ended the repeat in
// every run: none began an iteration after another had already ended.
func boundedByTime(runs []ran) bool {
	latest, shortest := 0.0, math.Inf(1)
	for _, step := range runs {
		if step.Times > 0 {
			return false
		}
		count, began := iterations(step)
		// Two iterations' worth bounds it too, for results whose steps have no start times.
		latest, shortest = max(latest, began, step.Seconds*(1-2/float64(count))), min(shortest, step.Seconds)
	}
	return latest <= shortest
}

// slack is the share by which a count may differ when too few runs show whether it is steady.
const slack = 0.05

// apart reports whether two sides' counts differ by more than they vary.
func apart(base, head []float64) bool {
	spread := func(counts []float64) float64 { return slices.Max(counts) - slices.Min(counts) }
	from, to := digest.Median(base), digest.Median(head)
	if min(len(base), len(head)) >= MinRuns && spread(base)+spread(head) == 0 {
		return from != to
	}
	return math.Abs(to-from) > max(spread(base), spread(head))+slack*max(from, to)
}
