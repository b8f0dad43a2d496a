package verb

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

var patchOptions = metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict}

// change is what scale and patch have in common: one request about each of a target's objects.
type change struct {
	target string
	pace   scenario.Pace
	wants  func(*world.Object) bool
	// send returns the object as it is afterwards.
	send func(context.Context, dynamic.ResourceInterface, *world.Object) (*unstructured.Unstructured, error)
	// setsGoal is for a request that may itself suspend or resume the object.
	setsGoal bool
	// some is for a change to a chosen few, after which the rest need only be as they were.
	some bool
}

func (c change) do(ctx context.Context, s *engine.Step) error {
	if err := s.Aim(c.target); err != nil {
		return err
	}
	var objects []*world.Object
	var others map[*world.Object]world.Standing
	s.View(func(*world.World) {
		objects, others = slices.DeleteFunc(s.Group.Objects(), func(object *world.Object) bool { return !c.wants(object) }), judge.Accepted(s.Group)
	})
	s.Result.Objects = len(objects)
	if len(objects) == 0 {
		return outcome.BadInput("step %s: %s has no object to %s", s.Result.Name, cmp.Or(c.target, "the run"), s.Spec.Verb)
	}
	err := s.Paced(ctx, c.pace, len(objects), func(ctx context.Context, i int) (err error) {
		object := objects[i]
		answer := world.Answer{Request: s.Request(), Resource: object.Resource}
		var goalBefore state.State
		s.View(func(w *world.World) {
			w.Ask(object, answer.Request)
			goalBefore = w.Rules.Goal(object.Content.Object)
		})
		answer.Content, err = c.send(ctx, s.Cluster.Client.For(kube.Resource(object.Resource), object.Namespace), object)
		if err != nil {
			return engine.Blame(ctx, fmt.Sprintf("step %s: %s", s.Result.Name, object), err)
		}
		s.View(func(w *world.World) {
			if goal := w.Rules.Goal(answer.Content.Object); c.setsGoal && goal != goalBefore {
				answer.Goal = goal
			}
			w.Track(answer)
		})
		return nil
	})
	if err != nil {
		return err
	}
	if !c.some {
		return settleRequests(ctx, s)
	}
	for _, object := range objects {
		delete(others, object)
	}
	return s.Settle(ctx, judge.Aim{Requested: true, Before: others})
}
