package verb

import (
	"context"
	"slices"

	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type restoreKeys struct {
	scenario.Written
	scenario.FileKeys
}

// Restore creates objects that have no goal of their own: a cluster's nodes, and
// pods and revisions for the controllers of later steps to adopt.
type Restore struct{ scenario.Copies }

func readRestore(d *scenario.Draft, keys *restoreKeys) engine.Action {
	return &Restore{d.Copies(scenario.CopiesKeys{File: keys.File}, keys.Written)}
}

// Preflight implements engine.Preflighter.
func (a *Restore) Preflight(_ context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	if c.Real {
		return outcome.BadInput("restore makes nodes and pods under another cluster's names, which only the embedded cluster can take: leave out --kubeconfig and --context")
	}
	return nil
}

// Do implements engine.Action.
func (a *Restore) Do(ctx context.Context, s *engine.Step) error {
	c := s.Cluster
	objects, err := a.Objects(0)
	if err != nil {
		return &outcome.InputError{Err: err}
	}
	if err := c.Apply(ctx, cluster.Batch{Objects: objects, Namespace: c.Namespace, Step: s.Spec.Name}); err != nil {
		return err
	}
	s.Append(timeline.ActsOn{Objects: len(objects)})
	if err := awaitNewNodes(ctx, s, c.TakeAdopted(s.Spec.Name)); err != nil {
		return err
	}
	var pods []string
	for _, object := range objects {
		if object.GetKind() == "Pod" {
			pods = append(pods, object.GetNamespace()+"/"+object.GetName())
		}
	}
	slices.Sort(pods)
	return s.Await(ctx, timeline.AwaitRestored{Pods: pods})
}
