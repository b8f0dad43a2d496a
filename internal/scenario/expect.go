package scenario

import (
	"slices"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/words"
)

func (b *builder) expect(step *Step, spec *expectSpec, subject *contents) Expect {
	if spec == nil || len(spec.node.Fields) == 0 {
		return Expect{}
	}
	expect := Expect{
		PodsReady: spec.PodsReady, PodsCompleted: spec.PodsCompleted, PodsPending: spec.PodsPending, PodsFailed: spec.PodsFailed,
		State: state.State(spec.State),
	}
	b.checkPodCounts(step, spec, subject)
	b.exclusive("expect", spec.written, false, "state", "states")
	for _, key := range []string{"state", "states"} {
		wait, isWait := step.Action.(*Wait)
		switch {
		case !spec.has(key):
		case step.Verb == "delete":
			b.problem(spec.node.KeyAt(key), "delete cannot expect %s: it waits until the objects are gone", key)
		case isWait && (wait.State != "" || wait.Condition != nil):
			b.problem(spec.node.KeyAt(key), "the wait already says what to wait for; leave out expect.%s", key)
		}
	}
	if expect.State != "" {
		b.checkReachable(expect.State, subject, true, spec.at("state"))
	}
	expect.States = b.stateCounts(spec, subject)
	for _, placement := range spec.Placement {
		expect.Placement = append(expect.Placement, b.placement(placement))
	}
	if reason := noPodsAfter(step, subject); len(expect.Placement) > 0 && reason != "" {
		b.problem(spec.node.KeyAt("placement"), "placement has no pods to check: %s", reason)
	}
	return expect
}

// noPodsAfter says why the step certainly ends without pods, if it does.
func noPodsAfter(step *Step, subject *contents) string {
	scale, isScale := step.Action.(*Scale)
	switch {
	case step.Verb == "delete":
		return "delete waits until the pods are gone"
	case subject.podless && len(subject.kinds) == 0:
		return "no objects are left"
	case subject.podless:
		return "a " + words.Or(subject.kindNames()) + " has no pods"
	case isScale && scale.Replicas == 0 && subject.endless && !slices.Contains(subject.kindNames(), "DaemonSet"):
		return "the step scales to 0"
	}
	return ""
}

func (b *builder) checkPodCounts(step *Step, spec *expectSpec, subject *contents) {
	counts := map[string]*int{"podsReady": spec.PodsReady, "podsCompleted": spec.PodsCompleted, "podsPending": spec.PodsPending, "podsFailed": spec.PodsFailed}
	for key, count := range counts {
		if count == nil || *count == 0 {
			continue
		}
		// Finished pods are still counted once they have been deleted.
		outlives := (key == "podsCompleted" || key == "podsFailed") && step.Verb == "hold" && len(subject.kinds) == 0
		if reason := noPodsAfter(step, subject); reason != "" && !outlives {
			b.problem(spec.at(key), "%s can never be %d: %s", key, *count, reason)
		} else if key == "podsCompleted" && subject.endless {
			b.problem(spec.at(key), "podsCompleted can never be %d: the step's pods are restarted when they exit", *count)
		}
	}
}

func (b *builder) stateCounts(spec *expectSpec, subject *contents) map[state.State]int {
	if len(spec.States) == 0 {
		return nil
	}
	counts, total := map[state.State]int{}, 0
	for name, count := range spec.States {
		var wanted stateName
		at := spec.node.Get("states").KeyAt(name)
		switch err := wanted.parse(computed(name, at)); {
		case err != nil:
			b.problem(at, "a state %v", err)
		case count < 0 || count > maxStepObjects:
			b.problem(spec.at("states", name), "%s must be from 0 to %d, not %d", name, maxStepObjects, count)
		default:
			if count > 0 {
				b.checkReachable(state.State(wanted), subject, false, at)
			}
			counts[state.State(wanted)], total = count, total+count
		}
	}
	if subject.objects > 0 && total > subject.objects {
		b.problem(spec.node.KeyAt("states"), "states adds up to %d objects, but there are only %d", total, subject.objects)
	}
	return counts
}

// checkReachable refuses a state that the subject's workloads can never be in:
// any one of them if all must reach it, and otherwise none. Kinds with nothing
// to wait for, such as a ConfigMap beside a Job, are left out.
func (b *builder) checkReachable(goal state.State, subject *contents, all bool, at input.Position) {
	var able, unable []string
	for _, kind := range subject.kinds {
		switch {
		case b.rules.Kind(kind.GroupKind()).Passive:
		case b.rules.CanReach(kind.GroupKind(), goal):
			able = append(able, kind.Kind)
		default:
			unable = appendNew(unable, kind.Kind)
		}
	}
	if len(able)+len(unable) == 0 && goal != state.Running && goal != state.Terminating {
		unable = subject.kindNames()
	}
	if len(unable) > 0 && (all || len(able) == 0) {
		b.problem(at, "a %s can never be %s; leave the state out to wait for each kind's own goal, or add rules for the kind", words.Or(unable), goal)
	}
}

func (b *builder) placement(spec *placementSpec) Placement {
	placement := Placement{GroupBy: spec.GroupBy, AllOrNothing: spec.AllOrNothing, Within: spec.Within, Spread: spec.Spread}
	for key, label := range map[string]string{"groupBy": spec.GroupBy, "within": spec.Within, "spread": spec.Spread} {
		if label != "" {
			b.checkLabelKey(key, label, spec.at(key))
		}
	}
	switch {
	case spec.MaxSkew != nil && !spec.has("spread"):
		b.problem(spec.at("maxSkew"), "maxSkew needs spread, the node label to spread over")
	case spec.MaxSkew != nil:
		placement.MaxSkew = *spec.MaxSkew
	case spec.has("spread"):
		placement.MaxSkew = 1
	case !spec.AllOrNothing && !spec.has("within") && !b.silenced[spec.at("allOrNothing")]:
		b.problem(spec.at(), "the placement checks nothing; give it allOrNothing: true, within or spread")
	}
	return placement
}
