package verb

import (
	"context"
	"fmt"
	"hash/fnv"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/undertest"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type applyKeys struct {
	scenario.Written
	scenario.CopiesKeys
	scenario.PaceKeys
	PodSelector map[string]string `json:"podSelector" doc:"Picks the step's pods in place of owner references."`
}

// Apply creates copies of some objects.
type Apply struct {
	scenario.Copies
	Pace plan.Pace
	// PodSelector, if set, picks the step's pods in place of owner references.
	PodSelector map[string]string
	// Earlier holds what earlier commands have applied from charts.
	Earlier []judge.Object
}

func readApply(d *scenario.Draft, keys *applyKeys) engine.Action {
	copies := d.Copies(keys.CopiesKeys, keys.Written)
	apply := &Apply{Copies: copies, Pace: d.Arrivals(copies, keys.PaceKeys, keys.Written), PodSelector: keys.PodSelector}
	d.CheckLabels(keys.Written, "podSelector", keys.PodSelector)
	if len(keys.PodSelector) > 0 {
		d.Subject.Podless, d.Subject.Endless, d.Subject.PodSelector = false, false, keys.PodSelector
	} else if keys.Has("podSelector") {
		d.Problem(keys.At("podSelector"), "podSelector needs at least one label")
	}
	return apply
}

// Do implements engine.Action.
func (a *Apply) Do(ctx context.Context, s *engine.Step) error {
	c := s.Cluster
	first, err := a.copyAt(s.Name, 0)
	if err != nil {
		return err
	}
	if !c.Real {
		for _, text := range undertest.DanglingWebhooks(first) {
			c.Warn("%s", text)
		}
	}
	s.Append(timeline.Creating{PodSelector: a.PodSelector})
	if err := c.Prepare(ctx, first, min(a.Namespaces, a.Count)); err != nil {
		return err
	}
	var needed needs
	s.Append(timeline.ClockStarted{})
	err = s.Paced(ctx, a.Pace, a.Count, func(ctx context.Context, index int) (err error) {
		objects := first
		if index > 0 {
			objects, err = a.copyAt(s.Name, index)
		}
		if err != nil {
			return err
		}
		err = c.Apply(ctx, cluster.Batch{
			Objects: objects, Namespace: c.NamespaceName(index % a.Namespaces), Paced: a.Pace.Scheduled(), Step: s.Spec.Name, Track: tracking(s),
		})
		needed.add(objects)
		return err
	})
	countObjects(s)
	if err != nil {
		return err
	}
	if err := a.deleteDropped(ctx, s, first); err != nil {
		return err
	}
	// A fault can hit the Nodes among them only once KWOK drives them.
	if err := awaitNewNodes(ctx, s, c.TakeAdopted(s.Spec.Name)); err != nil {
		return err
	}
	if err := s.Await(ctx, timeline.AwaitGoal{Requested: true}); err != nil {
		return err
	}
	// By now an operator has had time to make them.
	needed.warnOfMissing(ctx, c)
	return nil
}

// copyAt expands one copy. Objects that ask for a generated name get one that
// depends only on their place, so that a repeated request cannot make a duplicate.
func (a *Apply) copyAt(stepName string, index int) ([]input.Object, error) {
	objects, err := a.Objects(index)
	if err != nil {
		return nil, &outcome.InputError{Err: err}
	}
	for i, object := range objects {
		if object.GetName() == "" {
			hash := fnv.New64a()
			_, _ = fmt.Fprint(hash, stepName, "/", index, "/", i)
			prefix := object.GetGenerateName()
			object.SetName(prefix[:min(len(prefix), 42)] + strconv.FormatUint(hash.Sum64()>>13, 36))
		}
	}
	return objects, nil
}

// tracking returns what tells the timeline of the objects that a step applies.
func tracking(s *engine.Step) func(kube.Resource, *unstructured.Unstructured, timeline.Created) {
	return func(resource kube.Resource, answer *unstructured.Unstructured, created timeline.Created) {
		s.AppendObject(resource, answer, func(object timeline.Object) timeline.Event {
			created.Object = object
			return created
		})
	}
}
