package observe

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/state"
)

// Object is a link in the tree of owners above pods. One that is in a Group is
// tracked: it has content and a state as well.
type Object struct {
	UID                   types.UID
	Kind, Namespace, Name string
	Finalizers            []string
	Gone                  bool
	// Pods counts the pods below it, at any depth.
	Pods Counts

	Resource kube.Resource
	Content  *unstructured.Unstructured
	state.Reading
	Goal state.State
	// Passive objects have nothing to wait for.
	Passive bool
	// History lists the states it entered since the last Prune.
	History []Transition

	// revision is a Deployment's current one, or the one that a ReplicaSet stands for.
	revision string
	// requests are the times at which scalesim asked something of it.
	requests []time.Duration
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

// Request notes that scalesim asked something of the object at a time. Pods
// that appear or go afterwards are timed from it.
func (object *Object) Request(at time.Duration) {
	if n := len(object.requests); n == 0 || object.requests[n-1] < at {
		object.requests = append(object.requests, at)
	}
}

// LastRequest is the time of the latest request, or Never.
func (object *Object) LastRequest() time.Duration { return latest(object.requests, 1<<62) }

// latest finds the last of some ascending times that is not after a limit.
func latest(times []time.Duration, limit time.Duration) time.Duration {
	if i, _ := slices.BinarySearch(times, limit+1); i > 0 {
		return times[i-1]
	}
	return Never
}

// Walk visits the object and everything known below it.
func (object *Object) Walk(visit func(*Object)) {
	visit(object)
	for child := range object.children {
		child.Walk(visit)
	}
}

// EachPod visits the pods below the object, including those gone since the last Prune.
func (object *Object) EachPod(visit func(*Pod)) {
	object.Walk(func(below *Object) {
		for pod := range below.pods {
			visit(pod)
		}
	})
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

func (object *Object) forgettable() bool {
	return (object.Gone || !object.watched) && len(object.pods)+len(object.children)+len(object.groups) == 0
}

func (o *Observer) object(uid types.UID, kind, namespace, name string) *Object {
	object := o.objects[uid]
	if object == nil {
		object = &Object{UID: uid, Kind: kind, Namespace: namespace, Name: name}
		o.objects[uid] = object
	}
	return object
}

// ownerOf returns the controller, or else the first owner, and starts to watch
// its kind so that the chain above it becomes known.
func (o *Observer) ownerOf(owned metav1.Object) *Object {
	references := owned.GetOwnerReferences()
	if len(references) == 0 {
		return nil
	}
	reference := cmp.Or(metav1.GetControllerOfNoCopy(owned), &references[0])
	owner := o.object(reference.UID, reference.Kind, owned.GetNamespace(), reference.Name)
	kind := schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind)
	if !owner.watched && len(owner.groups) == 0 && !o.ownerKinds[kind.GroupKind()] && kind.Kind != "Node" && !o.SkipOwners {
		o.ownerKinds[kind.GroupKind()] = true
		go o.watchOwners(kind)
	}
	return owner
}

// watchOwners follows one kind's metadata. A kind that cannot be watched leaves
// its pods uncounted. That does not end the run, since they may be somebody else's.
func (o *Observer) watchOwners(kind schema.GroupVersionKind) {
	resource, err := o.Client.Resource(o.ctx, kind)
	update := func(source *metav1.PartialObjectMetadata, _ arrival) {
		object := o.object(source.UID, kind.Kind, source.Namespace, source.Name)
		object.watched, object.Finalizers, object.revision = true, source.Finalizers, revisionOf(source)
		o.link(object, o.ownerOf(source))
	}
	if err == nil {
		err = follow(o.ctx, o, resource.Resource, o.Client.Metadata.Resource(resource.GroupVersionResource), "", update, o.removeObject)
	}
	if err != nil && o.ctx.Err() == nil && !kube.IsNotServed(err) && o.Blind != nil {
		o.Blind(fmt.Errorf("pods of a %s are not counted towards what owns it: %w", kind.Kind, err))
	}
}

// link puts an object under its owner, once: orphans stay with whoever made them.
func (o *Observer) link(object, owner *Object) {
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
	o.propagate(owner, object.Pods)
}

func (o *Observer) propagate(object *Object, change Counts) {
	for ; object != nil; object = object.parent {
		object.Pods = object.Pods.plus(change, 1)
		for _, group := range object.groups {
			if group.countsOwned(object) {
				group.Pods = group.Pods.plus(change, 1)
			}
		}
	}
}

// WatchOwned follows the owner's objects of one resource. Call it before the
// first of them is applied; later calls return at once.
func (o *Observer) WatchOwned(resource kube.Resource) error {
	o.mu.Lock()
	start := o.ownedWatches[resource.GroupVersionResource]
	if start == nil {
		start = sync.OnceValue(func() error {
			update := func(source *unstructured.Unstructured, when arrival) {
				o.updateObject(resource, source, when).watched = true
			}
			return follow(o.ctx, o, resource.Resource, o.Client.For(resource, metav1.NamespaceAll),
				labels.Owner+"="+o.Owner, update, o.removeObject)
		})
		o.ownedWatches[resource.GroupVersionResource] = start
	}
	o.mu.Unlock()
	return start()
}

// updateObject takes content from a watch or from the answer to a request.
// Either may overtake the other, so the newer version wins.
func (o *Observer) updateObject(resource kube.Resource, source *unstructured.Unstructured, when arrival) *Object {
	object := o.object(source.GetUID(), resource.Kind, source.GetNamespace(), source.GetName())
	before := object.Content
	if before != nil {
		if order, err := resourceversion.CompareResourceVersion(source.GetResourceVersion(), before.GetResourceVersion()); err == nil && order <= 0 {
			return object
		}
	}
	unstructured.RemoveNestedField(source.Object, "metadata", "managedFields")
	if before == nil { // set once, so that requests can read it without the lock
		object.Resource = resource
	}
	object.Content, object.Finalizers, object.revision = source, source.GetFinalizers(), revisionOf(source)
	o.link(object, o.ownerOf(source))
	o.standAlone(object)

	reading := o.Rules.Classify(source.Object)
	kind := o.Rules.Kind(source.GroupVersionKind().GroupKind())
	// A custom kind that has no place for a status is configuration, like a ConfigMap.
	object.Passive = kind.Passive || !kind.HasRules && !resource.HasStatus && source.Object["status"] == nil
	object.Goal = cmp.Or(object.Goal, kind.Goal)
	if o.Recorder != nil && !object.Passive {
		o.Recorder.Record(when.at, source.Object)
	}
	// A finished Job that its TTL removes has still finished.
	if reading.State == state.Terminating && (object.State == state.Completed || object.State == state.Failed) {
		return object
	}
	if reading != object.Reading {
		o.LastChange = when.at
	}
	if reading.State != object.State {
		object.History = append(object.History, Transition{reading.State, when.at})
		for _, group := range object.groups {
			group.countState(object, -1)
		}
		object.Reading = reading
		for _, group := range object.groups {
			group.countState(object, 1)
		}
	}
	object.Reading = reading
	return object
}

func (o *Observer) removeObject(uid types.UID, when arrival) {
	if object := o.objects[uid]; object != nil && !object.Gone {
		object.Gone = true
		for _, group := range object.groups {
			group.Gone++
			o.LastChange = when.at
		}
	}
}
