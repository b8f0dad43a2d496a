package observe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/scalesim/scalesim/internal/kube"
)

const (
	// A barrier may take syncPatience, and syncPerObject for each object that is followed.
	syncPatience  = 20 * time.Second
	syncPerObject = 2 * time.Millisecond
)

// Sync is the freshness barrier. When it returns, every change that the cluster
// had made before the call is queued. If that cannot be shown in time, the
// environment has failed.
//
// A watch says nothing while it is idle, which looks the same as one that is
// stuck. So each is checked against a list of the latest metadata.
func (o *Observer) Sync(ctx context.Context) error {
	patience := syncPatience
	for _, f := range o.feedsBeyond(nil) {
		o.mu.Lock()
		patience += time.Duration(len(f.known)) * syncPerObject
		o.mu.Unlock()
	}
	late := fmt.Errorf("the cluster's state is not known: the API server or etcd gave no current view of it in %s", patience.Round(time.Second))
	ctx, cancel := context.WithTimeoutCause(ctx, patience, late)
	defer cancel()
	// What one round finds can start the watch of another kind of owner.
	var checked []*feed
	for feeds := o.feedsBeyond(nil); len(feeds) > 0; feeds = o.feedsBeyond(checked) {
		err := kube.Each(ctx, len(feeds), len(feeds), func(ctx context.Context, i int) error { return feeds[i].catchUp(ctx) })
		if err == nil {
			err = o.awaitOwners(ctx)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		checked = append(checked, feeds...)
	}
	return nil
}

func (o *Observer) feedsBeyond(checked []*feed) []*feed {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Keys(o.feeds)), func(f *feed) bool { return slices.Contains(checked, f) })
}

// awaitOwners waits until each watch of an owner's kind is in sync, or has failed.
func (o *Observer) awaitOwners(ctx context.Context) error {
	o.mu.Lock()
	starts := slices.Collect(maps.Values(o.owners))
	o.mu.Unlock()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for _, start := range starts {
			_ = start() // climb reports a failure
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

func (f *feed) catchUp(ctx context.Context) error {
	var list *metav1.PartialObjectMetadataList
	err := kube.RetryWhile(ctx, 0, kube.Transient, func() (err error) {
		list, err = f.observer.options.Client.Metadata.Resource(f.resource).Namespace(f.namespace).List(ctx, metav1.ListOptions{LabelSelector: f.selector})
		return err
	})
	if apierrors.IsNotFound(err) || f.ctx.Err() != nil {
		return nil // its CRD has been deleted, or its wait is over
	} else if err != nil {
		return fmt.Errorf("check that the watch of %s is current: %w", f.resource.Resource, err)
	}
	latest := snapshotOf(list)
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		f.observer.mu.Lock()
		defer f.observer.mu.Unlock()
		return f.ctx.Err() != nil || latest.reachedBy(f.position, f.known), nil
	})
}

// snapshot is a list, as far as it shows how far a watch must have come. Its own
// version is the whole store's, which a watch of one resource may never reach.
type snapshot struct {
	version, newestItem version
	exists              map[types.UID]bool
}

func snapshotOf(list *metav1.PartialObjectMetadataList) snapshot {
	s := snapshot{version: versionOf(list.ResourceVersion), exists: make(map[types.UID]bool, len(list.Items))}
	for i := range list.Items {
		s.exists[list.Items[i].UID], s.newestItem = true, max(s.newestItem, versionOf(list.Items[i].ResourceVersion))
	}
	return s
}

// reachedBy says whether a watch has delivered the newest change, and every deletion.
func (s snapshot) reachedBy(position version, known map[types.UID]string) bool {
	if position >= s.version || position < s.newestItem {
		return position >= s.version
	}
	for uid := range known {
		if !s.exists[uid] {
			return false
		}
	}
	return true
}
