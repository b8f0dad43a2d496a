package engine

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Remove deletes the step's objects, and waits until they and all their dependants are gone.
func (s *Step) Remove(ctx context.Context, pace scenario.Pace) error {
	objects := s.Objects()
	s.Result.Objects = len(objects)
	// Workloads go before the namespaces and CRDs that they need.
	slices.Reverse(objects)
	var deletion *judge.Deletion
	s.View(func(w *world.World) { deletion = judge.NewDeletion(w, s.Group) })
	err := s.Paced(ctx, pace, len(objects), func(ctx context.Context, i int) error { return s.deleteObject(ctx, objects[i]) })
	if err != nil || s.Spec.NoWait {
		return err
	}
	err = s.await(ctx, &latch{Wait: deletion})
	if err != nil {
		return err
	}
	s.Collect()
	leftovers := &judge.Leftovers{Deleted: map[types.UID]bool{}, Baseline: s.runner.baseline}
	s.View(func(w *world.World) {
		for _, object := range objects {
			object.Walk(func(below *world.Object) { leftovers.Deleted[below.UID] = true })
		}
		s.record(world.Counts{}, judge.Emptied(w, s.Spec.Expect))
		w.Forget(s.Group)
	})
	return s.awaitLeftovers(ctx, leftovers)
}

func (s *Step) deleteObject(ctx context.Context, object *world.Object) error {
	s.View(func(w *world.World) { w.Dismiss(object, s.Request()) })
	if object.Kind == "Namespace" {
		s.Cluster.forgetNamespace(object.Name)
	}
	return Blame(ctx, "delete "+object.String(), DeleteOnce(ctx, object.UID, func(options metav1.DeleteOptions) error {
		// Jobs and ReplicationControllers orphan their pods unless told otherwise.
		options.PropagationPolicy = new(metav1.DeletePropagationBackground)
		return s.Cluster.Client.For(kube.Resource(object.Resource), object.Namespace).Delete(ctx, object.Name, options)
	}))
}

// awaitLeftovers waits for dependants of every other kind, and fails for those
// that stay. Nothing can watch all kinds cheaply, so this lists them; the list
// that finds nothing is not counted into the step's time.
func (s *Step) awaitLeftovers(ctx context.Context, leftovers *judge.Leftovers) error {
	var failure *outcome.Failure
	final := false
	err := kube.RetryWhile(ctx, 0, func(error) bool { return !final }, func() error {
		s.StopClock()
		objects, err := s.Cluster.Inventory(ctx)
		if err != nil {
			final = true
			return err
		}
		s.View(func(w *world.World) { failure, final = leftovers.Judge(w, objects, s.scene()) })
		if failure != nil {
			return failure
		}
		return nil
	})
	if _, late := errors.AsType[*outcome.Deadline](err); late && failure != nil {
		return failure
	}
	return causeOr(ctx, err)
}
