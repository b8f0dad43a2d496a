package verb

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/engine"
	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/judge/world"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/words"
)

type scaleKeys struct {
	scenario.Written
	Target   string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	Replicas int    `json:"replicas" jsonschema:"required,minimum=0,maximum=1000000" doc:"Of each object."`
	scenario.PaceKeys
}

// Scale sets the replicas of every scalable object of an earlier apply step.
type Scale struct {
	Target   string
	Replicas int
	Pace     scenario.Pace
}

func readScale(d *scenario.Draft, keys *scaleKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	if len(d.Subject.Kinds) > 0 && !slices.ContainsFunc(d.Subject.Kinds, mayScale) {
		d.Problem(keys.At("target"), "%q has nothing to scale: a %s has no replicas", keys.Target, words.Or(d.Subject.KindNames()))
	}
	if keys.Replicas == 0 && d.Subject.Endless && !slices.Contains(d.Subject.KindNames(), "DaemonSet") {
		d.Emptied = "the step scales to 0"
	}
	return &Scale{keys.Target, keys.Replicas, d.Pace(keys.PaceKeys, keys.Written)}
}

// mayScale is true of a custom kind, whose scale subresource only a cluster knows of.
func mayScale(kind schema.GroupVersionKind) bool {
	if input.IsBuiltin(kind) {
		return kind.Kind != "DaemonSet" && slices.Contains(scenario.ServiceKinds, kind.Kind)
	}
	return kind.Kind != "CustomResourceDefinition"
}

// Do implements engine.Action.
func (a *Scale) Do(ctx context.Context, s *engine.Step) error {
	return change{target: a.Target, pace: a.Pace, send: a.send, wants: func(object *world.Object) bool { return object.Resource.Scalable }}.do(ctx, s)
}

func (a *Scale) send(ctx context.Context, client dynamic.ResourceInterface, object *world.Object) (after *unstructured.Unstructured, err error) {
	body := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, a.Replicas)
	err = kube.Retry(ctx, func() (err error) {
		if _, err := client.Patch(ctx, object.Name, types.MergePatchType, body, patchOptions, "scale"); err != nil {
			return err
		}
		// A Scale has no generation, so it cannot tell the old status from the new.
		after, err = client.Get(ctx, object.Name, metav1.GetOptions{})
		return err
	})
	return after, err
}
