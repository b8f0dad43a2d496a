package verb

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/degrade"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type degradeAPIKeys struct {
	scenario.Written
	Process         string          `json:"process" jsonschema:"required"`
	Duration        scenario.Period `json:"duration" doc:"In a parallel step the default is as long as the steps beside it."`
	Latency         scenario.Delay  `json:"latency" doc:"Added to each request."`
	ErrorPercent    scenario.Share  `json:"errorPercent" doc:"The share of requests that fail with 500."`
	ConflictPercent scenario.Share  `json:"conflictPercent" doc:"The share of writes that name a resourceVersion which fail with 409."`
	WatchDelay      scenario.Delay  `json:"watchDelay" doc:"How late each watch event arrives."`
	MayMiss         bool            `json:"mayMiss" doc:"Pass even if the process made no request that was hit."`
}

// DegradeAPI makes the API server slow, failing or stale for one process.
type DegradeAPI struct {
	Process string
	// Duration is zero for as long as the steps beside it run.
	Duration   time.Duration
	Conditions degrade.Conditions
	MayMiss    bool
}

func readDegradeAPI(d *scenario.Draft, keys *degradeAPIKeys) engine.Action {
	if names := d.Processes(); !slices.Contains(names, keys.Process) {
		d.Problem(keys.At("process"), "no process is named %.70q%s", keys.Process, input.Suggest(keys.Process, names))
	}
	if !keys.Has("duration") && !d.IsBranch {
		d.Problem(keys.At(), "degradeAPI needs a duration, unless it runs in parallel with other steps")
	}
	conditions := degrade.Conditions{
		Latency: time.Duration(keys.Latency), WatchDelay: time.Duration(keys.WatchDelay),
		ErrorPercent: float64(keys.ErrorPercent), ConflictPercent: float64(keys.ConflictPercent),
	}
	unread := func(key string) bool { return d.Unread(keys.At(key)) }
	if conditions == (degrade.Conditions{}) && !slices.ContainsFunc([]string{"latency", "errorPercent", "conflictPercent", "watchDelay"}, unread) {
		d.Problem(keys.At(), "degradeAPI needs latency, errorPercent, conflictPercent or watchDelay above zero")
	}
	d.Lasts = time.Duration(keys.Duration)
	return &DegradeAPI{keys.Process, d.Lasts, conditions, keys.MayMiss}
}

// Do implements engine.Action.
func (a *DegradeAPI) Do(ctx context.Context, s *engine.Step) error {
	conditions := a.Conditions
	conditions.User, conditions.Seed = s.Processes.Named(a.Process).User(), s.Random.Uint64()
	end, err := degrade.Impose(ctx, s.Cluster.Client, conditions)
	if err != nil {
		return err
	}
	err = s.Linger(ctx, a.Duration)
	hits, endErr := end()
	if hits.Process = a.Process; endErr == nil {
		s.Append(timeline.Degraded{Hits: hits, MayMiss: a.MayMiss, Asked: map[string]bool{
			"errorPercent": conditions.ErrorPercent > 0, "conflictPercent": conditions.ConflictPercent > 0,
			"latency": conditions.Latency > 0, "watchDelay": conditions.WatchDelay > 0,
		}})
	}
	return cmp.Or(err, endErr)
}
