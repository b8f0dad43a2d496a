package check

import (
	"cmp"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
)

// Reason says where one workload stands in relation to a goal, and why.
type Reason string

// The reasons for which a workload needs no more waiting.
const (
	AtGoal           Reason = "AtGoal"
	ConditionMet     Reason = "ConditionMet"
	PassedState      Reason = "PassedState"
	PendingAsPlanned Reason = "PendingAsPlanned"
	DeleteRequested  Reason = "DeleteRequested"
	AcceptedEarlier  Reason = "AcceptedEarlier"
	NothingToAwait   Reason = "NothingToAwait"
	DaemonInOutage   Reason = "DaemonInOutage"
	AtRest           Reason = "AtRest"
	Starting         Reason = "Starting"
	Bystander        Reason = "Bystander"
	RunsAgain        Reason = "RunsAgain"
)

// The reasons for which it is short, but may yet get there.
const (
	OtherState      Reason = "OtherState"
	ConditionUnmet  Reason = "ConditionUnmet"
	StaleStatus     Reason = "StaleStatus"
	PodsNotReady    Reason = "PodsNotReady"
	PodsNotEnded    Reason = "PodsNotEnded"
	PodsMiscounted  Reason = "PodsMiscounted"
	PodsOutdated    Reason = "PodsOutdated"
	PodsOnLostNodes Reason = "PodsOnLostNodes"
	StillChanging   Reason = "StillChanging"
	LeavingQuery    Reason = "LeavingQuery"
	AutoscalerDue   Reason = "AutoscalerDue"
	SelectsNothing  Reason = "SelectsNothing"
)

// The reasons for which it cannot be judged.
const (
	ConditionUnknown Reason = "ConditionUnknown"
	NoStatus         Reason = "NoStatus"
	NoRuleMatches    Reason = "NoRuleMatches"
)

// The reasons for which it can no longer get there.
const (
	Deleted Reason = "Deleted"
	Failed  Reason = "Failed"
)

// standing is what a reason amounts to.
type standing int

const (
	short standing = iota
	there
	unknown
	lost
	standings
)

func (r Reason) standing() standing {
	switch r {
	case AtGoal, ConditionMet, PassedState, PendingAsPlanned, DeleteRequested, AcceptedEarlier, NothingToAwait, DaemonInOutage, AtRest, Starting, Bystander, RunsAgain:
		return there
	case ConditionUnknown, NoStatus, NoRuleMatches:
		return unknown
	case Deleted, Failed:
		return lost
	}
	return short
}

// either is for a test that has a reason for each answer.
func either(holds bool, yes, no Reason) Reason {
	if holds {
		return yes
	}
	return no
}

// ReasonFor decides where one workload stands.
func (g *Goal) ReasonFor(object *world.Object) Reason {
	if g.standsBy(object) {
		return Bystander
	}
	if g.AllowsStarting && isStarting(object) && !g.autoscalerIsDue(object) {
		return Starting
	}
	if object.IsSelection() {
		return g.selectionReason(object)
	}
	if g.Condition != "" {
		return g.conditionReason(object)
	}
	reason := g.objectReason(object)
	// A Deployment that passes its deadline during a fault can still recover.
	if reason.standing() == short && reason != LeavingQuery && object.State == state.Failed && !g.allows(state.Failed) && g.Before == nil {
		return Failed
	}
	return reason
}

func (g *Goal) standsBy(object *world.Object) bool { return g.Bystanders[object] && g.State == "" }

func (g *Goal) conditionReason(object *world.Object) Reason {
	read, evaluated := object.Conditions[g.Step]
	switch {
	case !evaluated && object.Gone:
		return ConditionUnmet
	case !evaluated, read.Error != "", g.restsOnOldStatus(object):
		return ConditionUnknown
	}
	return either(read.Holds && !object.Gone, ConditionMet, ConditionUnmet)
}

func (g *Goal) restsOnOldStatus(object *world.Object) bool {
	return object.Conditions[g.Step].NeedsStatus && (isStale(object, g.Expect) || object.Behind || object.StatusPredatesFault())
}

func (g *Goal) objectReason(object *world.Object) Reason {
	switch {
	case object.DeleteRequested && g.Count == nil:
		return DeleteRequested
	case g.acceptedEarlier(object):
		return AcceptedEarlier
	case g.CountsOnly:
		return either(g.Before != nil || atRest(object, g.outage) && !g.autoscalerIsDue(object), AtRest, StillChanging)
	case object.Passive:
		return either(object.PresumedPassive() && g.State != "" && g.Group != g.world.All, NoStatus, NothingToAwait)
	case object.Gone && !g.world.All.Has(object):
		return LeavingQuery // another may take its place
	case object.Gone && !object.Finished():
		return Deleted
	case object.State == state.Undefined:
		return NoRuleMatches
	}
	return g.stateReason(object)
}

func (g *Goal) stateReason(object *world.Object) Reason {
	switch {
	case g.isStale(object):
		return StaleStatus
	case g.autoscalerIsDue(object):
		return AutoscalerDue
	case g.outage && object.Kind == "DaemonSet":
		return DaemonInOutage
	case object.Pods.Unnoticed > 0:
		return PodsOnLostNodes
	case g.runsAgain(object):
		return RunsAgain
	case g.State != "" && g.State != object.Goal:
		// A state on the way to the goal counts however briefly it lasted.
		return either(object.WasIn(g.State, max(g.began, object.LastRequest().At)), PassedState, OtherState)
	}
	reason := OtherState
	if object.State == object.Goal || g.allows(object.State) {
		reason = podsReason(object, g.Before[object].Pods.Working(), g.outage)
	}
	if g.State != "" || !g.allowsPending(object) || reason == AtGoal && (object.State == object.Goal || object.Finished()) {
		return reason
	}
	// The goal is out of reach by design; every pod must still have had its turn.
	want, known := object.WantedPods()
	pods := object.Pods
	return either(pods.Pending > 0 && pods.Unready+pods.Terminating == 0 && (!known || pods.Active() >= want), PendingAsPlanned, StillChanging)
}

// runsAgain finds a job that has recovered from a fault: it has as many Ready pods as had a node before, or as it still needs.
// Its end may be hours away, and is for the step that waits for it.
func (g *Goal) runsAgain(object *world.Object) bool {
	if g.State != "" || object.Goal != state.Completed || object.Finished() {
		return false
	}
	owner := cmp.Or(object.Selection, object)
	before := g.Before[owner].Pods
	want := before.Active() - before.Unbound
	if object.Completions != nil {
		want = min(want, *object.Completions-max(owner.Pods.Completed, object.Succeeded))
	}
	return want > 0 && owner.Pods.Ready >= want
}

// autoscalerIsDue finds replicas outside the bounds of the workload's autoscaler, which leaves alone only one that has none.
func (g *Goal) autoscalerIsDue(object *world.Object) bool {
	replicas, _ := object.WantedPods()
	autoscaler := g.world.AutoscalerOf(object)
	return autoscaler != nil && replicas > 0 && (replicas < autoscaler.Scales.Min || replicas > autoscaler.Scales.Max)
}

// podsReason checks an object's status against the pods themselves. The two come
// by separate watches, and a status can call a scale-down or a rollout done
// while old pods are still there. atLeast is for a kind that does not say how
// many pods it wants.
func podsReason(object *world.Object, atLeast int, outage bool) Reason {
	pods := object.Pods
	left := pods.Active() + pods.Terminating
	switch {
	case object.Selection != nil:
		return AtGoal
	case object.Finished() && !object.IsJob() && object.Kind != "Pod":
		return either(pods.Pending == pods.Blocked, AtGoal, StillChanging)
	case object.Finished():
		ended := object.Kind != "Pod" || pods.Completed+pods.Failed > 0
		return either(ended && left == 0 && pods.Completed >= object.Succeeded, AtGoal, PodsNotEnded)
	case object.State == state.Suspended:
		return either(!object.IsJob() || left == 0, AtGoal, PodsNotEnded)
	case object.State != state.Running:
		return AtGoal
	// On a node that is down, pods stay as they are until it is back.
	case pods.Pending > 0 || !outage && pods.Unready+pods.Terminating > 0:
		return PodsNotReady
	}
	want, known := object.WantedPods()
	switch {
	case !known:
		return either(pods.Working() >= atLeast, AtGoal, PodsMiscounted)
	case pods.Ready != want:
		return PodsMiscounted
	}
	return either(outage || object.Outdated() == 0, AtGoal, PodsOutdated)
}

// selectionReason stands in for podsReason where no pod belongs to one object.
func (g *Goal) selectionReason(selection *world.Object) Reason {
	pods := selection.Pods
	switch {
	case g.CountsOnly:
		return AtRest
	case selection.DeleteRequested:
		return DeleteRequested
	case g.acceptedEarlier(selection):
		return AcceptedEarlier
	case pods.Pending > pods.Blocked:
		return StillChanging
	case g.State != "" || g.Condition != "":
		return AtRest
	case pods.Blocked > 0 && !g.allowsPending(selection), pods.Unready > 0 && !g.outage:
		return PodsNotReady
	case pods.Working() < g.Before[selection].Pods.Working():
		return PodsMiscounted
	}
	return either(g.selectsNothing(selection), SelectsNothing, AtGoal)
}

// acceptedEarlier applies the rule that what an earlier step expected does not fail a later one.
func (g *Goal) acceptedEarlier(object *world.Object) bool {
	before, recovering := g.Before[object]
	pods := object.Counted()
	switch {
	case g.Insists || g.State != "":
		return false
	case recovering && before.Accepted:
		return pods.Working() >= before.Pods.Working() && pods.Pending <= before.Pods.Pending
	}
	return object.Accepted && (object.Finished() || pods.Pending == 0 && g.Before == nil)
}

// isStale does not apply to a recovery, which changes no spec.
func (g *Goal) isStale(object *world.Object) bool {
	_, recovering := g.Before[object]
	return !recovering && isStale(object, g.Expect)
}

// selectsNothing keeps a podSelector from passing that is mistyped, or whose pods never started.
func (g *Goal) selectsNothing(selection *world.Object) bool {
	return selection.Pods.Started == 0 && !selection.Accepted && !g.Expect.HasPodCounts()
}

// allows says whether the step expects objects to end in a state other than their goal.
func (g *Goal) allows(s state.State) bool {
	expects := func(e plan.Expect) bool {
		return e.States[s] > 0 || e.State == s || s == state.Failed && positive(e.PodsFailed)
	}
	return g.State == s || expects(g.Expect) || expects(g.Outer)
}

// allowsPending says whether pods of a workload may be left without room. The step's own count sees to it that each has had its turn.
func (g *Goal) allowsPending(object *world.Object) bool {
	return positive(g.Expect.PodsPending) || positive(g.Outer.PodsPending) && object.Pods.Pending == object.Pods.Blocked
}
