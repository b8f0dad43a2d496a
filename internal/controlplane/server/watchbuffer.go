package server

import (
	"context"

	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// watchBuffer is the most that upstream gives a watcher.
const watchBuffer = 1000

// bufferedStore gives each watch of a collection room to fall behind. Upstream sizes that room by the traffic before
// the watch began, which on a new cluster is none: 10 events. It then ends the watch at the first burst, and serves its
// successor from a history in which no two watchers share an event's copy or encoding.
type bufferedStore struct{ storage.Interface }

func (s bufferedStore) Watch(ctx context.Context, key string, opts storage.ListOptions) (watch.Interface, error) {
	source, err := s.Interface.Watch(ctx, key, opts)
	if err != nil || !opts.Recursive {
		return source, err
	}
	events := make(chan watch.Event, watchBuffer)
	buffered := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer source.Stop()
		for {
			select {
			case event, open := <-source.ResultChan():
				if !open {
					return
				}
				select {
				case events <- event:
				case <-buffered.StopChan():
					return
				}
			case <-buffered.StopChan():
				return
			}
		}
	}()
	return buffered, nil
}
