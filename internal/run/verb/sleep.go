package verb

import (
	"context"
	"time"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
)

type sleep struct{ Duration time.Duration }

func readSleep(d *scenario.Draft, duration *scenario.Period) engine.Action {
	d.Lasts = time.Duration(*duration)
	return &sleep{d.Lasts}
}

// Do implements engine.Action.
func (a *sleep) Do(ctx context.Context, s *engine.Step) error { return s.Linger(ctx, a.Duration) }
