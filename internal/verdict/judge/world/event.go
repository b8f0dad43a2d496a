package world

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

// Arrival says when and how events came.
type Arrival struct {
	At time.Duration
	// Initial events describe what was there before the watch began.
	Initial bool
	// Late events were found by listing again, some time after they happened.
	Late bool
}

// Batch is one event of a watch, or all those of a list.
type Batch struct {
	Arrival
	Events []Event
}

// Event is something that the cluster was seen to do. Those of one watch come
// in order; those of different watches do not.
type Event interface{ apply(*World, Arrival) }

// Resource is how the server serves a kind.
type Resource struct {
	schema.GroupVersionResource
	Kind                            string
	Namespaced, Scalable, HasStatus bool
}

// Query names one wait's watch of objects that the run did not apply.
type Query int

// The events. A deletion's event follows one that carries the last state.
type (
	// PodSeen is a pod as it now is.
	PodSeen struct{ *corev1.Pod }
	// PodGone is a pod's deletion.
	PodGone types.UID
	// NodeSeen is a fake node as it now is.
	NodeSeen struct{ *corev1.Node }
	// NodeGone is the deletion of the node of that name.
	NodeGone struct {
		UID  types.UID
		Name string
	}
	// LeaseSeen names a node that has a lease.
	LeaseSeen string
	// ObjectSeen is one of the owner's objects, or one that a query matches, as it now is.
	ObjectSeen struct {
		Resource Resource
		Content  *unstructured.Unstructured
		Query    Query
	}
	// ObjectGone says that an object was deleted, or no longer matches a query.
	ObjectGone struct {
		UID   types.UID
		Query Query
	}
	// OwnerSeen is the metadata of an object of a kind that owns others.
	OwnerSeen struct {
		Kind string
		metav1.Object
	}
	// Refused says why an object's controller could not create a pod.
	Refused struct {
		UID     types.UID
		Message string
	}
)

func (e PodSeen) apply(w *World, when Arrival) { w.updatePod(e.Pod, when) }
func (e PodGone) apply(w *World, when Arrival) { w.removePod(types.UID(e), when) }

func (e NodeSeen) apply(w *World, when Arrival) {
	w.updateNode(e.Node, when)
	w.weighNode(e.Name)
}

func (e NodeGone) apply(w *World, when Arrival) {
	w.removeNode(e, when)
	w.weighNode(e.Name)
}

func (e LeaseSeen) apply(w *World, when Arrival) {
	if !w.Leased[string(e)] {
		w.Leased[string(e)], w.LastChange = true, when.At
	}
}

func (e ObjectSeen) apply(w *World, when Arrival) {
	if e.Query == 0 {
		w.updateObject(e.Resource, e.Content, when).watched = true
	} else if group := w.queries[e.Query]; group != nil {
		w.join(w.updateObject(e.Resource, e.Content, when), group)
	}
}

func (e ObjectGone) apply(w *World, when Arrival) {
	object := w.objects[e.UID]
	if e.Query == 0 {
		w.removeObject(object, when)
	} else if group := w.queries[e.Query]; group != nil && object != nil {
		w.leave(object, group)
		w.LastChange = when.At
	}
}

func (e OwnerSeen) apply(w *World, _ Arrival) {
	object := w.object(e.GetUID(), e.Kind, e.GetNamespace(), e.GetName())
	object.watched = true
	// A tracked object has a watch of its own, which may be ahead of this one.
	if object.Content == nil {
		object.Finalizers, object.revision = e.GetFinalizers(), revisionOf(e)
	}
	w.link(object, w.ownerOf(e))
	w.propagate(object.parent, Counts{}) // its revision says which pods are outdated
}

func (e Refused) apply(w *World, _ Arrival) {
	if object := w.objects[e.UID]; object != nil {
		object.refusal = e.Message
	}
}
