package verb

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

type scaleKeys struct {
	scenario.Written
	Target   string            `json:"target" doc:"An earlier apply step. With labels, the default is everything."`
	Labels   map[string]string `json:"labels" doc:"Scale only the objects that have these."`
	Replicas int               `json:"replicas" jsonschema:"minimum=0,maximum=1000000" doc:"Of each object."`
	Factor   *scenario.Factor  `json:"factor" doc:"Multiplies each object's replicas, rounding up."`
	scenario.PaceKeys
}

// maxReplicas is the key's own limit.
const maxReplicas = 1_000_000

// Scale sets or multiplies the replicas of objects that earlier steps applied.
type Scale struct {
	Target   string
	Labels   map[string]string
	Replicas int
	// Factor, if set, takes the place of Replicas.
	Factor *scenario.Factor
	Pace   plan.Pace
}

func readScale(d *scenario.Draft, keys *scaleKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	d.CheckLabels(keys.Written, "labels", keys.Labels)
	d.Exclusive("scale", keys.Written, true, "replicas", "factor")
	if !keys.Has("target") && len(keys.Labels) == 0 {
		d.Problem(keys.At(), "scale needs a target or labels")
	} else if len(d.Subject.Kinds) > 0 && !slices.ContainsFunc(d.Subject.Kinds, mayScale) {
		d.Problem(keys.At("target"), "%q has nothing to scale: a %s has no replicas", cmp.Or(keys.Target, "the run"), text.Or(d.Subject.KindNames()))
	}
	toZero := keys.Has("replicas") && keys.Replicas == 0 || keys.Factor != nil && *keys.Factor == 0
	if toZero && len(keys.Labels) == 0 && d.Subject.Endless && !slices.Contains(d.Subject.KindNames(), "DaemonSet") {
		d.Emptied = "the step scales to 0"
	}
	return &Scale{keys.Target, keys.Labels, keys.Replicas, keys.Factor, d.Pace(keys.PaceKeys, keys.Written)}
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
	selector := labels.SelectorFromSet(a.Labels)
	wants := func(object judge.Object) bool {
		return object.Resource.Scalable && (a.Target != "" || !object.DeleteRequested) && selector.Matches(labels.Set(object.Labels))
	}
	return change{target: a.Target, pace: a.Pace, send: a.send, wants: wants, some: len(a.Labels) > 0}.do(ctx, s)
}

// replicasFor asks the cluster once, so that a request that is repeated does not multiply twice.
func (a *Scale) replicasFor(ctx context.Context, client dynamic.ResourceInterface, name string) (int64, error) {
	if a.Factor == nil {
		return int64(a.Replicas), nil
	}
	scale, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) { return client.Get(ctx, name, metav1.GetOptions{}, "scale") })
	if err != nil {
		return 0, err
	}
	now, _, _ := unstructured.NestedInt64(scale.Object, "spec", "replicas") // 0 is left out
	replicas := a.Factor.Of(now)
	if replicas > maxReplicas {
		return 0, outcome.BadInput("the factor would give it %s replicas, and the limit is %s", text.Number(int(replicas)), text.Number(maxReplicas))
	}
	return replicas, nil
}

func (a *Scale) send(ctx context.Context, client dynamic.ResourceInterface, object judge.Object) (after *unstructured.Unstructured, err error) {
	replicas, err := a.replicasFor(ctx, client, object.Name)
	if err != nil {
		return nil, err
	}
	body := fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)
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
