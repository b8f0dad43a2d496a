package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/scalesim/scalesim/internal/fakenode/stage"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text/redact"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// lookUp answers a template's lookup. A kind that is not served has no objects.
func lookUp(ctx context.Context, client *kube.Client, served chart.Cluster, l chart.Lookup) ([]unstructured.Unstructured, error) {
	if !slices.Contains(served.APIs, l.APIVersion+"/"+l.Kind) {
		return nil, nil
	}
	resource, err := client.Resource(ctx, schema.FromAPIVersionAndKind(l.APIVersion, l.Kind))
	var found []unstructured.Unstructured
	if objects := client.For(resource, l.Namespace); err == nil && l.Name == "" {
		var list *unstructured.UnstructuredList
		if list, err = kube.List(ctx, objects.List, metav1.ListOptions{}); err == nil {
			found = list.Items
		}
	} else if err == nil {
		var object *unstructured.Unstructured
		if object, err = kube.Fetch(ctx, func() (*unstructured.Unstructured, error) { return objects.Get(ctx, l.Name, metav1.GetOptions{}) }); err == nil {
			found = append(found, *object)
		}
	}
	if kube.IgnoreNotFound(err) != nil && !kube.IsNotServed(err) {
		return nil, fmt.Errorf("%w: lookup of %.60s: %w", ErrDiscovery, l.Kind, err)
	}
	return found, nil
}

// installedBy finds out, when it is first asked, which releases an earlier up has left.
func installedBy(ctx context.Context, client *kube.Client, owner string) func(chart.ID) (bool, error) {
	list := sync.OnceValues(func() ([]judge.Object, error) { return cluster.ReleaseObjects(ctx, client, owner) })
	return func(id chart.ID) (bool, error) {
		objects, err := list()
		if err != nil {
			return false, fmt.Errorf("%w: %w", ErrDiscovery, err)
		}
		return slices.ContainsFunc(objects, func(o judge.Object) bool { return id.Has(o.Kind, o.Name, o.Labels) }), nil
	}
}

// upgradeCharts makes up's one step an upgrade of the releases that an earlier up has installed.
func (s *session) upgradeCharts(ctx context.Context, planned *scenario.Plan, charts *chart.Renderer, secrets *redact.Secrets) (err error) {
	if charts == nil || !charts.Used() || s.empty || len(planned.Steps) == 0 {
		return nil
	}
	apply := planned.Steps[0].Action.(*verb.Apply)
	apply.Releases = charts.Releases()
	if apply.Earlier, err = cluster.ReleaseObjects(ctx, s.client, s.state.Owner); err != nil || charts.SawCluster() {
		return err
	}
	// The cluster was stopped when the charts were rendered, so they could not look up what it has kept.
	running, err := discover(ctx, func() (*kube.Client, error) { return s.client, nil }, s.state.Owner)
	if err != nil {
		return err
	}
	objects, err := apply.Objects(0)
	if err == nil {
		objects, err = charts.RenderAgain(running, objects)
	}
	if _, isInput := errors.AsType[input.Problems](err); isInput {
		return &outcome.InputError{Err: err}
	} else if err != nil {
		return err
	}
	objects, _ = input.WithoutUnserved(slices.DeleteFunc(objects, func(o input.Object) bool { return stage.Is(o.GroupVersionKind()) }))
	for _, object := range objects {
		secrets.Learn(object.Object)
	}
	apply.Objects = func(int) ([]input.Object, error) { return objects, nil }
	return nil
}
