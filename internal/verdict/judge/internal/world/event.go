package world

import (
	"time"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Arrival says when and how events came.
type Arrival struct {
	At            time.Duration
	Initial, Late bool
}

// Apply takes in one event of an entry, and reports whether it was one of the cluster's.
func (w *World) Apply(entry timeline.Entry, event timeline.Event) bool {
	when := Arrival{entry.At, entry.Initial, entry.Late}
	w.Now, w.late = max(w.Now, when.At), when.Late
	switch e := event.(type) {
	case timeline.PodSeen:
		w.updatePod(e, when)
	case timeline.PodGone:
		w.removePod(e.UID, when)
	case timeline.NodeSeen:
		w.updateNode(e, when)
		w.allocateNode(e.Name)
	case timeline.NodeGone:
		w.removeNode(e, when)
		w.allocateNode(e.Name)
	case timeline.LeaseSeen:
		if !w.Leased[e.Node] {
			w.Leased[e.Node], w.LastChange = true, when.At
		}
	case timeline.ObjectSeen:
		if entry.Step == 0 {
			w.updateObject(e.Object, when).watched = true
		} else if group := w.queries[entry.Step]; group != nil {
			w.join(w.updateObject(e.Object, when), group)
		}
	case timeline.ObjectGone:
		if object := w.objects[e.UID]; entry.Step == 0 {
			w.removeObject(object, when)
		} else if group := w.queries[entry.Step]; group != nil && object != nil {
			w.leave(object, group)
			w.LastChange = when.At
		}
	case timeline.OwnerSeen:
		w.updateOwner(e.Metadata)
	case timeline.ConditionRead:
		w.noteCondition(e)
	case timeline.ConditionEnded:
		w.endCondition(e.Asks)
	case timeline.Refused:
		if object := w.objects[e.UID]; object != nil {
			object.refusal = e.Message
		}
	case timeline.SliceSeen:
		w.updateSlice(e)
	case timeline.SliceGone:
		w.removeSlice(e.UID)
	case timeline.ClaimSeen:
		w.updateClaim(e)
	case timeline.ClaimGone:
		w.removeClaim(e.UID)
	default:
		return false
	}
	w.notify()
	return true
}
