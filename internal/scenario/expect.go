package scenario

import (
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text"
)

func (d *Draft) expect(spec *expectSpec) plan.Expect {
	b, subject := d.builder, d.Subject
	if spec == nil || len(spec.Node.Fields) == 0 {
		return plan.Expect{}
	}
	expect := plan.Expect{
		PodsReady: spec.PodsReady, PodsCompleted: spec.PodsCompleted, PodsPending: spec.PodsPending, PodsFailed: spec.PodsFailed,
		State: state.State(spec.State), Condition: spec.Condition, MayFallShort: spec.MayFallShort,
	}
	for _, target := range spec.MayFallShort {
		d.RefersTo(target, spec.At("mayFallShort"), d.Creators()...)
	}
	d.checkPodCounts(spec)
	b.Exclusive("expect", spec.Written, false, "state", "states", "condition")
	for _, key := range []string{"state", "states", "condition"} {
		switch {
		case !spec.Has(key):
		case d.Step.Traits.Has(plan.Removes):
			b.Problem(spec.Node.KeyAt(key), "%s cannot expect %s: it waits until the objects are gone", d.Step.Verb, key)
		case d.SaysGoal:
			b.Problem(spec.Node.KeyAt(key), "the wait already says what to wait for; leave out expect.%s", key)
		}
	}
	if _, err := state.CompileCondition(expect.Condition); expect.Condition != "" && err != nil {
		b.Problem(spec.At("condition"), "condition: %v", err)
	} else if expect.Condition != "" && d.Step.Traits.Has(plan.Fault) {
		b.Problem(spec.Node.KeyAt("condition"), "%s waits until the workloads recover; give it wait: false, and put the condition on a wait", d.Step.Verb)
	}
	if expect.State != "" {
		b.CheckReachable(expect.State, subject, true, spec.At("state"))
	}
	expect.States = b.stateCounts(spec, subject)
	for _, placement := range spec.Placement {
		expect.Placement = append(expect.Placement, b.placement(placement))
	}
	if reason := d.noPodsAfter(); len(expect.Placement) > 0 && reason != "" {
		b.Problem(spec.Node.KeyAt("placement"), "placement has no pods to check: %s", reason)
	}
	return expect
}

// noPodsAfter says why the step certainly ends without pods, if it does.
func (d *Draft) noPodsAfter() string {
	switch subject := d.Subject; {
	case d.Step.Traits.Has(plan.Removes):
		return d.Step.Verb + " waits until the pods are gone"
	case subject.Podless && len(subject.Kinds) == 0:
		return "no objects are left"
	case subject.Podless:
		return "a " + text.Or(subject.KindNames()) + " has no pods"
	}
	return d.Emptied
}

func (d *Draft) checkPodCounts(spec *expectSpec) {
	b, subject := d.builder, d.Subject
	counts := map[string]*int{"podsReady": spec.PodsReady, "podsCompleted": spec.PodsCompleted, "podsPending": spec.PodsPending, "podsFailed": spec.PodsFailed}
	for key, count := range counts {
		if count == nil || *count == 0 {
			continue
		}
		// Finished pods are still counted once they have been deleted.
		outlives := (key == "podsCompleted" || key == "podsFailed") && d.Step.Traits.Has(plan.Throughout) && len(subject.Kinds) == 0
		if reason := d.noPodsAfter(); reason != "" && !outlives {
			b.Problem(spec.At(key), "%s can never be %d: %s", key, *count, reason)
		} else if key == "podsCompleted" && subject.Endless {
			b.Problem(spec.At(key), "podsCompleted can never be %d: the step's pods are restarted when they exit", *count)
		}
	}
}

func (b *builder) stateCounts(spec *expectSpec, subject *Contents) map[state.State]int {
	if len(spec.States) == 0 {
		return nil
	}
	counts, total := map[state.State]int{}, 0
	for name, count := range spec.States {
		var wanted StateName
		at := spec.Node.Get("states").KeyAt(name)
		switch err := wanted.parse(computed(name, at)); {
		case err != nil:
			b.Problem(at, "a state %v", err)
		case count < 0 || count > maxStepObjects:
			b.Problem(spec.At("states", name), "%s must be from 0 to %d, not %d", name, maxStepObjects, count)
		default:
			if count > 0 {
				b.CheckReachable(state.State(wanted), subject, false, at)
			}
			counts[state.State(wanted)], total = count, total+count
		}
	}
	if subject.Objects > 0 && total > subject.Objects {
		b.Problem(spec.Node.KeyAt("states"), "states adds up to %d objects, but there are only %d", total, subject.Objects)
	}
	return counts
}

// CheckReachable refuses a state that the subject's workloads can never be in:
// any one of them if all must reach it, and otherwise none. Kinds with nothing
// to wait for, such as a ConfigMap beside a Job, are left out.
func (b *builder) CheckReachable(goal state.State, subject *Contents, all bool, at input.Position) {
	var able, unable []string
	for _, kind := range subject.Kinds {
		switch {
		case b.rules.Kind(kind.GroupKind()).Passive:
		case b.rules.CanReach(kind.GroupKind(), goal):
			able = append(able, kind.Kind)
		default:
			unable = appendNew(unable, kind.Kind)
		}
	}
	if len(able)+len(unable) == 0 && goal != state.Running && goal != state.Terminating {
		unable = subject.KindNames()
	}
	if len(unable) > 0 && (all || len(able) == 0) {
		b.Problem(at, "a %s can never be %s; leave the state out to wait for each kind's own goal, or add rules for the kind", text.Or(unable), goal)
	}
}

func (b *builder) placement(spec *placementSpec) plan.Placement {
	placement := plan.Placement{GroupBy: spec.GroupBy, AllOrNothing: spec.AllOrNothing, Within: spec.Within, Spread: spec.Spread, BindWithin: time.Duration(spec.BindWithin)}
	if spec.Has("bindWithin") && !spec.AllOrNothing {
		b.Problem(spec.At("bindWithin"), "bindWithin needs allOrNothing: true")
	}
	for key, label := range map[string]string{"groupBy": spec.GroupBy, "within": spec.Within, "spread": spec.Spread} {
		if label != "" {
			b.CheckLabelKey(key, label, spec.At(key))
		}
	}
	switch {
	case spec.MaxSkew != nil && !spec.Has("spread"):
		b.Problem(spec.At("maxSkew"), "maxSkew needs spread, the node label to spread over")
	case spec.MaxSkew != nil:
		placement.MaxSkew = *spec.MaxSkew
	case spec.Has("spread"):
		placement.MaxSkew = 1
	case !spec.AllOrNothing && !spec.Has("within") && !b.silenced[spec.At("allOrNothing")]:
		b.Problem(spec.At(), "the placement checks nothing; give it allOrNothing: true, within or spread")
	}
	return placement
}
