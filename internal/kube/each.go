package kube

import (
	"context"

	"golang.org/x/sync/errgroup"
)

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
