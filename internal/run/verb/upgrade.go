package verb

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// deleteDropped deletes, as Helm's upgrade does, what the step's releases had and have no longer.
// applied are the objects that they have now, which have been given their namespaces.
func (a *Apply) deleteDropped(ctx context.Context, s *engine.Step, applied []input.Object) error {
	if len(a.Releases) == 0 {
		return nil
	}
	current := sets.New[[4]string]()
	for _, object := range applied {
		current.Insert([4]string{object.GroupVersionKind().Group, object.GetKind(), object.GetNamespace(), object.GetName()})
	}
	inRelease := func(kind, name string, labels map[string]string) bool {
		return slices.ContainsFunc(a.Releases, func(id chart.ID) bool { return id.Has(kind, name, labels) })
	}
	var dropped []types.UID
	var named []string
	tracked := ask(s, judge.View.AllObjects)
	for i, object := range slices.Concat(tracked, a.Earlier) {
		if !inRelease(object.Kind, object.Name, object.Labels) || object.DeleteRequested || current.Has([4]string{object.Resource.Group, object.Kind, object.Namespace, object.Name}) {
			continue
		}
		resource := kube.Resource(object.Resource)
		live, err := kube.Fetch(ctx, func() (*unstructured.Unstructured, error) {
			return s.Cluster.Client.For(resource, object.Namespace).Get(ctx, object.Name, metav1.GetOptions{})
		})
		switch {
		case kube.IgnoreNotFound(err) != nil:
			return cluster.Blame(ctx, "read "+object.String(), err)
		case err != nil || live.GetUID() != object.UID || live.GetLabels()[names.Owner] != s.Cluster.Fleet.Owner || chart.IsKept(live):
			continue
		case object.Kind == "Namespace" || kube.IsCRD(live):
			s.Cluster.Warn("the chart no longer has %s, which stays: deleting it would also delete objects that are not the release's", kube.Describe(live))
			continue
		}
		if i >= len(tracked) {
			if err := trackEarlier(ctx, s, live); err != nil {
				return err
			}
		}
		s.Append(timeline.Deleting{UID: object.UID})
		if err := s.Cluster.DeleteObject(ctx, object); err != nil {
			return err
		}
		dropped, named = append(dropped, object.UID), append(named, object.String())
	}
	if len(dropped) == 0 {
		return nil
	}
	s.Progress.Phase("removing what the chart no longer has: " + text.Few(named))
	return s.Await(ctx, timeline.AwaitDropped{Objects: dropped})
}

// trackEarlier makes an object of an earlier command the step's own, so that it can wait for its pods to go.
func trackEarlier(ctx context.Context, s *engine.Step, object *unstructured.Unstructured) error {
	resource, err := s.Cluster.Client.Resource(ctx, object.GroupVersionKind())
	if err == nil {
		err = s.Cluster.Prepare(ctx, []input.Object{{Unstructured: object}}, 0)
	}
	if err == nil {
		tracking(s)(resource, object, timeline.Created{Requested: s.Now()})
	}
	return err
}
