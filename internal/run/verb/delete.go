package verb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

type deleteKeys struct {
	scenario.Written
	Target string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	scenario.PaceKeys
}

// Delete removes the objects of an earlier apply step and awaits their dependants.
type Delete struct {
	Target string
	Pace   scenario.Pace
}

func readDelete(d *scenario.Draft, keys *deleteKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	return &Delete{keys.Target, d.Pace(keys.PaceKeys, keys.Written)}
}

// Do implements engine.Action.
func (a *Delete) Do(ctx context.Context, s *engine.Step) error {
	if err := s.Aim(a.Target); err != nil {
		return err
	}
	var customOwners bool
	s.View(func(*world.World) {
		customOwners = slices.ContainsFunc(s.Group.Workloads(), func(object *world.Object) bool { return !object.BuiltIn() && object.Pods.Exist > 0 })
	})
	// The garbage collector's delay in noticing a new CRD is not the time that a delete takes.
	if delay := s.Cluster.CollectorDelay(); delay > 0 && customOwners {
		s.Cluster.Progress.Phase(fmt.Sprintf("waiting %s for the garbage collector to notice the new CRD", delay.Round(time.Second)))
		if err := kube.Sleep(ctx, delay); err != nil {
			return err
		}
		s.StartClock()
	}
	return s.Remove(ctx, a.Pace)
}
