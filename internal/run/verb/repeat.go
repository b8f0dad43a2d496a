package verb

import (
	"context"
	"fmt"
	"os"
	"time"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/meter"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/metric"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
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
	Steps    func(iteration int) ([]plan.Step, error)
	// Soak, if set, compares late iterations with early ones.
	Soak *plan.Soak
}

func readRepeat(d *scenario.Draft, keys *repeatKeys) engine.Action {
	d.Exclusive("repeat", keys.Written, true, "times", "duration")
	d.Lasts = time.Duration(keys.Duration)
	action := &Repeat{Times: keys.Times, Duration: d.Lasts, Steps: d.Iterations(keys.Steps, keys.Times)}
	if soak := keys.Soak; soak != nil {
		action.Soak = &plan.Soak{
			MaxSlowdown: float64(ptr.Deref(soak.MaxSlowdown, 50)), MaxMemoryGrowth: float64(ptr.Deref(soak.MaxMemoryGrowth, 25)), MaxLeakedObjects: soak.MaxLeakedObjects,
		}
		if keys.Times > 0 && keys.Times < judge.MinCycles {
			d.Problem(keys.At("times"), "a soak needs at least %d iterations: a warm-up, then an early, a middle and a late part", judge.MinCycles)
		}
	}
	return action
}

// Inner lets plan.Walk into the first iteration, which validation has expanded without an error.
func (a *Repeat) Inner() []plan.Step {
	first, _ := a.Steps(0)
	return first
}

// Do implements engine.Action.
func (a *Repeat) Do(ctx context.Context, s *engine.Step) error {
	repeating := timeline.Repeating{Times: a.Times, Soak: a.Soak}
	for _, process := range s.Processes.All {
		repeating.Processes = append(repeating.Processes, process.Name())
	}
	s.Append(repeating)
	for i, first := 0, s.Now(); i < a.Times || a.Times == 0 && s.Now()-first < a.Duration; i++ {
		steps, err := a.Steps(i)
		if err != nil {
			return &outcome.InputError{Err: err}
		}
		began := s.Now()
		if err := s.Run(ctx, fmt.Sprintf("%d/", i), steps); err != nil {
			return err
		}
		cycle := timeline.IterationEnded{Cycle: result.Cycle{Iteration: i, Seconds: metric.InSeconds(s.Now() - began)}}
		if a.Soak != nil {
			if err := measureCycle(ctx, s, &cycle); err != nil {
				return err
			}
		}
		s.Append(cycle)
	}
	return nil
}

func measureCycle(ctx context.Context, s *engine.Step, cycle *timeline.IterationEnded) error {
	cycle.MemoryBytes = map[string]uint64{meter.Self: proc.UsageOf(os.Getpid()).ResidentBytes}
	for _, process := range s.Processes.All {
		cycle.MemoryBytes[process.Name()] = process.Usage().ResidentBytes
	}
	objects, err := s.Cluster.Inventory(ctx)
	cycle.Kinds = map[string]int{}
	for _, object := range objects {
		if !object.History {
			cycle.Objects++
			cycle.Kinds[object.Kind]++
		}
	}
	return err
}
