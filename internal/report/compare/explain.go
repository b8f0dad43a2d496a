package compare

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/report/digest"
	"github.com/scalesim/scalesim/internal/report/page"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// maxExplained bounds the steps whose change is explained.
const maxExplained = 5

func (c *change) counts() bool {
	return c.Gated && slices.Contains([]status{regressed, unclear, improved}, c.status)
}

// ChangedSteps names the steps in which a gated metric changed, the worst first.
func (c *Comparison) ChangedSteps() (steps []string) {
	for _, ch := range c.notable() {
		if ch.counts() && !slices.Contains(steps, ch.Step) {
			steps = append(steps, ch.Step)
		}
	}
	return steps
}

// explain names, for each step that changed, the phase, the controller, the client and the process that account for most of it.
func (c *Comparison) explain() (lines []string) {
	steps, notable := c.ChangedSteps(), c.notable()
	for _, name := range steps[:min(len(steps), maxExplained)] {
		// What moved against the change did not cause it.
		changed := slices.DeleteFunc(slices.Clone(notable), func(ch *change) bool { return ch.Step != name || !ch.counts() })
		s := stepSides{stepInRuns(c.Base, name), stepInRuns(c.Head, name), math.Copysign(1, changed[0].worsening()), changed}
		for _, line := range []string{s.phase(), s.controller(), s.client(), s.process()} {
			if line != "" {
				lines = append(lines, name+": "+line)
			}
		}
	}
	return lines
}

// explanation also says how to learn the client, if the runs cannot tell.
func (c *Comparison) explanation() page.Section {
	s := page.Section{Title: "What accounts for it", Items: c.explain()}
	counted := slices.ContainsFunc(c.changes, func(ch *change) bool { return ch.Needs&metric.Requests != 0 })
	if len(c.ChangedSteps()) > 0 && !counted && c.Head[0].Environment.Cluster == "embedded" {
		s.Note = "No client is named, since requests were not counted; cluster.apiCost counts them."
	}
	return s
}

// stepInRuns has, for each run that passed, the iterations of one step.
func stepInRuns(runs []result.Stored, step string) (all [][]*result.Step) {
	for _, run := range runs {
		for _, group := range digest.Groups(run.Result) {
			if group.Name == step && run.Verdict == result.Passed {
				all = append(all, group.Steps)
			}
		}
	}
	return all
}

// stepSides is one step on both sides. direction is 1 if it got worse, and -1 if better.
type stepSides struct {
	base, head [][]*result.Step
	direction  float64
	changed    []*change
}

// shift is how one part of a sum moved.
type shift struct {
	name     string
	from, to float64
}

func (s shift) by() float64 { return s.to - s.from }

// largest splits a sum into named parts, and finds the one that moved furthest in the step's direction. That takes
// more than the floor and than runs differ by. It also takes a share of the whole sum or half of the part itself, so
// that a bystander is not named, unless the part's own gated metric has changed.
func (s stepSides) largest(floor, share float64, split func(*result.Step) map[string]float64) (best shift, total float64, found bool) {
	base, head := partsByRun(s.base, split), partsByRun(s.head, split)
	if len(base) == 0 || len(head) == 0 {
		return best, 0, false
	}
	names := slices.Concat(slices.Collect(maps.Keys(base)), slices.Collect(maps.Keys(head)))
	slices.Sort(names)
	whole := 0.0
	for _, name := range slices.Sorted(maps.Keys(base)) {
		whole += digest.Median(padded(base[name], len(s.base)))
	}
	for _, name := range slices.Compact(names) {
		before, after := padded(base[name], len(s.base)), padded(head[name], len(s.head))
		part := shift{name, digest.Median(before), digest.Median(after)}
		total += part.by()
		moved := part.by() * s.direction
		noise := min(slices.Max(before)-slices.Min(before), slices.Max(after)-slices.Min(after))
		enough := min(whole*share, part.from/2)
		if slices.ContainsFunc(s.changed, func(ch *change) bool { return ch.Owner == name }) {
			enough = min(enough, part.from/10)
		}
		if moved > max(floor, enough, noise, best.by()*s.direction) {
			best, found = part, true
		}
	}
	return best, total, found
}

// partsByRun gives each part's value in each run that has it: the median of the step's iterations.
func partsByRun(runs [][]*result.Step, split func(*result.Step) map[string]float64) map[string][]float64 {
	byRun := map[string][]float64{}
	for _, steps := range runs {
		byIteration := map[string][]float64{}
		for _, step := range steps {
			for name, value := range split(step) {
				byIteration[name] = append(byIteration[name], value)
			}
		}
		for name, values := range byIteration {
			byRun[name] = append(byRun[name], digest.Median(padded(values, len(steps))))
		}
	}
	return byRun
}

// padded counts a part that is missing, such as a client that made no request, as zero.
func padded(values []float64, length int) []float64 {
	return append(values, make([]float64, length-len(values))...)
}

const (
	leastSeconds  = 0.05
	leastRequests = 10
)

func (s stepSides) phase() string {
	best, total, found := s.largest(leastSeconds, 0.05, func(step *result.Step) map[string]float64 {
		parts := map[string]float64{}
		for _, phase := range digest.Phases {
			if mean, measured := phase.Mean(step); measured {
				parts[fmt.Sprintf("%s, in which a pod waits for %s,", phase.Name, phase.Owner)] = mean
			}
		}
		return parts
	})
	if !found {
		return ""
	}
	format := metric.Seconds.Format
	return fmt.Sprintf("the phase %s went from %s to %s; a pod's whole start moved by %s", best.name, format(best.from), format(best.to), signed(total, format))
}

func (s stepSides) controller() string {
	best, _, found := s.largest(4*leastSeconds, 0.15, func(step *result.Step) map[string]float64 {
		parts := map[string]float64{}
		for _, c := range step.Controllers {
			if c.Seconds != nil {
				parts[c.Name+" of "+c.Process] = *c.Seconds
			}
		}
		return parts
	})
	if !found {
		return ""
	}
	return fmt.Sprintf("the controller %s went from %s to %s of reconciling", best.name, metric.Seconds.Format(best.from), metric.Seconds.Format(best.to))
}

func (s stepSides) client() string {
	best, total, found := s.largest(leastRequests, 0.15, func(step *result.Step) map[string]float64 {
		parts := map[string]float64{}
		for _, cost := range step.API {
			parts[cost.Client] = float64(cost.Requests)
		}
		return parts
	})
	if !found {
		return ""
	}
	format := func(n float64) string { return text.Number(int(math.Round(n))) }
	line := fmt.Sprintf("the client %s went from %s to %s requests", best.name, format(best.from), format(best.to))
	call, _, found := s.largest(0, 0, func(step *result.Step) map[string]float64 {
		parts := map[string]float64{"": 0} // a client that made no call was still measured
		for _, cost := range step.API {
			for _, call := range cost.Calls {
				if cost.Client == best.name {
					parts[strings.TrimSpace(call.Verb+" "+call.Resource)] += float64(call.Count)
				}
			}
		}
		return parts
	})
	if found {
		line += fmt.Sprintf(", led by %s (%s)", call.name, signed(call.by(), format))
	}
	return line + "; all clients together moved by " + signed(total, format)
}

func (s stepSides) process() string {
	// Even an idle process uses more CPU in a step that lasts longer.
	floor := 4 * leastSeconds
	if i := slices.IndexFunc(s.changed, func(ch *change) bool { return ch.Metric == metric.Duration }); i >= 0 {
		floor = max(floor, math.Abs(s.changed[i].worsening())/5)
	}
	best, total, found := s.largest(floor, 0.15, func(step *result.Step) map[string]float64 {
		parts := map[string]float64{}
		for _, usage := range step.Components {
			parts[usage.Name] = usage.CPUSeconds
		}
		return parts
	})
	if !found {
		return ""
	}
	format := metric.Seconds.Format
	return fmt.Sprintf("the process %s went from %s to %s of CPU time; all processes together moved by %s", best.name, format(best.from), format(best.to), signed(total, format))
}

func signed(value float64, format func(float64) string) string {
	if value < 0 {
		return "-" + format(-value)
	}
	return "+" + format(value)
}
