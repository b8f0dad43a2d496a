package observe

import "time"

// Prune forgets what is gone and has been sampled, which keeps memory bounded
// over a soak. Call it only when no step is running.
func (o *Observer) Prune() {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, object := range o.objects {
		object.History = object.History[max(0, len(object.History)-1):]
		object.requests = object.requests[max(0, len(object.requests)-1):]
	}
	o.forgetGone(func(pod *Pod) bool { return pod.Ready == Never || pod.startSampled || !o.counted(pod) })
}

// shedInterval keeps Shed cheap, and is how long a gone pod's owners have to become known.
const shedInterval = 30 * time.Second

// Shed is Prune for while steps are running: it keeps whatever one of them may
// yet ask for. It can be called as often as is convenient.
func (o *Observer) Shed() {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := o.Now()
	if now-o.lastShed < shedInterval {
		return
	}
	o.lastShed = now
	o.forgetGone(func(pod *Pod) bool { return pod.goneSampled || !o.counted(pod) && now-pod.Gone >= shedInterval })
}

// forgetGone drops some of the pods that are gone, and the objects that only they kept.
func (o *Observer) forgetGone(unwanted func(*Pod) bool) {
	for uid, pod := range o.pods {
		if pod.Gone != Never && unwanted(pod) {
			delete(o.pods, uid)
			delete(pod.owner.pods, pod)
			if pod.selection != nil {
				delete(pod.selection.selected, pod)
			}
		}
	}
	for _, object := range o.objects {
		// A parent may become a leaf through this, so follow the chain up.
		for object != nil && object.forgettable() {
			delete(o.objects, object.UID)
			if o.Recorder != nil {
				o.Recorder.Forget(string(object.UID))
			}
			if object.parent != nil {
				delete(object.parent.children, object)
			}
			object = object.parent
		}
	}
}
