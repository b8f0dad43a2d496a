package finding

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The top-level steps of the audit's scenario. Those that add unrelated objects are named after their resource.
const (
	stepSample     = "sample"
	stepAlone      = "alone"
	stepSmall      = "small"
	stepGrow       = "grow"
	stepMedium     = "medium"
	stepGrowMore   = "grow-more"
	stepLarge      = "large"
	stepCycles     = "cycles"
	stepRest       = "rest"
	stepBeforeKill = "before-kill"
	stepKill       = "kill"
	stepAfterKill  = "after-kill"
	stepBadAPI     = "bad-api"
	stepRestAgain  = "rest-again"
	stepBeforeCold = "before-cold-start"
	stepColdStart  = "cold-start"
	stepDelete     = "delete"
)

var (
	// growth is every step that adds copies to a healthy operator, in order.
	growth = []string{stepSmall, stepGrow, stepMedium, stepGrowMore, stepLarge}
	// probes add the same few copies at the same pace, so only the size that they meet differs.
	probes = []string{stepSmall, stepMedium, stepLarge}
)

// run reads one result.
type run struct{ *result.Result }

// step finds one that has begun, or nil.
func (r run) step(name string) *result.Step {
	i := slices.IndexFunc(r.Steps, func(s result.Step) bool { return s.Name == name && s.Verdict != result.Skipped })
	if i < 0 {
		return nil
	}
	return &r.Steps[i]
}

// process is zero if the run did not get to start it.
func (r run) process(name string) result.Process {
	if i := slices.IndexFunc(r.Processes, func(p result.Process) bool { return p.Name == name }); i >= 0 {
		return r.Processes[i]
	}
	return result.Process{Name: name}
}

// missing names the first of some steps that has not passed, if there is one.
func (r run) missing(names ...string) string {
	for _, name := range names {
		if step := r.step(name); step == nil || step.Verdict != result.Passed {
			return name
		}
	}
	return ""
}

func (r run) passed(names ...string) bool { return r.missing(names...) == "" }

// inside lists the steps with a verb that have begun within a step, or that step itself.
func (r run) inside(name, verb string) (steps []*result.Step) {
	for i := range r.Steps {
		if s := &r.Steps[i]; s.Verb == verb && s.Verdict != result.Skipped && strings.HasPrefix(s.Name+"/", name+"/") {
			steps = append(steps, s)
		}
	}
	return steps
}

// settled is how a step left the cluster. It is zero if the step did not get that far.
func (r run) settled(name string) result.Settled {
	if steps := r.inside(name, "settle"); len(steps) > 0 && steps[len(steps)-1].Settled != nil {
		return *steps[len(steps)-1].Settled
	}
	return result.Settled{}
}

// inventory is empty if the step took none.
func (r run) inventory(name string) result.Inventory {
	return *cmp.Or(r.settled(name).Inventory, &result.Inventory{})
}

// copies counts those of the sample that some steps applied.
func (r run) copies(names ...string) int {
	objects, perCopy := 0, 1
	for _, name := range names {
		for _, step := range r.inside(name, "apply") {
			objects += step.Objects
		}
	}
	if sample := r.inside(stepSample, "apply"); len(sample) > 0 {
		perCopy = max(1, sample[0].Objects)
	}
	return objects / perCopy
}

// size counts the copies that there are after a step of the growth.
func (r run) size(name string) int { return 1 + r.copies(growth[:slices.Index(growth, name)+1]...) }

// fullSize counts the copies that there are from the last rest on.
func (r run) fullSize() int { return r.size(stepLarge) + r.copies(stepKill, stepBadAPI) }

func costOf(step *result.Step, process string) (cost result.ClientCost) {
	if step != nil {
		if i := slices.IndexFunc(step.API, func(c result.ClientCost) bool { return c.Client == process }); i >= 0 {
			return step.API[i]
		}
	}
	return cost
}

// calls lists a process's requests in a step, without those that only keep it running.
func (r run) calls(name, process string) []result.Call {
	return slices.DeleteFunc(slices.Clone(costOf(r.step(name), process).Calls), result.Call.IsHousekeeping)
}

// call is zero if the process made no such request in the step.
func (r run) call(name, process string, like result.Call) result.Call {
	for _, call := range r.calls(name, process) {
		if request(call) == request(like) {
			return call
		}
	}
	return result.Call{Verb: like.Verb, Resource: like.Resource}
}

// allCalls lists a process's requests from its start on, so one request may be there several times.
func (r run) allCalls(process result.Process) (calls []result.Call) {
	if process.Startup != nil && process.Startup.API != nil {
		calls = slices.Clone(process.Startup.API.Calls)
	}
	for i := range r.Steps {
		if !strings.Contains(r.Steps[i].Name, "/") {
			calls = append(calls, costOf(&r.Steps[i], process.Name).Calls...)
		}
	}
	return calls
}

func usageOf(step *result.Step, process string) (usage result.Usage) {
	if step != nil {
		if i := slices.IndexFunc(step.Components, func(u result.Usage) bool { return u.Name == process }); i >= 0 {
			return step.Components[i]
		}
	}
	return usage
}

// anyway is how much of an amount the process may have spent during a step with nothing to do.
// That is twice what it spent at rest, since timers fire in bursts.
func (r run) anyway(name string, amount func(step string) float64) float64 {
	for _, rest := range []string{stepRest, stepAlone} {
		if step := r.step(name); step != nil && r.passed(rest) && r.step(rest).Seconds > 0 {
			return 2 * amount(rest) / r.step(rest).Seconds * step.Seconds
		}
	}
	return 0
}

func (r run) writes(name, process string) (writes int) {
	for _, call := range r.calls(name, process) {
		if call.IsWrite() {
			writes += call.Count
		}
	}
	return writes
}

// neverActed is true if the processes had the time to act on the sample's copies, and did not.
func (r run) neverActed() bool {
	if !r.passed(stepLarge) {
		// The limit on writes at rest fails for a process that has never called the API server.
		return r.step(stepAlone) != nil && !slices.ContainsFunc(r.Processes, func(p result.Process) bool { return len(r.allCalls(p)) > 0 })
	}
	if r.settled(stepLarge).AtGoal > r.settled(stepSample).AtGoal {
		return false
	}
	// An operator that gathers changes may write once for many copies, but it then does so in most steps.
	busy := 0
	for _, name := range slices.Concat(growth, []string{stepCycles}) {
		if slices.ContainsFunc(r.Processes, func(p result.Process) bool {
			return float64(r.writes(name, p.Name)) > r.anyway(name, func(rest string) float64 { return float64(r.writes(rest, p.Name)) })
		}) {
			busy++
		}
	}
	return busy < 4
}

// busiest names the process that made the most writes in a step. Objects do not say which one works on them.
func (r run) busiest(name string) string {
	if len(r.Processes) == 0 {
		return ""
	}
	return slices.MaxFunc(r.Processes, func(a, b result.Process) int { return r.writes(name, a.Name) - r.writes(name, b.Name) }).Name
}

func request(call result.Call) string { return call.Verb + " " + call.Resource }

// short names a request as a role's rule does, without the resource's group.
func short(call result.Call) string {
	resource, subresource, _ := strings.Cut(call.Resource, "/")
	resource, _, _ = strings.Cut(resource, ".")
	return call.Verb + " " + strings.TrimSuffix(resource+"/"+subresource, "/")
}

// top lists the most frequent of some requests, which come in that order.
func top(calls []result.Call) string {
	var counted []string
	for _, call := range calls {
		counted = append(counted, text.Number(call.Count)+" "+short(call))
	}
	return text.Few(counted)
}

func mebibytes[T uint64 | float64](bytes T) string { return metric.Bytes.Format(float64(bytes)) }

func kilobytes(bytes float64) string { return about(bytes/1000) + " kB" }

// about keeps two digits, which is as many as an audit can vouch for.
func about(value float64) string {
	if value < 10 {
		return strings.TrimSuffix(fmt.Sprintf("%.1f", value), ".0")
	}
	unit := math.Pow(10, math.Floor(math.Log10(value))-1)
	return text.Number(int(math.Round(value/unit) * unit))
}

func copiesOf(n int) string {
	if n == 1 {
		return "1 copy"
	}
	return text.Number(n) + " copies"
}
