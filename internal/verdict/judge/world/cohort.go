package world

import (
	"maps"
	"math"
	"time"
)

// Cohort is the workloads that a step answers for, and what happened to them.
type Cohort struct {
	Lives       map[*Life]Part
	Disruptions map[*Disruption]struct{}
	// Stints are those of the workloads' pods, if the taker groups them.
	Stints map[*Stint]*Life
	// Since is the first submission among the workloads that it awaits for a step with wait: false.
	Since time.Duration
}

// Part says which of a workload's samples are the step's. With neither, it was only there.
type Part struct{ Wait, Completion bool }

func (p Part) or(other Part) Part {
	return Part{p.Wait || other.Wait, p.Completion || other.Completion}
}

// loan is what steps have counted of a workload that was applied with wait: false, before
// the one that names it and asks how it fared. That one must not pass on the remainder.
type loan struct {
	Part
	disruptions []*Disruption
}

// NewCohort returns an empty one.
func NewCohort() *Cohort {
	return &Cohort{map[*Life]Part{}, map[*Disruption]struct{}{}, map[*Stint]*Life{}, math.MaxInt64}
}

// Len says how large the cohort is.
func (c *Cohort) Len() int { return len(c.Lives) + len(c.Disruptions) + len(c.Stints) }

// Adopt adds what an inner step has taken. What several of them saw counts once.
func (c *Cohort) Adopt(inner *Cohort) {
	for life, part := range inner.Lives {
		if part != (Part{}) {
			c.add(life, part)
		}
	}
	maps.Copy(c.Disruptions, inner.Disruptions)
	maps.Copy(c.Stints, inner.Stints)
	c.Since = min(c.Since, inner.Since)
}

func (c *Cohort) add(life *Life, part Part) {
	c.Lives[life] = c.Lives[life].or(part)
}

// Asker is a step that collects workloads.
type Asker struct {
	*Claim
	Began time.Duration
	// Awaits says that it has the workloads as its target, and takes over what earlier steps left of them.
	Awaits bool
	// Asks says that it has a groupBy or limits on workloads, and so takes that over too.
	// LimitsDisruptions says that those limits include disruptions.
	Asks, LimitsDisruptions bool
	// Groups says that it, or a step around it, needs labels and stints.
	Groups bool
}

// concludes says that the step is where a workload's whole way is judged.
func (a Asker) concludes() bool { return a.Awaits && a.Asks }

// hasOwner says that a step which is running, or one yet to come, will take the workload.
func (l *Life) hasOwner() bool {
	return l.by != nil && (!l.by.Over || l.by.NoWait && (!l.startTaken || l.finite && !l.endTaken))
}

// TakeWorkloads adds to a cohort those of a group's workloads that are the asker's,
// and its disruptions. Each sample is handed out once, but for a loan. A workload that has not
// started or ended is reported as such, and stays for the step that sees it do so.
func (w *World) TakeWorkloads(c *Cohort, group *Group, asker Asker) {
	var present []*Object
	for _, object := range group.Workloads() {
		if !object.isWorkload() {
			continue
		}
		life := object.life
		object.noteEnd()
		part := w.partOf(object, group, asker)
		if asker.concludes() {
			part = part.or(life.lent.Part)
			for _, d := range life.lent.disruptions {
				c.Disruptions[d] = struct{}{}
			}
			life.lent = loan{}
		}
		if part != (Part{}) {
			c.take(life, part, asker)
		}
		if part != (Part{}) || life.Over == Never || life.Over >= asker.Began {
			present = append(present, object)
		}
	}
	w.takeDisruptions(c, asker)
	// A step without workloads of its own, such as a hold or a drain, is about those that are there.
	bystander := len(c.Lives) == 0 && (asker.Asks || len(c.Disruptions) > 0)
	for _, object := range present {
		if bystander {
			c.add(object.life, Part{})
		}
		if _, member := c.Lives[object.life]; member && asker.Groups {
			object.readLabels()
			object.EachPod(func(pod *Pod) {
				if pod.Stint != nil {
					c.Stints[pod.Stint] = object.life
				}
			})
		}
	}
}

func (c *Cohort) take(life *Life, part Part, asker Asker) {
	c.add(life, part)
	life.reported = true
	life.startTaken = life.startTaken || life.Started != Never || life.Over != Never
	life.endTaken = life.endTaken || life.Over != Never
	if !life.by.NoWait {
		return
	}
	if asker.Awaits && part.Wait {
		c.Since = min(c.Since, life.Submitted)
	}
	if !asker.concludes() {
		life.lent.Part = life.lent.or(Part{part.Wait && life.startTaken, part.Completion && life.endTaken})
	}
}

func (w *World) partOf(object *Object, group *Group, asker Asker) Part {
	life := object.life
	own := life.by == asker.Claim
	if !own && (!life.by.Over || !asker.Awaits && !asker.Asks) {
		return Part{}
	}
	// What an earlier step expected to fall short does not count against one that does not name it.
	excused := !own && life.reported && object.Accepted && (group == w.All || !asker.Asks)
	return Part{
		Wait:       !life.startTaken && (life.Started != Never || !excused),
		Completion: life.finite && !life.endTaken && (life.Ended != Never || !excused),
	}
}

// takeDisruptions gives each to its workload's step or, if that has ended, to the
// one during which it happened. A limit also sees those that it would otherwise miss.
func (w *World) takeDisruptions(c *Cohort, asker Asker) {
	for _, d := range w.disruptions {
		_, own := c.Lives[d.Life]
		during, counts := d.At >= asker.Began, false
		switch {
		case own:
			counts = !d.claimed && (!d.counted || during || asker.LimitsDisruptions)
		case d.claimed || d.hasOwner():
			counts = during && asker.LimitsDisruptions && (len(c.Lives) == 0 || d.by.Over && !d.claimed)
		default:
			counts = during || !d.counted
		}
		if counts && own && d.by.NoWait && !asker.concludes() {
			d.lent.disruptions = append(d.lent.disruptions, d)
		}
		if counts {
			c.Disruptions[d], d.counted, d.claimed = struct{}{}, true, d.claimed || own
		}
	}
}
