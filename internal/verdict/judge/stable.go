package judge

import (
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/check"
)

// awaitStableNodes waits until no node has changed for a time. That time is not part of the step's.
func (s *step) awaitStableNodes(quiet time.Duration) {
	stable := check.NewStableNodes(s.world, s.environment(), quiet)
	s.restsOnQuiet = true
	s.await(&waiting{Wait: stable, reached: func() {
		// The quiet may be only that of a watch that is behind.
		s.require(Barrier, s.world.Now, func() {
			if !stable.Reached() {
				s.watch()
				return
			}
			s.ended, s.checks = max(s.began+time.Millisecond, stable.LastChange()), append(s.checks, stable.Check())
			s.endWait()
		})
	}})
}
