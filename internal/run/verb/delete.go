package verb

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type deleteKeys struct {
	scenario.Written
	Target string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	scenario.PaceKeys
}

// Delete removes the objects of an earlier apply step and awaits their dependants.
type Delete struct {
	Target string
	Pace   plan.Pace
	// Existing holds objects of one kind that an earlier command made. They become the step's own.
	Existing []unstructured.Unstructured
}

func readDelete(d *scenario.Draft, keys *deleteKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	return &Delete{Target: keys.Target, Pace: d.Pace(keys.PaceKeys, keys.Written)}
}

// Do implements engine.Action.
func (a *Delete) Do(ctx context.Context, s *engine.Step) error {
	if len(a.Existing) > 0 {
		if err := a.track(ctx, s); err != nil {
			return err
		}
	}
	s.Append(timeline.Targeted{Target: a.Target})
	customOwners := slices.ContainsFunc(ask(s, judge.View.Objects), func(object judge.Object) bool { return !object.BuiltIn && object.HasPods })
	// The garbage collector's delay in noticing a new CRD is not the time that a delete takes.
	if delay := s.Cluster.CollectorDelay(); delay > 0 && customOwners {
		s.Progress.Phase(fmt.Sprintf("waiting %s for the garbage collector to notice the new CRD", delay.Round(time.Second)))
		if err := kube.Sleep(ctx, delay); err != nil {
			return err
		}
		s.Append(timeline.ClockStarted{})
	}
	objects := ask(s, judge.View.Objects)
	s.Append(timeline.ActsOn{Objects: len(objects)})
	// Workloads go before the namespaces and CRDs that they need.
	slices.Reverse(objects)
	err := s.Paced(ctx, a.Pace, len(objects), func(ctx context.Context, i int) error {
		s.Append(timeline.Deleting{UID: objects[i].UID})
		return s.Cluster.DeleteObject(ctx, objects[i])
	})
	if err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitDeletion{})
}

func (a *Delete) track(ctx context.Context, s *engine.Step) error {
	first := &a.Existing[0]
	resource, err := s.Cluster.Client.Resource(ctx, first.GroupVersionKind())
	if err != nil {
		return err
	}
	if err := s.Cluster.Prepare(ctx, []input.Object{{Unstructured: first}}, 0); err != nil {
		return err
	}
	s.Append(timeline.Creating{})
	for i := range a.Existing {
		tracking(s)(resource, &a.Existing[i], timeline.Created{Requested: s.Now()})
	}
	s.Progress.Phase("removing " + text.Plural(len(a.Existing), "surplus "+first.GetKind()))
	return nil
}
