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
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

var patchOptions = metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict}

// change is what scale and patch have in common: one request about each of a target's objects.
type change struct {
	target string
	pace   plan.Pace
	wants  func(judge.Object) bool
	// send returns the object as it is afterwards.
	send func(context.Context, dynamic.ResourceInterface, judge.Object) (*unstructured.Unstructured, error)
	// setsGoal is for a request that may itself suspend or resume the object.
	setsGoal bool
	// some is for a change to a chosen few, after which the rest need only be as they were.
	some bool
}

func (c change) do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: c.target})
	objects := slices.DeleteFunc(ask(s, judge.View.Objects), func(object judge.Object) bool { return !c.wants(object) })
	if len(objects) == 0 {
		return outcome.BadInput("step %s: %s has no object to %s", s.Name, cmp.Or(c.target, "the run"), s.Spec.Verb)
	}
	s.Append(timeline.ActsOn{Objects: len(objects)})
	err := s.Paced(ctx, c.pace, len(objects), func(ctx context.Context, i int) error {
		object, resource := objects[i], kube.Resource(objects[i].Resource)
		s.Append(timeline.Changing{UID: object.UID})
		answer, err := c.send(ctx, s.Cluster.Client.For(resource, object.Namespace), object)
		if err != nil {
			return cluster.Blame(ctx, fmt.Sprintf("step %s: %s", s.Name, object), err)
		}
		s.AppendObject(resource, answer, func(changed timeline.Object) timeline.Event {
			return timeline.Changed{Object: changed, SetsGoal: c.setsGoal}
		})
		return nil
	})
	if err != nil {
		return err
	}
	return s.Await(ctx, timeline.AwaitGoal{Requested: true, Some: c.some})
}
