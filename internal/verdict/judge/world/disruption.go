package world

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Disruption is one occasion on which a workload was preempted or evicted,
// however many of its pods that took.
type Disruption struct {
	*Life
	At time.Duration
	// Preemption tells one by a scheduler or a queue from an eviction.
	Preemption bool
	// Stints are those of the pods that it hit. One that was never Cut ended in time.
	Stints []*Stint

	lastHit time.Duration
	// counted says that some step has counted it, and claimed that the workload's own has.
	counted, claimed bool
}

// sameOccasion is how far apart two pods of a workload may be stopped for one cause.
const sameOccasion = 2 * time.Second

// threat is why a pod is about to be deleted.
type threat int

const (
	unthreatened threat = iota
	preemption
	eviction
)

// kueueTarget is the condition that Kueue gives a plain pod in place of suspending it.
const kueueTarget = "TerminationTarget"

func (p *Pod) readThreat(source *corev1.Pod) {
	for _, condition := range source.Status.Conditions {
		switch {
		case condition.Type != corev1.DisruptionTarget && condition.Type != kueueTarget:
		case condition.Status != corev1.ConditionTrue:
			p.threat = unthreatened
		case strings.Contains(condition.Reason, "Preempt"):
			p.threat = preemption
		case condition.Type == corev1.DisruptionTarget || strings.Contains(condition.Reason, "Evicted"):
			p.threat = eviction
		}
	}
}

// displace counts a pod that has just been deleted, if it was forced out.
func (w *World) displace(pod *Pod) {
	workload := pod.Workload()
	if pod.threat == unthreatened || pod.hit || pod.old || workload == nil || workload.Dismissed {
		return
	}
	if workload.life == nil {
		workload.life = newLife(Request{})
	}
	d, preempted := workload.life.last, pod.threat == preemption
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
		if pod.Stint != nil && !pod.hit && !pod.Ended() && (pod.Left == Never || w.Now-pod.Left <= sameOccasion) {
			d.hit(pod, w.Now)
		}
	})
}

func (w *World) disrupt(workload *Object, preempted bool) *Disruption {
	life := workload.life
	life.last, life.displaced = &Disruption{Life: life, At: w.Now, Preemption: preempted, lastHit: w.Now}, true
	workload.readLabels()
	w.disruptions = append(w.disruptions, life.last)
	return life.last
}

func (d *Disruption) hit(pod *Pod, now time.Duration) {
	pod.hit, d.lastHit, d.Stints = true, now, append(d.Stints, pod.Stint)
}

func (object *Object) readLabels() {
	if object.Content != nil {
		object.life.Labels = object.Content.GetLabels()
	}
}

// pruneDisruptions forgets those that no step can count any more.
func (w *World) pruneDisruptions() {
	w.disruptions = slices.DeleteFunc(w.disruptions, func(d *Disruption) bool { return d.claimed || d.counted && !d.hasOwner() })
}
