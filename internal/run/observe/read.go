package observe

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Recorder keeps the frames of workloads.
type Recorder interface {
	Record(at time.Duration, object map[string]any)
	Forget(uid string)
}

// reader turns whole objects into the facts of the timeline. Only Take uses it, so
// however long the rules take, no stamp is late.
type reader struct {
	rules    *state.Classifier
	recorder Recorder
	// at is the stamp of the entry that is being read.
	at time.Duration
	// owned holds the latest version of the run's objects, for the conditions of later steps.
	owned      map[types.UID]*readObject
	conditions map[timeline.ID]*condition
}

type readObject struct {
	content *unstructured.Unstructured
	facts   timeline.Object
}

// condition is read for as long as it has users.
type condition struct {
	*state.Condition
	users int
}

// object reads what the run's own watch or request has brought or, with a query, that step's watch.
func (r *reader) object(query timeline.ID, resource kube.Resource, content *unstructured.Unstructured, event func(timeline.Object) timeline.Event) []timeline.Event {
	latest := cmp.Or(r.owned[content.GetUID()], &readObject{})
	if !timeline.NotAfter(content.GetResourceVersion(), latest.facts.Version) {
		unstructured.RemoveNestedField(content.Object, "metadata", "managedFields")
		latest.content = content
		latest.facts = timeline.ObjectOf(timeline.Resource(resource), scheme.Scheme.IsGroupRegistered(resource.Group), content, r.rules, latest.facts)
		if r.recorder != nil && !latest.facts.IsPassive() {
			r.recorder.Record(r.at, content.Object)
		}
	}
	if query == 0 {
		r.owned[latest.facts.UID] = latest
	}
	events := []timeline.Event{event(latest.facts)}
	for id, c := range r.conditions {
		events = append(events, timeline.ConditionOf(id, c.Condition, latest.content))
	}
	return events
}

func (r *reader) gone(query timeline.ID, uid types.UID) timeline.Event {
	if query == 0 {
		delete(r.owned, uid)
	}
	if r.recorder != nil && r.owned[uid] == nil {
		r.recorder.Forget(string(uid))
	}
	return timeline.ObjectGone{UID: uid}
}

// AppendObject adds the event that a step makes of the server's answer. The content is the observer's from here on.
func (o *Observer) AppendObject(step timeline.ID, resource kube.Resource, content *unstructured.Unstructured, event func(timeline.Object) timeline.Event) {
	o.appendRead(step, func() []timeline.Event { return o.reader.object(0, resource, content, event) })
}

// Evaluate reads a condition on each version of the run's objects, and of those of steps' own watches, until stop is called.
func (o *Observer) Evaluate(id timeline.ID, c *state.Condition) (stop func()) {
	r := &o.reader
	o.appendRead(0, func() (events []timeline.Event) {
		if r.conditions[id] == nil {
			r.conditions[id] = &condition{Condition: c}
			for _, latest := range r.owned {
				events = append(events, timeline.ConditionOf(id, c, latest.content))
			}
		}
		r.conditions[id].users++
		return events
	})
	return func() {
		o.appendRead(0, func() []timeline.Event {
			if r.conditions[id].users--; r.conditions[id].users > 0 {
				return nil
			}
			delete(r.conditions, id)
			return []timeline.Event{timeline.ConditionEnded{Asks: id}}
		})
	}
}
