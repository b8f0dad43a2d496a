package world

import (
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Disruption is one occasion on which a workload was preempted or evicted,
// however many of its pods that took.
type Disruption struct {
	*Lifecycle
	At time.Duration
	// Preemption tells one by a scheduler or a queue from an eviction.
	Preemption bool
	// Occupancies are those of the pods that it hit. One that was never Cut ended in time.
	Occupancies []*Occupancy

	lastHit time.Duration
	// counted says that some step has counted it, and claimed that the workload's own has.
	counted, claimed bool
}

// sameOccasion is how far apart two pods of a workload may be stopped for one cause.
const sameOccasion = 2 * time.Second

// displace counts a pod that has just been deleted, if it was forced out.
func (w *World) displace(pod *Pod) {
	workload := pod.Workload()
	forced := pod.Disruption == timeline.Preemption || pod.Disruption == timeline.Eviction
	if !forced || pod.hit || pod.old || workload == nil || workload.DeleteRequested {
		return
	}
	if workload.life == nil {
		workload.life = newLifecycle(Request{})
	}
	d, preempted := workload.life.last, pod.Disruption == timeline.Preemption
	// A replacement that is hit in its turn is a new occasion, however soon.
	if d == nil || d.Preemption != preempted || w.Now-d.lastHit > sameOccasion || pod.Created > d.At {
		d = w.disrupt(workload, preempted)
	}
	d.hit(pod, w.Now)
}

// suspend counts the suspension of a workload that had been let in.
func (w *World) suspend(workload *Object) {
	d := w.disrupt(workload, true)
	workload.EachPod(func(pod *Pod) {
		// The pods' watch may be ahead, and have shown them going already.
		if pod.Occupancy != nil && !pod.hit && !pod.Ended() && (pod.Left == Never || w.Now-pod.Left <= sameOccasion) {
			d.hit(pod, w.Now)
		}
	})
}

func (w *World) disrupt(workload *Object, preempted bool) *Disruption {
	life := workload.life
	life.last, life.displaced = &Disruption{Lifecycle: life, At: w.Now, Preemption: preempted, lastHit: w.Now}, true
	life.Labels = workload.Labels
	w.disruptions = append(w.disruptions, life.last)
	return life.last
}

func (d *Disruption) hit(pod *Pod, now time.Duration) {
	pod.hit, d.lastHit, d.Occupancies = true, now, append(d.Occupancies, pod.Occupancy)
}

// pruneDisruptions forgets those that no step can count any more.
func (w *World) pruneDisruptions() {
	w.disruptions = slices.DeleteFunc(w.disruptions, func(d *Disruption) bool { return d.claimed || d.counted && !d.hasOwner() })
}
