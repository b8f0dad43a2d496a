package scenario

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
)

func (b *builder) stepSpecs(key string, node *input.Node, past *history) []*stepSpec {
	if node == nil {
		return nil
	}
	if past.depth > maxStepDepth {
		b.reject(node.Position, "steps are nested more than %d deep", maxStepDepth)
		return nil
	}
	node = b.resolve(node)
	if node == nil {
		return nil
	}
	if node.Kind != input.List || len(node.Items) == 0 {
		b.reject(node.Position, "%s must be a list of at least one step", key)
		return nil
	}
	if len(past.verbs)+len(node.Items) > maxSteps {
		b.reject(node.Position, "a scenario has at most %d steps; use repeat", maxSteps)
		return nil
	}
	// Each step copies or searches what came before it.
	if !b.spend(uint64(len(node.Items)*(len(past.verbs)+len(node.Items))), node.Position) {
		return nil
	}
	var specs []*stepSpec
	for _, item := range node.Items {
		spec := b.leftOut(item)
		if spec == nil {
			b.decode("a step", item, &spec)
		}
		if spec != nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

func (b *builder) steps(node *input.Node, past *history) []plan.Step {
	var steps []plan.Step
	for _, spec := range b.stepSpecs("steps", node, past) {
		steps = append(steps, b.step(spec, past))
	}
	return steps
}

func (b *builder) step(spec *stepSpec, past *history) plan.Step {
	d := &Draft{builder: b, past: past, Step: &plan.Step{Name: spec.Name, Timeout: time.Duration(spec.Timeout)}, Subject: &Contents{}, IsBranch: spec.isBranch}
	d.readWait(spec)
	given := slices.DeleteFunc(b.verbs.names(0), func(name string) bool {
		_, written := spec.verb[name]
		return !written
	})
	switch {
	case len(given) == 1:
		d.verb = b.verbs.named(given[0])
		d.Step.Verb, d.Step.Traits = d.verb.Name, d.verb.Traits
	case len(given) > 1:
		b.Problem(spec.Node.KeyAt(given[1]), "a step has exactly one verb, and this one has %s; split it", strings.Join(given, " and "))
	case !b.silenced[spec.At(waitKey)]:
		b.Problem(spec.At(), "the step needs a verb: %s", text.Or(b.verbs.names(0)))
	}

	b.checkLabelValue("step name", spec.Name, spec.At("name"))
	if _, taken := past.verbs[spec.Name]; taken && spec.Name != "" {
		b.Problem(spec.At("name"), "there is already a step named %q", spec.Name)
	}
	if spec.When != nil && !*spec.When {
		past.verbs[spec.Name] = leftOutVerb
		return plan.Step{Name: spec.Name, Verb: d.Step.Verb, LeftOut: true}
	}
	past.verbs[spec.Name] = d.Step.Verb
	if keys := spec.verb[d.Step.Verb]; keys != nil {
		d.Step.Action = d.verb.build(d, keys)
	}
	past.finished[spec.Name] = true
	if d.Step.Traits.Has(plan.Removes) {
		past.forgetDeletedReleases()
	}

	if d.Step.Action != nil {
		d.checkWaiting(spec)
		d.Step.Expect = d.expect(spec.Expect)
		d.Step.GroupBy, d.Step.Replays = d.groupBy(spec), d.replays()
	}
	d.Step.Limits = d.limits(spec)
	return *d.Step
}

// waitKey is both a verb and a switch, which can also be set to settled.
const waitKey, settled = "wait", "settled"

func (d *Draft) readWait(spec *stepSpec) {
	if spec.Wait.Node == nil {
		return
	}
	node := d.resolve(spec.Wait.Node)
	if node == nil {
		return
	}
	if waits, isSwitch := node.Value.(bool); isSwitch {
		d.Step.NoWait = !waits
	} else if node.Text == settled {
		d.Step.NoWait, d.Step.Settles = true, true
	} else if node.Kind == input.Mapping {
		spec.readVerb(d.builder, d.verbs.named(waitKey), node)
	} else if durationSyntax.MatchString(node.Text) {
		d.reject(node.Position, "wait takes no duration; use timeout to bound a step, or sleep: %s to let time pass", node.Text)
	} else {
		d.reject(node.Position, "wait %v", mustBe("false, settled or a mapping", node))
	}
}

func (d *Draft) checkWaiting(spec *stepSpec) {
	// A timeout is real, and the time between arrivals may be skipped.
	skips := d.skipsIdleTime && d.Step.Traits.Has(plan.Creates|plan.Nests)
	if d.Step.Timeout > 0 && d.Step.Timeout <= d.Lasts && !skips {
		d.Problem(spec.At("timeout"), "the timeout must be longer than the step's duration of %s", d.Lasts)
	}
	checked := spec.Expect != nil || len(spec.Limits) > 0
	if d.Step.Traits.Has(plan.Throughout) && !checked && !d.hasOperators && !d.Follows(d.Creators()...) {
		d.Problem(spec.At(), "there is nothing to hold: no earlier step applies anything, and it has no limits; to let time pass, use sleep")
	}
	if !d.Step.NoWait {
		return
	}
	if d.Step.Settles && !d.Step.Traits.Has(plan.Creates) {
		d.Problem(spec.At(waitKey), "only %s can have wait: settled", text.Or(d.Creators()))
	} else if d.Step.Traits.Has(plan.RunsToEnd) {
		d.Problem(spec.At(waitKey), "%s always runs to its end; use parallel to do something meanwhile", d.Step.Verb)
	}
	for _, key := range []string{"expect", "limits"} {
		if value := spec.Node.Get(key); value != nil && value.Kind != input.Null {
			d.Problem(spec.Node.KeyAt(key), "%s cannot be checked with wait: false; move it to a later wait step", key)
		}
	}
}

// Branches reads steps that run at the same time.
func (d *Draft) Branches(list Steps) (steps []plan.Step) {
	b, past, node := d.builder, d.past, list.Node
	start := past.branch()
	var branches []*history
	for _, spec := range b.stepSpecs(d.Step.Verb, node, start) {
		// A sibling's name is taken, but nothing that it does can be relied on.
		branch := start.branch()
		branch.depth, branch.verbs = start.depth, past.verbs
		spec.isBranch = true
		steps = append(steps, b.step(spec, branch))
		for name := range branch.pools {
			_, before := start.pools[name]
			if _, taken := past.pools[name]; taken && !before {
				b.Problem(spec.At(), "there is already a pool named %q", name)
			}
		}
		d.checkReleasesApart(start, branch, spec.At())
		past.merge(branch)
		branches = append(branches, &history{uses: branch.uses, deletedBy: branch.deletedBy})
	}
	for _, branch := range branches {
		for _, use := range branch.uses {
			if deleter := past.deletedBy[use.target]; deleter != branch.deletedBy[use.target] {
				b.Problem(use.at, "step %q deletes the objects of %q while this step runs", deleter, use.target)
			}
		}
	}
	return steps
}

// Sequence reads steps that run once, in turn.
func (d *Draft) Sequence(list Steps) []plan.Step {
	inside := d.past.branch()
	defer d.past.merge(inside)
	return d.steps(list.Node, inside)
}

// Iterations reads steps that run a number of times, or else for a time. It
// returns what expands them for one iteration, counted from 0.
func (d *Draft) Iterations(body Steps, times int) func(iteration int) ([]plan.Step, error) {
	b, start := d.builder, d.past.branch()
	b.rehearse(body.Node, times, start, d.past)
	var carried carriedReleases
	return func(iteration int) ([]plan.Step, error) {
		later := b.fresh().with("iteration", iteration)
		branch := start.branch()
		branch.depth = start.depth
		carried.restore(iteration, branch)
		steps := later.steps(body.Node, branch)
		carried.save(iteration, branch)
		if len(later.problems) > 0 {
			later.annotate(0, "iteration", iteration)
			return nil, later.problems.Err()
		}
		return steps, nil
	}
}

// rehearse checks the first iteration, the second, which meets what the first
// left behind, and the last.
func (b *builder) rehearse(body *input.Node, times int, start, past *history) {
	iterations := []int{0, 1}
	if times == 1 {
		iterations = iterations[:1]
	} else if times > 2 {
		iterations = append(iterations, times-1)
	}
	for _, iteration := range iterations {
		before := len(b.problems)
		branch := past.branch()
		// Each iteration declares the same steps again.
		branch.verbs, branch.finished = maps.Clone(start.verbs), maps.Clone(start.finished)
		maps.DeleteFunc(branch.deletedBy, func(target, _ string) bool { return !start.finished[target] })
		b.with("iteration", iteration).steps(body, branch)
		if iteration > 0 && len(b.problems) == before && !maps.Equal(branch.verbs, past.verbs) {
			b.Problem(body.Position, "the steps' names and verbs must be the same in every iteration; results number them")
		}
		past.merge(branch)
		if len(b.problems) > before {
			b.annotate(before, "iteration", iteration)
			return
		}
	}
}

const whenKey = "when"

// leftOutVerb stands in the history for a step that is left out, so that no later step can rely on it.
const leftOutVerb = "left out by its when"

// leftOut returns a step whose condition is false, and otherwise nil. Only its
// name and verb are read: its keys may make sense only when the condition holds.
func (b *builder) leftOut(item *input.Node) *stepSpec {
	condition := item.Get(whenKey)
	if condition == nil {
		return nil
	}
	condition = b.resolve(condition)
	if condition == nil || condition.Value != false {
		return nil
	}
	spec := &stepSpec{Written: Written{item}, Name: b.TextAt(item, "name"), When: new(false), verb: map[string]any{}}
	for _, field := range item.Fields {
		if b.verbs.named(field.Key) != nil && (field.Key != waitKey || field.Value.Kind == input.Mapping) {
			spec.verb[field.Key] = nil
		}
	}
	if spec.Name == "" {
		b.reject(item.Position, `a step needs the key "name"`)
	}
	return spec
}

// checkSomethingRuns keeps a scenario from passing without having done anything.
func (b *builder) checkSomethingRuns(steps []plan.Step, at input.Position) {
	if len(steps) > 0 && !slices.ContainsFunc(steps, func(step plan.Step) bool { return !step.LeftOut }) {
		b.Problem(at, "every step is left out by its when, so the run would show nothing")
	}
}
