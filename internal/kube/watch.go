package kube

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// Source is the part of a client-go client that Follow uses.
type Source[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// plainList keeps the reflector from streaming its first list, which some
// servers lack, and whose failures it would retry without ever reporting them.
type plainList struct{ *cache.ListWatch }

func (plainList) IsWatchListSemanticsUnSupported() bool { return true }

// Follow keeps a store in step with the selected objects of a source, until ctx
// ends. It lists again after a failure, unless giveUp says otherwise.
func Follow[L runtime.Object](ctx context.Context, from Source[L], selection metav1.ListOptions, store cache.ReflectorStore, giveUp func(error) bool) {
	reflector := cache.NewReflectorWithOptions(plainList{&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			// The latest state: an older one would bring deleted objects back.
			options.LabelSelector, options.FieldSelector, options.ResourceVersion = selection.LabelSelector, selection.FieldSelector, ""
			return List(ctx, from.List, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector, options.FieldSelector = selection.LabelSelector, selection.FieldSelector
			return Fetch(ctx, func() (watch.Interface, error) { return from.Watch(ctx, options) })
		},
	}}, nil, store, cache.ReflectorOptions{Name: FieldManager})

	quiet := klog.NewContext(ctx, logr.Discard())
	for worked := time.Now(); ctx.Err() == nil; {
		version := reflector.LastSyncResourceVersion()
		err := reflector.ListAndWatchWithContext(quiet)
		if err != nil && giveUp(err) {
			return
		}
		if err == nil || reflector.LastSyncResourceVersion() != version {
			worked = time.Now()
		}
		// The reflector's own pause is a second or more, and what is missing is usually a moment away.
		_ = Sleep(ctx, min(max(25*time.Millisecond, time.Since(worked)/20), 2*time.Second))
	}
}
