package engine

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/observe"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/sim/fleet"
	"github.com/scalesim/scalesim/internal/state"
)

var patchOptions = metav1.PatchOptions{FieldManager: kube.FieldManager, FieldValidation: metav1.FieldValidationStrict}

// change is one request about an object. It returns the object as it is afterwards.
type change func(context.Context, dynamic.ResourceInterface, *observe.Object) (*unstructured.Unstructured, error)

func (s *step) scale(ctx context.Context, action *scenario.Scale) error {
	body := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, action.Replicas)
	scalable := func(object *observe.Object) bool { return object.Resource.Scalable }
	return s.changeEach(ctx, action.Target, action.Pace, scalable,
		func(ctx context.Context, client dynamic.ResourceInterface, object *observe.Object) (*unstructured.Unstructured, error) {
			if _, err := client.Patch(ctx, object.Name, types.MergePatchType, body, patchOptions, "scale"); err != nil {
				return nil, err
			}
			// A Scale has no generation, so it cannot tell the old status from the new.
			return client.Get(ctx, object.Name, metav1.GetOptions{})
		})
}

func (s *step) patch(ctx context.Context, action *scenario.Patch) error {
	wanted := func(object *observe.Object) bool { return action.Kind == "" || object.Kind == action.Kind }
	return s.changeEach(ctx, action.Target, action.Pace, wanted,
		func(ctx context.Context, client dynamic.ResourceInterface, object *observe.Object) (*unstructured.Unstructured, error) {
			patchType := action.Type
			if patchType == "" {
				patchType = types.MergePatchType
				if input.IsBuiltin(object.Resource.GroupVersion().WithKind(object.Kind)) {
					patchType = types.StrategicMergePatchType
				}
			}
			if s.env.Real {
				if err := s.checkStaysConfined(ctx, client, object, patchType, action.Body); err != nil {
					return nil, err
				}
			}
			return client.Patch(ctx, object.Name, patchType, action.Body, patchOptions)
		})
}

// checkStaysConfined tries a patch out, since one that replaced a pod template
// would let its pods reach real nodes.
func (s *step) checkStaysConfined(ctx context.Context, client dynamic.ResourceInterface, object *observe.Object, patchType types.PatchType, body []byte) error {
	dryRun := patchOptions
	dryRun.DryRun = []string{metav1.DryRunAll}
	patched, err := client.Patch(ctx, object.Name, patchType, body, dryRun)
	if err != nil {
		return err
	}
	if !fleet.IsConfined(patched) {
		return outcome.BadInput("step %s: the patch takes scalesim's node selector off %s, whose pods could then reach real nodes", s.out.Name, kube.Describe(patched))
	}
	return s.checkNodeNames("step "+s.out.Name, patched)
}

func (s *step) changeEach(ctx context.Context, target string, pace scenario.Pace, wanted func(*observe.Object) bool, do change) error {
	if err := s.aim(target); err != nil {
		return err
	}
	objects := slices.DeleteFunc(s.objects(), func(object *observe.Object) bool { return !wanted(object) })
	if s.out.Objects = len(objects); len(objects) == 0 {
		return outcome.BadInput("step %s: %s has no object to %s", s.out.Name, target, s.spec.Verb)
	}
	_, patching := s.spec.Action.(*scenario.Patch)
	err := s.paced(ctx, pace, len(objects), func(ctx context.Context, i int) error {
		object, requested := objects[i], s.observer.Now()
		var goalBefore state.State
		// Noted first, because the watch can report the change before the answer comes.
		s.observer.Do(func() {
			object.Request(requested)
			goalBefore = s.plan.Rules.Goal(object.Content.Object)
		})
		var answer *unstructured.Unstructured
		err := kube.Retry(ctx, func() (err error) {
			answer, err = do(ctx, s.env.Client.For(object.Resource, object.Namespace), object)
			return err
		})
		if err != nil {
			return blame(ctx, fmt.Sprintf("step %s: %s", s.out.Name, describe(object)), err)
		}
		// Only a patch that itself suspends or resumes the object changes its goal.
		goal := s.plan.Rules.Goal(answer.Object)
		if !patching || goal == goalBefore {
			goal = ""
		}
		s.observer.Track(s.group, object.Resource, answer, goal, requested)
		return nil
	})
	if err != nil {
		return err
	}
	return s.settle(ctx, &goal{requested: true})
}

func describe(object *observe.Object) string { return object.Kind + "/" + object.Name }
