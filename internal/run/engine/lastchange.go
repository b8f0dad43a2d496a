package engine

import "github.com/scalesim/scalesim/internal/verdict/judge/world"

// EndAtLastChange leaves out of a settled step's time the quiet that showed it to be over.
func (s *Step) EndAtLastChange() {
	s.View(func(w *world.World) {
		if w.LastChange > s.began {
			s.ended = min(s.ended, w.LastChange)
		}
	})
}
