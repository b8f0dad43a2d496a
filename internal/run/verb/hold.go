package verb

import (
	"context"
	"time"

	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type holdKeys struct {
	scenario.Written
	Target   string          `json:"target" doc:"An earlier apply, addNodes or patchNodes step. Default: everything."`
	Duration scenario.Period `json:"duration" jsonschema:"required"`
}

type hold struct {
	// Target is empty for everything the run has applied.
	Target   string
	Duration time.Duration
}

func readHold(d *scenario.Draft, keys *holdKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	d.Lasts = time.Duration(keys.Duration)
	return &hold{keys.Target, d.Lasts}
}

// Do implements engine.Action.
func (a *hold) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target})
	countObjects(s)
	return s.Await(ctx, timeline.AwaitHold{Duration: a.Duration})
}
