package clone

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/scalesim/scalesim/internal/kube"
)

// pageSize is kubectl's.
const pageSize = 500

// ReadCluster lists a cluster's objects, one page at a time, and makes no other
// request. A kind that it may not list is noted and skipped.
func ReadCluster(ctx context.Context, client dynamic.Interface) (*Source, error) {
	s := &Source{}
	for _, k := range kinds {
		err := s.list(ctx, client.Resource(k.resource))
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

func (s *Source) list(ctx context.Context, client dynamic.ResourceInterface) error {
	for options := (metav1.ListOptions{Limit: pageSize}); ; {
		var page *unstructured.UnstructuredList
		err := kube.Retry(ctx, func() (err error) {
			page, err = client.List(ctx, options)
			return err
		})
		if err != nil {
			return err
		}
		for i := range page.Items {
			if err := s.add(&page.Items[i]); err != nil {
				return err
			}
		}
		options.Continue = page.GetContinue()
		if options.Continue == "" {
			return nil
		}
	}
}
