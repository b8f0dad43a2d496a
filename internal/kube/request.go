package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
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
