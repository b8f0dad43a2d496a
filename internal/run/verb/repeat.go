package verb

import (
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

type repeatKeys struct {
	scenario.Written
	Times    int             `json:"times" jsonschema:"minimum=1,maximum=1000000"`
	Duration scenario.Period `json:"duration" doc:"Start iterations until this has passed."`
	Steps    scenario.Steps  `json:"steps" jsonschema:"required"`
	Soak     *soakKeys       `json:"soak" doc:"Compare late iterations with early ones."`
}

type soakKeys struct {
	scenario.Written
	MaxSlowdown      *scenario.Percent `json:"maxSlowdown" doc:"Default 50%."`
	MaxMemoryGrowth  *scenario.Percent `json:"maxMemoryGrowth" doc:"Default 25%."`
	MaxLeakedObjects int               `json:"maxLeakedObjects" jsonschema:"minimum=0" doc:"Default 0."`
}

// Repeat runs steps Times times, or until Duration has passed.
type Repeat struct {
	Times    int
	Duration time.Duration
	Steps    func(iteration int) ([]scenario.Step, error)
	// Soak, if set, compares late iterations with early ones.
	Soak *scenario.Soak
}

func readRepeat(d *scenario.Draft, keys *repeatKeys) engine.Action {
	d.Exclusive("repeat", keys.Written, true, "times", "duration")
	d.Lasts = time.Duration(keys.Duration)
	action := &Repeat{Times: keys.Times, Duration: d.Lasts, Steps: d.Iterations(keys.Steps, keys.Times)}
	if soak := keys.Soak; soak != nil {
		action.Soak = &scenario.Soak{
			MaxSlowdown: float64(ptr.Deref(soak.MaxSlowdown, 50)), MaxMemoryGrowth: float64(ptr.Deref(soak.MaxMemoryGrowth, 25)), MaxLeakedObjects: soak.MaxLeakedObjects,
		}
		if keys.Times > 0 && keys.Times < judge.MinCycles {
			d.Problem(keys.At("times"), "a soak needs at least %d iterations: a warm-up, then an early, a middle and a late part", judge.MinCycles)
		}
	}
	return action
}

// Inner lets scenario.Walk into the first iteration, which validation has expanded without an error.
func (a *Repeat) Inner() []scenario.Step {
	first, _ := a.Steps(0)
	return first
}

// keptIterations is how many of the first iterations a result lists step by
// step. The last is listed too, and all are summed up as cycles.
const keptIterations = 20

// Do implements engine.Action.
func (a *Repeat) Do(ctx context.Context, s *engine.Step) error {
	var cycles metric.Thinned[result.Cycle]
	var last []result.Step
	defer func() {
		s.Keep(last)
		s.Result.Cycles = cycles.Items()
	}()
	s.Result.Times = a.Times
	if a.Times == 0 {
		s.DropSamples()
	}
	for i := 0; i < a.Times || a.Times == 0 && s.Elapsed() < a.Duration; i++ {
		steps, err := a.Steps(i)
		if err != nil {
			return &outcome.InputError{Err: err}
		}
		if i <= keptIterations {
			s.Keep(last)
		}
		began := s.Now()
		last, err = s.RunInside(ctx, fmt.Sprintf("%d/", i), steps)
		if err != nil {
			return err
		}
		cycle := result.Cycle{Iteration: i, Seconds: metric.InSeconds(s.Now() - began)}
		if a.Soak != nil {
			if err := measureCycle(ctx, s, &cycle); err != nil {
				return err
			}
		}
		cycles.Add(cycle)
	}
	if a.Soak != nil {
		s.Result.Checks = judge.Soak(*a.Soak, cycles.Items(), processNames(s))
	}
	return nil
}

func measureCycle(ctx context.Context, s *engine.Step, cycle *result.Cycle) error {
	cycle.MemoryBytes = map[string]uint64{engine.Self: proc.UsageOf(os.Getpid()).ResidentBytes}
	for _, process := range s.Processes() {
		cycle.MemoryBytes[process.Name()] = process.Usage().ResidentBytes
	}
	objects, err := s.Cluster.Inventory(ctx)
	cycle.Objects = len(objects)
	return err
}
