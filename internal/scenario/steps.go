package scenario

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/words"
)

// The defaults of a soak, in percent.
const (
	defaultMaxSlowdown     = 50
	defaultMaxMemoryGrowth = 25
)

// minSoakIterations is a warm-up and one iteration for each third.
const minSoakIterations = 4

func (b *builder) stepSpecs(key string, node *input.Node, past *history) []*stepSpec {
	if node == nil {
		return nil
	}
	if past.depth > maxStepDepth {
		b.reject(node.Position, "repeat and parallel are nested more than %d deep", maxStepDepth)
		return nil
	}
	if node = b.resolve(node); node == nil {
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
		var spec *stepSpec
		if b.decode("a step", item, &spec); spec != nil {
			specs = append(specs, spec)
		}
	}
	return specs
}

func (b *builder) steps(node *input.Node, past *history) []Step {
	var steps []Step
	for _, spec := range b.stepSpecs("steps", node, past) {
		steps = append(steps, b.step(spec, past))
	}
	return steps
}

func (b *builder) step(spec *stepSpec, past *history) Step {
	step := Step{Name: spec.Name, Timeout: time.Duration(spec.Timeout)}
	wait := b.waitKey(spec, &step)
	var given []string
	for _, verb := range verbs {
		if verb == "wait" && wait != nil || verb != "wait" && spec.has(verb) {
			given = append(given, verb)
		}
	}
	switch {
	case len(given) == 1:
		step.Verb = given[0]
	case len(given) > 1:
		b.problem(spec.node.KeyAt(given[1]), "a step has exactly one verb, and this one has %s; split it", strings.Join(given, " and "))
	case !b.silenced[spec.at("wait")]:
		b.problem(spec.at(), "the step needs a verb: %s", words.Or(verbs))
	}

	b.checkLabelValue("step name", spec.Name, spec.at("name"))
	if _, taken := past.verbs[spec.Name]; taken && spec.Name != "" {
		b.problem(spec.at("name"), "there is already a step named %q", spec.Name)
	}
	past.verbs[spec.Name] = step.Verb
	subject := b.action(&step, spec, wait, past)
	past.finished[spec.Name] = true

	if step.Action != nil {
		b.checkWaiting(&step, spec)
		step.Expect = b.expect(&step, spec.Expect, subject)
	}
	step.Limits = b.limits(&step, spec, subject)
	return step
}

// waitKey reads the key that is both a verb and a switch. It returns the verb.
func (b *builder) waitKey(spec *stepSpec, step *Step) *waitSpec {
	if spec.Wait.node == nil {
		return nil
	}
	node := b.resolve(spec.Wait.node)
	if node == nil {
		return nil
	}
	var wait *waitSpec
	if waits, isSwitch := node.Value.(bool); isSwitch {
		step.NoWait = !waits
	} else if node.Kind == input.Mapping {
		b.decode("wait", node, &wait)
	} else if durationSyntax.MatchString(node.Text) {
		b.reject(node.Position, "wait takes no duration; use timeout to bound a step, or hold: {duration: %s} to let time pass", node.Text)
	} else {
		b.reject(node.Position, "wait %v", mustBe("false or a mapping", node))
	}
	return wait
}

// action sets step.Action, and describes the objects that the step is about.
func (b *builder) action(step *Step, spec *stepSpec, wait *waitSpec, past *history) *contents {
	nodeFault := map[string]*nodeFaultSpec{"failNodes": spec.FailNodes, "deleteNodes": spec.DeleteNodes, "cordon": spec.Cordon, "drain": spec.Drain}[step.Verb]
	undo := map[string]*undoSpec{"healNodes": spec.HealNodes, "uncordon": spec.Uncordon}[step.Verb]
	podFault := map[string]*podFaultSpec{"killPods": spec.KillPods, "evictPods": spec.EvictPods, "crashPods": spec.CrashPods}[step.Verb]
	switch {
	case step.Verb == "":
	case spec.Apply != nil:
		return b.apply(step, spec.Apply, past)
	case spec.Scale != nil:
		return b.scale(step, spec.Scale, past)
	case spec.Patch != nil:
		return b.patch(step, spec.Patch, past)
	case spec.Delete != nil:
		return b.delete(step, spec.Delete, past)
	case wait != nil:
		return b.wait(step, wait, past)
	case spec.Hold != nil:
		return b.hold(step, spec.Hold, past)
	case podFault != nil:
		return b.podFault(step, podFault, past)
	case spec.Churn != nil:
		return b.churn(step, spec.Churn, past)
	case spec.Repeat != nil:
		step.Action = b.repeat(spec.Repeat, past)
	case step.Verb == "parallel":
		step.Action = b.parallel(spec.Parallel.node, past)
	case spec.Exec != nil:
		step.Action = b.exec(spec.Exec)
	case spec.Restart != nil:
		step.Action = b.restart(spec.Restart)
	case spec.AddNodes != nil:
		step.Action = &AddNodes{b.pool(spec.AddNodes, past)}
	case nodeFault != nil:
		step.Action = b.nodeFault(nodeFault, past)
	case undo != nil:
		step.Action = b.undo(step.Verb, undo, past)
	}
	return &contents{}
}

// plannedDuration is how long an action goes on by design.
func plannedDuration(action Action) time.Duration {
	switch action := action.(type) {
	case *Hold:
		return action.Duration
	case *Churn:
		return action.Duration
	case *Repeat:
		return action.Duration
	}
	return 0
}

func (b *builder) checkWaiting(step *Step, spec *stepSpec) {
	lasts := plannedDuration(step.Action)
	if step.Timeout > 0 && step.Timeout <= lasts {
		b.problem(spec.at("timeout"), "the timeout must be longer than the step's duration of %s", lasts)
	}
	if !step.NoWait {
		return
	}
	if slices.Contains([]string{"hold", "repeat", "parallel", "exec"}, step.Verb) {
		b.problem(spec.at("wait"), "%s always runs to its end; use parallel to do something meanwhile", step.Verb)
	}
	for _, key := range []string{"expect", "limits"} {
		if value := spec.node.Get(key); value != nil && value.Kind != input.Null {
			b.problem(spec.node.KeyAt(key), "%s cannot be checked with wait: false; move it to a later wait step", key)
		}
	}
}

func (b *builder) parallel(node *input.Node, past *history) *Parallel {
	parallel := &Parallel{}
	start := past.branch()
	var branches []*history
	for _, spec := range b.stepSpecs("parallel", node, start) {
		// A sibling's name is taken, but nothing that it does can be relied on.
		branch := start.branch()
		branch.depth, branch.verbs = start.depth, past.verbs
		parallel.Steps = append(parallel.Steps, b.step(spec, branch))
		for name := range branch.pools {
			_, before := start.pools[name]
			if _, taken := past.pools[name]; taken && !before {
				b.problem(spec.at(), "there is already a pool named %q", name)
			}
		}
		past.merge(branch)
		branches = append(branches, &history{uses: branch.uses, deletedBy: branch.deletedBy})
	}
	for _, branch := range branches {
		for _, use := range branch.uses {
			if deleter := past.deletedBy[use.target]; deleter != branch.deletedBy[use.target] {
				b.problem(use.at, "step %q deletes the objects of %q while this step runs", deleter, use.target)
			}
		}
	}
	return parallel
}

func (b *builder) repeat(spec *repeatSpec, past *history) *Repeat {
	b.exclusive("repeat", spec.written, true, "times", "duration")
	repeat := &Repeat{Times: spec.Times, Duration: time.Duration(spec.Duration)}
	if soak := spec.Soak; soak != nil {
		repeat.Soak = &Soak{defaultMaxSlowdown, defaultMaxMemoryGrowth, soak.MaxLeakedObjects}
		if soak.MaxSlowdown != nil {
			repeat.Soak.MaxSlowdown = float64(*soak.MaxSlowdown)
		}
		if soak.MaxMemoryGrowth != nil {
			repeat.Soak.MaxMemoryGrowth = float64(*soak.MaxMemoryGrowth)
		}
		if spec.Times > 0 && spec.Times < minSoakIterations {
			b.problem(spec.at("times"), "a soak needs at least %d iterations: a warm-up, then an early, a middle and a late part", minSoakIterations)
		}
	}

	start := past.branch()
	repeat.Steps = func(iteration int) ([]Step, error) {
		later := b.fresh().with("iteration", iteration)
		branch := start.branch()
		branch.depth = start.depth
		steps := later.steps(spec.Steps.node, branch)
		if len(later.problems) > 0 {
			later.annotate(0, "iteration", iteration)
			return nil, later.problems.Err()
		}
		return steps, nil
	}
	b.rehearse(spec, start, past)
	return repeat
}

// rehearse checks the first iteration, the second, which meets what the first
// left behind, and the last.
func (b *builder) rehearse(spec *repeatSpec, start, past *history) {
	iterations := []int{0, 1}
	if spec.Times == 1 {
		iterations = iterations[:1]
	} else if spec.Times > 2 {
		iterations = append(iterations, spec.Times-1)
	}
	for _, iteration := range iterations {
		before := len(b.problems)
		branch := past.branch()
		// Each iteration declares the same steps again.
		branch.verbs, branch.finished = maps.Clone(start.verbs), maps.Clone(start.finished)
		maps.DeleteFunc(branch.deletedBy, func(target, _ string) bool { return !start.finished[target] })
		b.with("iteration", iteration).steps(spec.Steps.node, branch)
		if iteration > 0 && len(b.problems) == before && !maps.Equal(branch.verbs, past.verbs) {
			b.problem(spec.at("steps"), "the steps' names and verbs must be the same in every iteration; results number them")
		}
		past.merge(branch)
		if len(b.problems) > before {
			b.annotate(before, "iteration", iteration)
			return
		}
	}
}
