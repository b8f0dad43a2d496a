package world

import (
	"maps"
	"slices"
	"time"
)

// Prune forgets what is gone and that no later step can ask for, which keeps
// memory bounded over a soak. Call it only when no step is running.
func (w *World) Prune() {
	for _, pod := range w.pods {
		w.findCauses(pod)
	}
	for _, object := range slices.AppendSeq(slices.Clone(w.selections), maps.Values(w.objects)) {
		object.History = object.History[max(0, len(object.History)-1):]
		object.requests = object.requests[max(0, len(object.requests)-1):]
		object.owed = slices.DeleteFunc(object.owed, func(r replacement) bool { return !r.By.NoWait || object.awaited })
	}
	w.pruneDisruptions()
	w.forgetGone(func(pod *Pod) bool { return pod.Workload() == nil || !pod.remembered() })
}

// remembered says why a gone pod still matters: where a finished one ran, or a
// sample that a step with wait: false left for another.
func (p *Pod) remembered() bool {
	left := func(cause Request, sampled bool) bool { return cause.By != nil && cause.By.NoWait && !sampled }
	return p.Ended() || p.Ready != Never && left(p.cause, p.startSampled) || !p.stranded && left(p.removal, p.goneSampled)
}

// pruneInterval keeps PruneWhileRunning cheap, and is how long a gone pod's owners have to become known.
const pruneInterval = 30 * time.Second

// PruneDue says whether PruneWhileRunning would do anything now.
func (w *World) PruneDue() bool { return w.Now-w.Skipped-w.lastPrune >= pruneInterval }

// PruneWhileRunning is Prune for while steps are running: it keeps whatever one of them may
// yet ask for. It can be called as often as is convenient.
func (w *World) PruneWhileRunning() {
	if !w.PruneDue() {
		return
	}
	w.lastPrune = w.Now - w.Skipped
	w.forgetGone(func(pod *Pod) bool {
		return w.Now-pod.Gone >= pruneInterval && (pod.Workload() == nil || pod.goneSampled && !pod.remembered())
	})
}

// forgetGone drops some of the pods that are gone, and the objects and nodes that only they kept.
func (w *World) forgetGone(unwanted func(*Pod) bool) {
	usedNodes := map[string]*Node{}
	for uid, pod := range w.pods {
		if pod.Gone != Never && unwanted(pod) {
			delete(w.pods, uid)
			delete(pod.owner.pods, pod)
			if pod.selection != nil {
				delete(pod.selection.pods, pod)
			}
		} else if node := w.formerNodes[pod.Node]; node != nil {
			usedNodes[pod.Node] = node
		}
	}
	w.formerNodes = usedNodes
	for _, object := range w.objects {
		// A parent may become a leaf through this, so follow the chain up.
		for object != nil && (object.Gone || !object.watched) && len(object.pods)+len(object.children)+len(object.groups) == 0 {
			delete(w.objects, object.UID)
			if object.parent != nil {
				delete(object.parent.children, object)
			}
			object = object.parent
		}
	}
}
