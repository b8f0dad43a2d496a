package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/pager"
)

// Fetch is Retry for a request that returns a value. The functions below
// do the same for a method of one of client-go's clients.
func Fetch[T any](ctx context.Context, request func() (T, error)) (value T, err error) {
	err = Retry(ctx, func() (err error) {
		value, err = request()
		return err
	})
	return value, err
}

// Get reads an object.
func Get[T any](ctx context.Context, get func(context.Context, string, metav1.GetOptions) (T, error), name string) (T, error) {
	return Fetch(ctx, func() (T, error) { return get(ctx, name, metav1.GetOptions{}) })
}

// Create fails with "already exists" if an earlier attempt's answer was lost.
func Create[T any](ctx context.Context, create func(context.Context, T, metav1.CreateOptions) (T, error), object T) (T, error) {
	return Fetch(ctx, func() (T, error) { return create(ctx, object, metav1.CreateOptions{}) })
}

// MergePatch sends a JSON merge patch, which is safe to repeat.
func MergePatch[T any](ctx context.Context, patch func(context.Context, string, types.PatchType, []byte, metav1.PatchOptions, ...string) (T, error), name string, body []byte) error {
	_, err := Fetch(ctx, func() (T, error) { return patch(ctx, name, types.MergePatchType, body, metav1.PatchOptions{}) })
	return err
}

// List reads a list in one request.
func List[L any](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions) (L, error) {
	return Fetch(ctx, func() (L, error) { return list(ctx, options) })
}

// Visit reads a list in pages of options.Limit, by default 500, and stops at visit's first error.
func Visit[T any, L runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), options metav1.ListOptions, visit func(T) error) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return List(ctx, list, options)
	})
	pages.PageBufferSize = 0 // pages of pods are large
	err := pages.EachListItem(ctx, options, func(object runtime.Object) error { return visit(object.(T)) })
	if ctx.Err() != nil && errors.Is(ctx.Err(), err) { // the pager drops the cause
		return context.Cause(ctx)
	}
	return err
}

// PatchOnce patches an object through lost answers. A merge patch is safe to
// repeat, but a JSON patch may append to a list, so it is tied to the version
// that it was meant for and sent again only if it is known not to have been applied.
func PatchOnce(ctx context.Context, client dynamic.ResourceInterface, name string, patchType types.PatchType, body []byte, options metav1.PatchOptions) (after *unstructured.Unstructured, err error) {
	if patchType != types.JSONPatchType {
		return Fetch(ctx, func() (*unstructured.Unstructured, error) { return client.Patch(ctx, name, patchType, body, options) })
	}
	var operations []json.RawMessage
	if err := json.Unmarshal(body, &operations); err != nil {
		return nil, err
	}
	// unanswered is the object as it was before a request that got no clear answer.
	var unanswered *unstructured.Unstructured
	err = RetryConflicts(ctx, func() (err error) {
		after, err = client.Get(ctx, name, metav1.GetOptions{})
		if err != nil || unanswered != nil && !equality.Semantic.DeepEqual(written(unanswered), written(after)) {
			return err
		}
		before := after
		tie := fmt.Appendf(nil, `{"op":"replace","path":"/metadata/resourceVersion","value":%q}`, before.GetResourceVersion())
		tied, _ := json.Marshal(append(slices.Clip(operations), tie)) // each part is JSON already
		after, err = client.Patch(ctx, name, patchType, tied, options)
		if Transient(err) && !apierrors.IsTooManyRequests(err) {
			unanswered = before
		}
		return err
	})
	return after, err
}

// written is an object without what its controllers and the server keep changing.
func written(object *unstructured.Unstructured) map[string]any {
	content := object.DeepCopy().Object
	delete(content, "status")
	for _, field := range []string{"resourceVersion", "managedFields", "generation"} {
		unstructured.RemoveNestedField(content, "metadata", field)
	}
	unstructured.RemoveNestedField(content, "metadata", "annotations", "deployment.kubernetes.io/revision")
	return content
}

// Each calls do for 0 to n-1, up to limit at a time. It stops at the first
// error, or with the cause of ctx's end.
func Each(ctx context.Context, limit, n int, do func(ctx context.Context, i int) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i := 0; i < n && groupCtx.Err() == nil; i++ {
		group.Go(func() error { return do(groupCtx, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return context.Cause(ctx)
}
