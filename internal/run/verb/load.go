package verb

import (
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/fakenode/usage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type loadKeys struct {
	scenario.Written
	Target string `json:"target" jsonschema:"required" doc:"An earlier apply step."`
	scenario.UsageKeys
}

type load struct {
	Target string
	Totals corev1.ResourceList
	// PodSelector is the target's.
	PodSelector map[string]string
}

func readLoad(d *scenario.Draft, keys *loadKeys) engine.Action {
	d.Target(keys.Target, keys.Written)
	if d.Subject.Podless {
		d.Problem(keys.At("target"), "%q has no pods to share a load", keys.Target)
	}
	return &load{keys.Target, d.Usage("load", keys.UsageKeys, keys.Written), d.Subject.PodSelector}
}

// Preflight implements engine.Preflighter.
func (a *load) Preflight(_ context.Context, c *cluster.Cluster, _ *scenario.Plan) error {
	if c.Real {
		return outcome.BadInput("the load on %s cannot be simulated: %s", a.Target, noMetrics)
	}
	return nil
}

// Do implements engine.Action.
func (a *load) Do(ctx context.Context, s *engine.Step) error {
	s.Append(timeline.Targeted{Target: a.Target}, timeline.LoadSet{Resources: slices.Sorted(maps.Keys(a.Totals))})
	countObjects(s)
	if err := a.store(ctx, s, ask(s, judge.View.Objects)); err != nil || !s.Spec.HasChecks() {
		return cluster.Blame(ctx, "step "+s.Name, err)
	}
	return s.Await(ctx, timeline.AwaitGoal{})
}

// store puts the load where the embedded API server reads it.
func (a *load) store(ctx context.Context, s *engine.Step, objects []judge.Object) error {
	c := s.Cluster
	if _, err := c.EnsureNamespace(ctx, c.Namespace); err != nil {
		return err
	}
	shared, namespaces := usage.Load{Selector: a.PodSelector}, sets.New(c.Namespace)
	for _, object := range objects {
		shared.Objects = append(shared.Objects, object.UID)
		namespaces.Insert(object.Namespace)
	}
	if c.Confined && len(a.PodSelector) > 0 {
		shared.Namespaces = sets.List(namespaces)
	}
	client := c.Client.Typed.CoreV1().ConfigMaps(c.Namespace)
	raced := func(err error) bool {
		return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || kube.Transient(err)
	}
	return kube.RetryWhile(ctx, 20*time.Second, raced, func() error {
		stored, err := client.Get(ctx, usage.ConfigMap, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			stored = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: usage.ConfigMap, Labels: map[string]string{names.Owner: c.Fleet.Owner}}}
			stored, err = client.Create(ctx, stored, metav1.CreateOptions{})
		}
		if err != nil {
			return err
		}
		// Read after the stored loads, so that it has the objects of a step beside this one.
		existing := sets.New[types.UID]()
		for _, object := range ask(s, judge.View.AllObjects) {
			existing.Insert(object.UID)
		}
		loads := usage.Read(stored)
		for _, name := range slices.Sorted(maps.Keys(a.Totals)) {
			shared.Resource, shared.Total = name, a.Totals[name]
			loads = loads.With(shared, existing.Has)
		}
		stored.Data = loads.Data()
		_, err = client.Update(ctx, stored, metav1.UpdateOptions{})
		return err
	})
}
