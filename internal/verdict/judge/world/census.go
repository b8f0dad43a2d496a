package world

import "time"

// Census is how many fake nodes existed from a time on, Ready or not.
type Census struct {
	At time.Duration
	// Mine counts this owner's, and All everybody's.
	Mine, All int
}

func (w *World) takeCensus(at time.Duration) {
	if n := len(w.Censuses); n == 0 || w.Censuses[n-1].Mine != w.nodesMine || w.Censuses[n-1].All != len(w.Nodes) {
		w.Censuses = append(w.Censuses, Census{at, w.nodesMine, len(w.Nodes)})
	}
}
