package clone

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/kube"
)

// ReadCluster lists a cluster's objects, one page at a time, and makes no other
// request. A kind that it may not list is noted and skipped.
func ReadCluster(ctx context.Context, client dynamic.Interface) (*Source, error) {
	s := &Source{}
	for _, k := range kinds {
		err := kube.Visit(ctx, client.Resource(k.resource).List, metav1.ListOptions{}, s.add)
		switch {
		case apierrors.IsForbidden(err):
			s.forbidden = append(s.forbidden, k.resource.GroupResource().String())
		case apierrors.IsNotFound(err) && k.resource.Group != "": // an older cluster
		case err != nil:
			return nil, fmt.Errorf("list %s: %w", k.resource.GroupResource(), err)
		}
	}
	return s, nil
}
