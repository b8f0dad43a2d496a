package world

import "time"

// NodeCount is how many fake nodes existed from a time on, Ready or not.
type NodeCount struct {
	At time.Duration
	// Mine counts this owner's, and All everybody's.
	Mine, All int
}

func (w *World) noteNodeCount(at time.Duration) {
	if n := len(w.NodeCounts); n == 0 || w.NodeCounts[n-1].Mine != w.nodesMine || w.NodeCounts[n-1].All != len(w.Nodes) {
		w.NodeCounts = append(w.NodeCounts, NodeCount{at, w.nodesMine, len(w.Nodes)})
	}
}
