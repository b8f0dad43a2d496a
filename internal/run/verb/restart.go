package verb

import (
	"context"
	"maps"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type restartKeys struct {
	scenario.Written
	Process       string          `json:"process" jsonschema:"required"`
	Signal        string          `json:"signal" doc:"SIGTERM (default), SIGKILL, SIGINT, SIGQUIT or SIGHUP."`
	Downtime      scenario.Period `json:"downtime" doc:"How long it stays down."`
	Binary        string          `json:"binary" doc:"Another build of the program, to run from now on."`
	ReleaseLeases bool            `json:"releaseLeases" doc:"Free the old process's Leases, so that the new one leads at once."`
}

type restart struct {
	Process       string
	Signal        syscall.Signal
	Downtime      time.Duration
	Binary        string
	ReleaseLeases bool
}

var signals = map[string]syscall.Signal{
	"SIGTERM": syscall.SIGTERM, "SIGKILL": syscall.SIGKILL, "SIGINT": syscall.SIGINT, "SIGQUIT": syscall.SIGQUIT, "SIGHUP": syscall.SIGHUP,
}

func readRestart(d *scenario.Draft, keys *restartKeys) engine.Action {
	process, found := d.Process(keys.Process)
	if !found {
		d.Problem(keys.At("process"), "no process is named %.70q%s", keys.Process, input.Suggest(keys.Process, d.Processes()))
	} else if keys.Binary != "" {
		if err := undertest.CheckUpgrade(process, keys.Binary); err != nil {
			d.Problem(keys.At("binary"), "%s cannot be restarted with this binary: %v", keys.Process, err)
		}
	}
	signal, known := signals["SIG"+strings.TrimPrefix(strings.ToUpper(keys.Signal), "SIG")]
	if keys.Signal != "" && !known {
		d.Problem(keys.At("signal"), "signal must be %s, not %.60q", text.Or(slices.Sorted(maps.Keys(signals))), keys.Signal)
	}
	d.Lasts = time.Duration(keys.Downtime)
	if d.Lasts > 0 && d.Step.NoWait {
		d.Problem(keys.At("downtime"), "a downtime cannot have wait: false; to work during the outage, put both steps in a parallel")
	}
	return &restart{keys.Process, signal, d.Lasts, keys.Binary, keys.ReleaseLeases}
}

// Preflight implements engine.Preflighter. A Lease is known only by its holder's name, which is too little to write to in a shared cluster.
func (a *restart) Preflight(_ context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	if a.ReleaseLeases && c.Real {
		return outcome.BadInput("releaseLeases needs the embedded cluster")
	}
	return nil
}

// Do implements engine.Action.
func (a *restart) Do(ctx context.Context, s *engine.Step) error {
	startup, err := s.Processes.Restart(ctx, a.Process, undertest.Outage{Signal: a.Signal, Downtime: a.Downtime, Binary: a.Binary, ReleaseLeases: a.ReleaseLeases})
	if startup != nil {
		s.Append(timeline.Restarted{Startup: *startup})
	}
	return err
}
