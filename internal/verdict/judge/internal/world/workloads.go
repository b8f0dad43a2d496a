package world

import (
	"maps"
	"math"
	"slices"
	"time"
)

// WorkloadSet is the workloads that a step answers for, and what happened to them.
type WorkloadSet struct {
	Lifecycles  map[*Lifecycle]Part
	Disruptions map[*Disruption]struct{}
	// Occupancies are those of the workloads' pods, if the sampler groups them.
	Occupancies map[*Occupancy]*Lifecycle
	// Since is the first submission among the workloads that it awaits for a step with wait: false.
	Since time.Duration
}

// Part says which of a workload's samples are the step's. With neither, it was only there.
type Part struct{ Wait, Completion bool }

func (p Part) or(other Part) Part {
	return Part{p.Wait || other.Wait, p.Completion || other.Completion}
}

// carried is what steps have counted of a workload that was applied with wait: false, before
// the one that names it and asks how it fared. That one must not pass on the remainder.
type carried struct {
	Part
	disruptions []*Disruption
}

// NewWorkloadSet returns an empty one.
func NewWorkloadSet() *WorkloadSet {
	return &WorkloadSet{map[*Lifecycle]Part{}, map[*Disruption]struct{}{}, map[*Occupancy]*Lifecycle{}, math.MaxInt64}
}

// Len says how large the set is.
func (c *WorkloadSet) Len() int { return len(c.Lifecycles) + len(c.Disruptions) + len(c.Occupancies) }

// Adopt adds what an inner step has taken. What several of them saw counts once.
func (c *WorkloadSet) Adopt(inner *WorkloadSet) {
	for life, part := range inner.Lifecycles {
		if part != (Part{}) {
			c.add(life, part)
		}
	}
	maps.Copy(c.Disruptions, inner.Disruptions)
	maps.Copy(c.Occupancies, inner.Occupancies)
	c.Since = min(c.Since, inner.Since)
}

func (c *WorkloadSet) add(life *Lifecycle, part Part) {
	c.Lifecycles[life] = c.Lifecycles[life].or(part)
}

// Collector is a step that collects workloads.
type Collector struct {
	*Requester
	Began time.Duration
	// Awaits says that it has the workloads as its target, and takes over what earlier steps left of them.
	Awaits bool
	// Asks says that it has a groupBy or limits on workloads, and so takes that over too.
	// LimitsDisruptions says that those limits include disruptions.
	Asks, LimitsDisruptions bool
	// Groups says that it, or a step around it, needs labels and occupancies.
	Groups bool
}

// concludes says that the step is where a workload's whole way is judged.
func (a Collector) concludes() bool { return a.Awaits && a.Asks }

// hasOwner says that a step which is running, or one yet to come, will take the workload.
func (l *Lifecycle) hasOwner() bool {
	return l.by != nil && (!l.by.Over || l.by.NoWait && (!l.startTaken || l.finite && !l.endTaken))
}

// TakeWorkloads adds to a set those of a group's workloads that are the collector's,
// and its disruptions. Each sample is handed out once, unless it is carried. A workload that has not
// started or ended is reported as such, and stays for the step that sees it do so.
func (w *World) TakeWorkloads(c *WorkloadSet, group *Group, collector Collector) {
	var present []*Object
	for _, object := range group.Workloads() {
		if !object.isWorkload() {
			continue
		}
		life := object.life
		object.noteEnd()
		part := w.partOf(object, group, collector)
		if collector.concludes() {
			part = part.or(life.carried.Part)
			for _, d := range life.carried.disruptions {
				c.Disruptions[d] = struct{}{}
			}
			life.carried = carried{}
		}
		if part != (Part{}) {
			c.take(life, part, collector)
		}
		if part != (Part{}) || life.Over == Never || life.Over >= collector.Began {
			present = append(present, object)
		}
	}
	w.takeDisruptions(c, collector)
	// A step without workloads of its own, such as a hold or a drain, is about those that are there.
	bystander := len(c.Lifecycles) == 0 && (collector.Asks || len(c.Disruptions) > 0)
	for _, object := range present {
		if bystander {
			c.add(object.life, Part{})
		}
		if _, member := c.Lifecycles[object.life]; member && collector.Groups {
			object.life.Labels = object.Labels
			object.EachPod(func(pod *Pod) {
				if pod.Occupancy != nil {
					c.Occupancies[pod.Occupancy] = object.life
				}
			})
		}
	}
}

func (c *WorkloadSet) take(life *Lifecycle, part Part, collector Collector) {
	c.add(life, part)
	life.reported = true
	life.startTaken = life.startTaken || life.Started != Never || life.Over != Never
	life.endTaken = life.endTaken || life.Over != Never
	if !life.by.NoWait {
		return
	}
	if collector.Awaits && part.Wait {
		c.Since = min(c.Since, life.Submitted)
	}
	if !collector.concludes() {
		life.carried.Part = life.carried.or(Part{part.Wait && life.startTaken, part.Completion && life.endTaken})
	}
}

func (w *World) partOf(object *Object, group *Group, collector Collector) Part {
	life := object.life
	own := life.by == collector.Requester
	if !own && (!life.by.Over || !collector.Awaits && !collector.Asks) {
		return Part{}
	}
	// What an earlier step expected to fall short does not count against one that does not name it.
	excused := !own && life.reported && object.Accepted && (group == w.All || !collector.Asks)
	return Part{
		Wait:       !life.startTaken && (life.Started != Never || !excused),
		Completion: life.finite && !life.endTaken && (life.Ended != Never || !excused),
	}
}

// takeDisruptions gives each to its workload's step or, if that has ended, to the
// one during which it happened. A limit also sees those that it would otherwise miss.
func (w *World) takeDisruptions(c *WorkloadSet, collector Collector) {
	for _, d := range w.disruptions {
		_, own := c.Lifecycles[d.Lifecycle]
		during, counts := d.At >= collector.Began, false
		switch {
		case own:
			counts = !d.claimed && (!d.counted || during || collector.LimitsDisruptions)
		case d.claimed || d.hasOwner():
			counts = during && collector.LimitsDisruptions && (len(c.Lifecycles) == 0 || d.by.Over && !d.claimed)
		default:
			counts = during || !d.counted
		}
		if counts && own && d.by.NoWait && !collector.concludes() {
			d.carried.disruptions = append(d.carried.disruptions, d)
		}
		if counts {
			c.Disruptions[d], d.counted, d.claimed = struct{}{}, true, d.claimed || own
		}
	}
}

// Done is when the last of the set's workloads ended or, if it is not meant to, started. It is Never if one has yet to.
func (c *WorkloadSet) Done() time.Duration {
	done := Never
	for life, part := range c.Lifecycles {
		at := life.Started
		if life.finite {
			at = life.Ended
		}
		if part == (Part{}) || at == Never {
			return Never
		}
		done = max(done, at)
	}
	return done
}

// HasUnawaited says that a step with wait: false has left workloads for a later one to measure.
func (w *World) HasUnawaited() bool {
	return slices.ContainsFunc(w.All.Workloads(), func(object *Object) bool {
		life := object.life
		return object.isWorkload() && life.by.NoWait && (life.hasOwner() || life.carried.Part != Part{})
	})
}
