package check

import (
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// StableNodes waits until no node has come, gone or changed for a time, and none is starting.
type StableNodes struct {
	world        *world.World
	env          Environment
	began, quiet time.Duration
}

// NewStableNodes counts the quiet from now, since what was to change the nodes may only just have been asked for.
func NewStableNodes(w *world.World, env Environment, quiet time.Duration) *StableNodes {
	return &StableNodes{w, env, w.Now, quiet}
}

// LastChange is when a node last did, or else the wait began.
func (s *StableNodes) LastChange() time.Duration { return max(s.began, s.world.LastNodeChange) }

// Reached implements Wait.
func (s *StableNodes) Reached() bool {
	return s.world.Now-s.LastChange() >= s.quiet && !nodesStarting(s.world)
}

// Hopeless implements Wait.
func (s *StableNodes) Hopeless() bool { return false }

// Patience implements Wait.
func (s *StableNodes) Patience() time.Duration { return DefaultPatience + s.quiet }

// Progress implements Wait.
func (s *StableNodes) Progress() Progress {
	p := Progress{Noun: fmt.Sprintf("nodes unchanged for %s", s.quiet)}
	for _, node := range s.env.Fleet(s.world) {
		if p.Total++; !node.Starting && s.world.Now-max(s.began, node.Changed) >= s.quiet {
			p.Done++
		}
	}
	return p
}

// Explain implements Wait.
func (s *StableNodes) Explain(Environment) (d Diagnosis) {
	recent := func(at time.Duration) bool { return at > s.began && s.world.Now-at < s.quiet }
	for _, node := range s.env.Fleet(s.world) {
		if node.Starting {
			d.add(1, cause{subject: "still starting"}, node.Name, mayClear)
		} else if recent(node.Changed) {
			d.add(1, cause{subject: "new or changed"}, node.Name, mayClear)
		}
	}
	if gone := s.world.LastNodeGone; gone != nil && recent(gone.Changed) {
		d.add(1, cause{class: deleted}, gone.Name, mayClear)
	}
	return d
}

// Check shows nothing in a run that has never had a node, as when an autoscaler does not act at all.
func (s *StableNodes) Check() result.Check {
	want := fmt.Sprintf("no change for %s", s.quiet)
	f := finding{name: "nodes", want: want, got: want, holds: s.Reached()}
	if !f.holds {
		f.got = fmt.Sprintf("none for %s", (s.world.Now - s.LastChange()).Round(time.Millisecond))
	}
	if use := NodeUse(s.world, s.env, s.began, s.world.Now); use.PeakNodes == nil {
		f.noEvidence = "the run has had no node"
	} else {
		f.saw = max(1, *use.PeakNodes)
	}
	return f.check()
}
