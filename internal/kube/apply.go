package kube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
)

// Describe names an object for a message, such as "Deployment shop/web".
func Describe(object *unstructured.Unstructured) string {
	if object.GetNamespace() == "" {
		return object.GetKind() + " " + object.GetName()
	}
	return object.GetKind() + " " + object.GetNamespace() + "/" + object.GetName()
}

// Apply writes an object by forced server-side apply, which is safe to repeat
// and, unlike create, is not held back just after a CRD is established.
func (c *Client) Apply(ctx context.Context, object *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	resource, err := c.Resource(ctx, object.GroupVersionKind())
	if err != nil {
		return nil, fmt.Errorf("apply %s: %w", Describe(object), err)
	}
	var applied *unstructured.Unstructured
	err = RetryWhile(ctx, retryWindow, worthReapplying, func() (err error) {
		applied, err = c.For(resource, object.GetNamespace()).
			Apply(ctx, object.GetName(), object, metav1.ApplyOptions{FieldManager: FieldManager, Force: true})
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("apply %s: %w", Describe(object), err)
	}
	return applied, nil
}

// worthReapplying adds the refusals that a controller is about to lift: a new
// namespace has no default ServiceAccount yet, and a new quota no status.
func worthReapplying(err error) bool {
	return Transient(err) || apierrors.IsForbidden(err) &&
		(strings.Contains(err.Error(), `serviceaccount "default" not found`) ||
			strings.Contains(err.Error(), "status unknown for quota"))
}

// CRDs is the resource of CustomResourceDefinitions.
var CRDs = apiextensionsv1.SchemeGroupVersion.WithResource("customresourcedefinitions")

// IsCRD reports whether an object is a CustomResourceDefinition.
func IsCRD(object *unstructured.Unstructured) bool {
	return object.GroupVersionKind().GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition")
}

var errNotEstablished = errors.New("it is not Established")

const nudgeCRDAfter = 2 * time.Second

// AwaitCRD waits until a CRD is Established and uncached discovery lists every
// version that it serves. It stops early if the server refuses the CRD's names.
func (c *Client) AwaitCRD(ctx context.Context, name string) error {
	notYet := func(err error) bool {
		return errors.Is(err, errNotEstablished) || IsNotServed(err) || apierrors.IsNotFound(err) || Transient(err)
	}
	nudged := time.Now()
	err := RetryWhile(ctx, 0, notYet, func() error {
		err := c.checkCRD(ctx, name)
		// A server that died after accepting the names establishes the CRD only at its next change.
		if errors.Is(err, errNotEstablished) && time.Since(nudged) > nudgeCRDAfter {
			nudged = time.Now()
			patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:"%d"}}}`, names.Nudge, nudged.UnixMilli())
			_, _ = c.Dynamic.Resource(CRDs).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}) // the wait reports what is still wrong
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("wait for CRD %s: %w", name, err)
	}
	return nil
}

func (c *Client) checkCRD(ctx context.Context, name string) error {
	object, err := c.Dynamic.Resource(CRDs).Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &crd); err != nil {
		return err
	}
	established := false
	for _, condition := range crd.Status.Conditions {
		switch {
		case condition.Type == apiextensionsv1.NamesAccepted && condition.Status == apiextensionsv1.ConditionFalse:
			return fmt.Errorf("its names were refused: %s", condition.Message)
		case condition.Type == apiextensionsv1.Established:
			established = condition.Status == apiextensionsv1.ConditionTrue
		}
	}
	if !established {
		return errNotEstablished
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind}
		if _, err := c.Discover(ctx, kind); err != nil {
			return err
		}
	}
	return nil
}

// prerequisites lists, in waves, the kinds that other objects need in place.
// A pod that is refused for want of one is retried only after a back-off.
var prerequisites = [][]string{
	{"Namespace", "CustomResourceDefinition"},
	{
		"ServiceAccount", "ConfigMap", "Secret", "PriorityClass", "RuntimeClass", "StorageClass", "PersistentVolume",
		"ResourceQuota", "LimitRange", "Role", "ClusterRole", "PodDisruptionBudget", "Stage",
		"CSIDriver", "CSIStorageCapacity",
	},
	{"RoleBinding", "ClusterRoleBinding", "PersistentVolumeClaim"},
}

// InWaves calls apply for each object, up to limit at a time, with prerequisites first.
func InWaves[T interface{ GetKind() string }](ctx context.Context, limit int, objects []T, apply func(context.Context, T) error) error {
	waves := make([][]T, len(prerequisites)+1)
	for _, object := range objects {
		wave := slices.IndexFunc(prerequisites, func(kinds []string) bool { return slices.Contains(kinds, object.GetKind()) })
		if wave < 0 {
			wave = len(prerequisites)
		}
		waves[wave] = append(waves[wave], object)
	}
	for _, wave := range waves {
		if err := Each(ctx, limit, len(wave), func(ctx context.Context, i int) error { return apply(ctx, wave[i]) }); err != nil {
			return err
		}
	}
	return nil
}

// Existing reads the metadata of the object that applying this one would overwrite, or nil.
func (c *Client) Existing(ctx context.Context, resource Resource, object metav1.Object) (*metav1.PartialObjectMetadata, error) {
	existing, err := Fetch(ctx, func() (*metav1.PartialObjectMetadata, error) {
		return c.Metadata.Resource(resource.GroupVersionResource).Namespace(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{})
	})
	return existing, IgnoreNotFound(err)
}
