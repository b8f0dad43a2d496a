package cluster

import (
	"context"
	"fmt"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// ReleaseObjects lists what an owner has applied from charts. A kind that the user may not list is passed over.
func ReleaseObjects(ctx context.Context, client *kube.Client, owner string) ([]judge.Object, error) {
	kinds, _, err := client.Kinds(ctx)
	if err != nil {
		return nil, fmt.Errorf("look for earlier releases: %w", err)
	}
	var mu sync.Mutex
	var objects []judge.Object
	err = Each(ctx, len(kinds), func(ctx context.Context, i int) error {
		kind := kinds[i]
		list, err := kube.List(ctx, client.Metadata.Resource(kind.GroupVersionResource).List, metav1.ListOptions{LabelSelector: names.Owner + "=" + owner + "," + names.Release})
		switch {
		// An extension's API may be down, or its conversion webhook.
		case apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || err != nil && ctx.Err() == nil && !kube.BuiltIn(kind.Group):
			return nil
		case err != nil:
			return fmt.Errorf("look for %s of earlier releases: %w", kind.GroupResource(), err)
		}
		mu.Lock()
		defer mu.Unlock()
		for _, item := range list.Items {
			if appliedByScalesim(&item) {
				objects = append(objects, judge.Object{UID: item.UID, Kind: kind.Kind, Namespace: item.Namespace, Name: item.Name, Resource: timeline.Resource(kind), Labels: item.Labels})
			}
		}
		return nil
	})
	return objects, err
}
