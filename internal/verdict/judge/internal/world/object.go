package world

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Object is a link in the tree of owners above pods. One that is in a Group is
// tracked: it has a state as well, unless it is a selection.
type Object struct {
	// Object is its latest version. One that is not tracked has only Metadata.
	timeline.Object
	Gone bool
	// Pods counts the pods below it, at any depth.
	Pods Counts

	Goal state.State
	// Conditions holds what the steps' conditions say of that version.
	Conditions map[timeline.ID]timeline.ConditionRead
	// Passive objects have nothing to wait for.
	Passive bool
	// History lists the states it entered since the last Prune.
	History []Transition
	// Stale says that its spec has changed and its status has not since.
	// AtChange is its pods at that moment.
	Stale    bool
	AtChange Counts
	// Selection, if set, counts its pods in its place.
	Selection *Object

	// DeleteRequested objects are those that the run has asked to delete.
	DeleteRequested bool
	// Reached says that it was at its goal when a step ended, and that no step has caused or expected less since.
	Reached bool
	// Loaded lists the resources of a load that no step has waited for its autoscaler to follow.
	Loaded []corev1.ResourceName
	// Changing says that a request to change it has no answer yet.
	Changing bool
	// Accepted says that a step passed with the object short of its goal.
	Accepted bool
	// BeforeOutage is how it stood before the nodes that are down went down.
	BeforeOutage Standing

	// hit is how it stood when a fault last took a pod of it that was Ready.
	hit struct {
		ready  int
		status uint64
	}
	refusal string
	life    *Lifecycle
	timings []*timing
	// requests are what the run has asked of it, and owed those still to be answered by a new pod.
	requests []Request
	owed     []replacement
	awaited  bool
	matches  func(*Pod) bool
	// awaitedAt is when a step last passed with it. rollingOut says that its spec has changed, and it is not at its goal again.
	awaitedAt  time.Duration
	rollingOut bool
	// watched says that a watch will report the object's deletion.
	watched  bool
	parent   *Object
	children map[*Object]struct{}
	pods     map[*Pod]struct{}
	groups   []*Group
}

// Transition is an object's entry into a state.
type Transition struct {
	State state.State
	At    time.Duration
}

// Standing is how a workload stood at one moment.
type Standing struct {
	Pods     Counts
	Accepted bool
}

// Standing is how the workload stands now.
func (object *Object) Standing() Standing { return Standing{object.Counted(), object.Accepted} }

func (object *Object) String() string { return object.Kind + "/" + object.Name }

// IsSelection tells a podSelector's workload from an object of the cluster.
func (object *Object) IsSelection() bool { return object.matches != nil }

// Counted is the pods that groups count under the object.
func (object *Object) Counted() Counts {
	if object.Selection != nil {
		return Counts{}
	}
	return object.Pods
}

// Finished reports whether the object has completed or failed.
func (object *Object) Finished() bool {
	return object.State == state.Completed || object.State == state.Failed
}

// Vanished reports whether neither the workload nor any pod of it exists.
func (object *Object) Vanished() bool {
	return (object.Gone || object.IsSelection()) && object.Counted().Exist == 0
}

// StatusPredatesFault says that a fault has taken some of its pods, and that its status does not show that yet.
func (object *Object) StatusPredatesFault() bool {
	pods := cmp.Or(object.Selection, object).Pods
	switch {
	case pods.Ready >= object.hit.ready:
		return false
	case object.BuiltIn:
		return pods.Unnoticed > 0 || object.ReadyPods > pods.Ready
	}
	return object.Status == object.hit.status
}

// WasIn reports whether the object has been in a state at any moment since a time.
func (object *Object) WasIn(s state.State, since time.Duration) bool {
	for _, transition := range slices.Backward(object.History) {
		if transition.State == s {
			return true
		}
		if transition.At <= since {
			break
		}
	}
	return false
}

// Walk visits the object and everything known below it.
func (object *Object) Walk(visit func(*Object)) {
	visit(object)
	for child := range object.children {
		child.Walk(visit)
	}
}

// EachPod visits the pods below the object, including those gone and not yet pruned.
func (object *Object) EachPod(visit func(*Pod)) {
	object.Walk(func(below *Object) {
		for pod := range below.pods {
			visit(pod)
		}
	})
}

// Refusal is why a controller at or below the object could not create a pod, if one could not.
func (object *Object) Refusal() (message string) {
	object.Walk(func(below *Object) { message = max(message, below.refusal) })
	return message
}

// Outdated counts a Deployment's Ready pods of other revisions than its own.
// Their age would not tell: a rollback makes old pods current again.
func (object *Object) Outdated() (ready int) {
	if object.Revision == "" {
		return 0
	}
	for child := range object.children {
		if child.Kind == "ReplicaSet" && child.Revision != object.Revision {
			ready += child.Pods.Ready
		}
	}
	return ready
}

func (object *Object) addPod(pod *Pod) {
	if object.pods == nil {
		object.pods = map[*Pod]struct{}{}
	}
	object.pods[pod] = struct{}{}
}

func (w *World) object(uid types.UID, kind, namespace, name string) *Object {
	object := w.objects[uid]
	if object == nil {
		object = &Object{}
		object.Metadata = timeline.Metadata{UID: uid, Kind: kind, Namespace: namespace, Name: name}
		w.objects[uid] = object
	}
	return object
}

// Object finds one that the world knows of, or nil.
func (w *World) Object(uid types.UID) *Object { return w.objects[uid] }

func (w *World) owner(namespace string, reference timeline.Owner) *Object {
	if reference.UID == "" {
		return nil
	}
	return w.object(reference.UID, reference.Kind, namespace, reference.Name)
}

func (w *World) updateOwner(seen timeline.Metadata) {
	object := w.object(seen.UID, seen.Kind, seen.Namespace, seen.Name)
	object.watched = true
	// A tracked object has a watch of its own, which may be ahead of this one.
	if object.Version == "" {
		object.Metadata = seen
	}
	w.link(object, w.owner(seen.Namespace, seen.Owner))
	w.propagate(object.parent, Counts{}) // its revision says which pods are outdated
}

// link puts an object under its owner, once: orphans stay with whoever made them.
func (w *World) link(object, owner *Object) {
	if owner == nil || object.parent != nil {
		return
	}
	for above := owner; above != nil; above = above.parent {
		if above == object {
			return
		}
	}
	if owner.children == nil {
		owner.children = map[*Object]struct{}{}
	}
	object.parent, owner.children[object] = owner, struct{}{}
	w.propagate(owner, object.Pods)
}

func (w *World) propagate(object *Object, change Counts) {
	for ; object != nil; object = object.parent {
		w.change(object, func() { object.Pods = object.Pods.Plus(change) })
	}
}

// updateObject takes a version from a watch or from the answer to a request.
// Either may overtake the other, so the newer one wins.
func (w *World) updateObject(seen timeline.Object, when Arrival) *Object {
	object := w.object(seen.UID, seen.Kind, seen.Namespace, seen.Name)
	before := object.Object
	if timeline.NotAfter(seen.Version, before.Version) {
		return object
	}
	w.link(object, w.owner(seen.Namespace, seen.Owner))
	w.standAlone(object)
	// A finished Job that its TTL removes has still finished.
	if seen.State == state.Terminating && object.Finished() {
		seen.Reading = before.Reading
	}
	// A Pod's reason quotes the scheduler, which rewords it whenever anybody's nodes come or go.
	if seen.State != before.State || seen.Remaining != before.Remaining || seen.Reason != before.Reason && (seen.Kind != "Pod" || !seen.BuiltIn) {
		w.LastChange = when.At
	}
	if seen.State != before.State {
		object.History = append(object.History, Transition{seen.State, when.At})
	}
	if before.Version != "" {
		object.noteStaleness(seen)
		if seen.Generation > before.Generation {
			w.noteCause(object, when.At)
			object.rollingOut = true
		}
		if seen.Generation > before.Generation || seen.State == state.Terminating {
			w.blameCommand(object)
		}
	}
	object.rollingOut = object.rollingOut && seen.State != object.Goal
	w.change(object, func() {
		object.Object, object.Passive, object.Goal = seen, seen.IsPassive(), cmp.Or(object.Goal, seen.Rules.Goal)
	})
	if seen.Scales != before.Scales {
		w.noteAutoscaler(object)
	}
	return object
}

func (w *World) noteCondition(read timeline.ConditionRead) {
	object := w.objects[read.UID]
	if object == nil || object.Version != read.Version {
		return
	}
	if object.Conditions == nil {
		object.Conditions = map[timeline.ID]timeline.ConditionRead{}
	}
	w.change(object, func() { object.Conditions[read.Step] = read })
}

// noteStaleness covers custom kinds whose status does not say which spec it is about.
func (object *Object) noteStaleness(next timeline.Object) {
	switch {
	case object.BuiltIn:
	case next.State != state.Running || next.State != object.State || next.Status != object.Status:
		object.Stale = false
	case next.Generation > object.Generation:
		object.Stale, object.AtChange = true, cmp.Or(object.Selection, object).Pods
	}
}

func (w *World) removeObject(object *Object, when Arrival) {
	if object == nil || object.Gone {
		return
	}
	w.change(object, func() { object.Gone = true })
	w.blameCommand(object)
	if len(object.groups) > 0 {
		w.LastChange = when.At
	}
	w.leave(object, w.TrackedNodes)
}
