package installer

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/scalesim/scalesim/internal/kube"
)

// finalizerPatience is how long a forced teardown leaves a live controller to remove its own finalizer.
const finalizerPatience = 2 * time.Second

// stripFinalizers frees the deleted items, and the deleted objects of the namespaces and CRDs among them.
func (t *teardown) stripFinalizers(ctx context.Context, items []item) error {
	own, namespaces, definitions := sets.New[types.UID](), sets.New[string](), sets.New[string]()
	for _, i := range items {
		switch {
		case i.kind.Group == kube.CRDs.Group:
			// Its own finalizer stays, as that is what deletes its objects.
			definitions.Insert(i.Name)
			continue
		case phaseOf(i.kind) == phaseNamespaces:
			namespaces.Insert(i.Name)
		}
		own.Insert(i.UID)
	}
	all, err := t.find(ctx, t.kinds, "")
	if err != nil {
		return err
	}
	held := slices.DeleteFunc(all, func(i item) bool {
		doomed := own.Has(i.UID) || namespaces.Has(i.Namespace) || definitions.Has(i.kind.GroupResource().String())
		return !doomed || i.DeletionTimestamp == nil || len(i.Finalizers) == 0
	})
	return each(ctx, held, func(ctx context.Context, i item) error {
		patch := fmt.Appendf(nil, `{"metadata":{"uid":%q,"finalizers":null}}`, i.UID)
		// What this fails to free is reported as stuck.
		_, _ = t.client.Metadata.Resource(i.kind.GroupVersionResource).Namespace(i.Namespace).Patch(ctx, i.Name, types.MergePatchType, patch, metav1.PatchOptions{})
		return context.Cause(ctx)
	})
}
