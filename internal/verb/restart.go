package verb

import (
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/engine"
	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/scenario"
)

type restartKeys struct {
	scenario.Written
	Process string `json:"process" jsonschema:"required"`
}

type restart struct{ Process string }

func readRestart(d *scenario.Draft, keys *restartKeys) engine.Action {
	if names := d.Processes(); !slices.Contains(names, keys.Process) {
		d.Problem(keys.At("process"), "no process is named %.70q%s", keys.Process, input.Suggest(keys.Process, names))
	}
	return &restart{keys.Process}
}

// Do implements engine.Action.
func (a *restart) Do(ctx context.Context, s *engine.Step) error {
	return s.Restart(ctx, s.Processes()[slices.Index(processNames(s), a.Process)])
}

func processNames(s *engine.Step) (names []string) {
	for _, process := range s.Processes() {
		names = append(names, process.Name())
	}
	return names
}
