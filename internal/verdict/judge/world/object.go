package world

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/state"
)

// Object is a link in the tree of owners above pods. One that is in a Group is
// tracked: it has content and a state as well, unless it is a selection.
type Object struct {
	UID                   types.UID
	Kind, Namespace, Name string
	Finalizers            []string
	Gone                  bool
	// Pods counts the pods below it, at any depth.
	Pods Counts

	Resource Resource
	Content  *unstructured.Unstructured
	state.Reading
	Goal state.State
	// Passive objects have nothing to wait for. For a Presumed one that is only a
	// guess, from its having no place for a status.
	Passive, Presumed bool
	// History lists the states it entered since the last Prune.
	History []Transition
	// Stale says that its spec has changed and its status has not since.
	// AtChange is its pods at that moment.
	Stale    bool
	AtChange Counts
	// Selection, if set, counts its pods in its place.
	Selection *Object

	// Dismissed objects are those that the run has asked to delete.
	Dismissed bool
	// Accepted says that a step passed with the object short of its goal.
	Accepted bool
	// BeforeOutage is how it stood before the nodes that are down went down.
	BeforeOutage Standing

	// revision is a Deployment's current one, or the one that a ReplicaSet stands for.
	revision string
	refusal  string
	life     *Life
	// requests are what the run has asked of it, and owed those still to be answered by a new pod.
	requests, owed []Request
	awaited        bool
	matches        func(*Pod) bool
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

// BuiltIn says whether Kubernetes itself has the kind, and so a controller for it.
func (object *Object) BuiltIn() bool { return scheme.Scheme.IsGroupRegistered(object.Resource.Group) }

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
	if object.revision == "" {
		return 0
	}
	for child := range object.children {
		if child.Kind == "ReplicaSet" && child.revision != object.revision {
			ready += child.Pods.Ready
		}
	}
	return ready
}

func revisionOf(source metav1.Object) string {
	return source.GetAnnotations()["deployment.kubernetes.io/revision"]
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
		object = &Object{UID: uid, Kind: kind, Namespace: namespace, Name: name}
		w.objects[uid] = object
	}
	return object
}

// OwnerReference is the one that counts: the controller, or else the first. It may be nil.
func OwnerReference(owned metav1.Object) *metav1.OwnerReference {
	if references := owned.GetOwnerReferences(); len(references) > 0 {
		return cmp.Or(metav1.GetControllerOfNoCopy(owned), &references[0])
	}
	return nil
}

func (w *World) ownerOf(owned metav1.Object) *Object {
	if reference := OwnerReference(owned); reference != nil {
		return w.object(reference.UID, reference.Kind, owned.GetNamespace(), reference.Name)
	}
	return nil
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

// updateObject takes content from a watch or from the answer to a request.
// Either may overtake the other, so the newer version wins.
func (w *World) updateObject(resource Resource, source *unstructured.Unstructured, when Arrival) *Object {
	object := w.object(source.GetUID(), resource.Kind, source.GetNamespace(), source.GetName())
	before := object.Content
	if before != nil {
		if order, err := resourceversion.CompareResourceVersion(source.GetResourceVersion(), before.GetResourceVersion()); err == nil && order <= 0 {
			return object
		}
	} else {
		object.Resource = resource // set once, so that requests can read it at any time
	}
	unstructured.RemoveNestedField(source.Object, "metadata", "managedFields")
	object.Content, object.Finalizers, object.revision = source, source.GetFinalizers(), revisionOf(source)
	w.link(object, w.ownerOf(source))
	w.standAlone(object)

	reading, kind := w.Rules.Classify(source.Object), w.Rules.Kind(source.GroupVersionKind().GroupKind())
	// A finished Job that its TTL removes has still finished.
	if reading.State == state.Terminating && object.Finished() {
		reading = object.Reading
	}
	// A Pod's reason quotes the scheduler, which rewords it whenever anybody's nodes come or go.
	if reading.State != object.State || reading.Reason != object.Reason && (object.Kind != "Pod" || !object.BuiltIn()) {
		w.LastChange = when.At
	}
	if reading.State != object.State {
		object.History = append(object.History, Transition{reading.State, when.At})
	}
	object.noteStaleness(before, reading.State)
	if before != nil && source.GetGeneration() > before.GetGeneration() {
		w.blameCommand(object)
	}
	w.change(object, func() {
		// A custom kind that has no place for a status is configuration, like a ConfigMap.
		object.Presumed = !kind.Passive && !kind.HasRules && !resource.HasStatus && source.Object["status"] == nil
		// A fake node that a step applied is part of the fleet, where a fault may take it down.
		inFleet := object.Kind == "Node" && source.GetLabels()[names.Node] == names.Fake && source.GetLabels()[names.Step] != ""
		object.Passive, object.Reading, object.Goal = kind.Passive || object.Presumed || inFleet, reading, cmp.Or(object.Goal, kind.Goal)
	})
	if w.Recorder != nil && !object.Passive {
		w.Recorder.Record(when.At, source.Object)
	}
	return object
}

// noteStaleness covers custom kinds whose status does not say which spec it is about.
func (object *Object) noteStaleness(before *unstructured.Unstructured, now state.State) {
	switch {
	case before == nil || object.BuiltIn():
	case now != state.Running || object.State != now || !reflect.DeepEqual(before.Object["status"], object.Content.Object["status"]):
		object.Stale = false
	case object.Content.GetGeneration() > before.GetGeneration():
		object.Stale, object.AtChange = true, cmp.Or(object.Selection, object).Pods
	}
}

func (w *World) removeObject(object *Object, when Arrival) {
	if object == nil || object.Gone {
		return
	}
	w.change(object, func() { object.Gone = true })
	if len(object.groups) > 0 {
		w.LastChange = when.At
	}
}
