package world

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Counts is a tally of pods.
type Counts struct {
	// Exist counts every pod in the cluster, and Bound those with a node.
	Exist, Bound int
	// Each pod that exists and has not ended is in one of these four.
	Pending, Ready, Unready, Terminating int
	// Blocked and Moving are parts of Pending: the pods that go nowhere by
	// themselves, and those that nothing is known to keep waiting.
	Blocked, Moving int
	// Unbound is the part of Pending that has no node. Lost counts the active pods on nodes that
	// the run has failed or deleted, and Unnoticed those of them that still report Ready.
	Unbound, Lost, Unnoticed int
	// Completed and Failed keep counting a pod after it is deleted, as Jobs do.
	Completed, Failed int
	// Seen, Started and Removed only grow: the pods that ever existed, were Ready, and went.
	Seen, Started, Removed int
}

// Active counts the pods that have not ended and are not being deleted.
func (c Counts) Active() int { return c.Pending + c.Ready + c.Unready }

// Working counts the pods that are doing, or have done, what they are for.
func (c Counts) Working() int { return c.Ready + c.Completed }

// Plus adds other counts.
func (c Counts) Plus(d Counts) Counts { return c.plus(d, 1) }

// Minus takes other counts away.
func (c Counts) Minus(d Counts) Counts { return c.plus(d, -1) }

func (c Counts) plus(d Counts, sign int) Counts {
	return Counts{
		Exist: c.Exist + sign*d.Exist, Bound: c.Bound + sign*d.Bound,
		Pending: c.Pending + sign*d.Pending, Ready: c.Ready + sign*d.Ready,
		Unready: c.Unready + sign*d.Unready, Terminating: c.Terminating + sign*d.Terminating,
		Blocked: c.Blocked + sign*d.Blocked, Moving: c.Moving + sign*d.Moving,
		Unbound: c.Unbound + sign*d.Unbound, Lost: c.Lost + sign*d.Lost, Unnoticed: c.Unnoticed + sign*d.Unnoticed,
		Completed: c.Completed + sign*d.Completed, Failed: c.Failed + sign*d.Failed,
		Seen: c.Seen + sign*d.Seen, Started: c.Started + sign*d.Started, Removed: c.Removed + sign*d.Removed,
	}
}

// Counts is the pod's own share of any tally.
func (p *Pod) Counts() Counts {
	c := Counts{Seen: 1}
	switch {
	case p.Phase == corev1.PodSucceeded:
		c.Completed = 1
	case p.Phase == corev1.PodFailed:
		c.Failed = 1
	case p.Gone != Never:
	case p.Deleting:
		c.Terminating = 1
	case p.IsReady:
		c.Ready = 1
	case p.Phase != corev1.PodPending:
		c.Unready = 1
	case p.Blocked():
		c.Pending, c.Blocked = 1, 1
	case p.Blocker == timeline.Unblocked && (!p.Delayed || p.Node == ""):
		c.Pending, c.Moving = 1, 1
	default:
		c.Pending = 1
	}
	switch {
	case p.Node == "":
		c.Unbound = c.Pending
	case p.Lost && p.ReportsReady:
		c.Lost, c.Unnoticed = 1, 1
	case p.Lost:
		c.Lost = c.Active()
	}
	if p.Ready != Never {
		c.Started = 1
	}
	switch {
	case p.Gone != Never:
		c.Removed = 1
	case p.Node != "":
		c.Exist, c.Bound = 1, 1
	default:
		c.Exist = 1
	}
	return c
}
