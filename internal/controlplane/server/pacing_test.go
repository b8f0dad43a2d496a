package server

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

type oneWatch struct {
	storage.Interface
	source *watch.FakeWatcher
}

func (s oneWatch) Watch(context.Context, string, storage.ListOptions) (watch.Interface, error) {
	return s.source, nil
}

func TestABufferedWatchIsBoundedAndLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := watch.NewFake()
		buffered, _ := bufferedStore{oneWatch{source: source}}.Watch(t.Context(), "", storage.ListOptions{Recursive: true})
		sent := make(chan struct{}, 2*watchBuffer)
		go func() {
			for i := range int32(cap(sent)) {
				source.Add(&metav1.Status{Code: i})
				sent <- struct{}{}
			}
			source.Stop()
		}()
		synctest.Wait()
		if len(sent) != watchBuffer+1 {
			t.Errorf("%d events were taken for a watcher that reads none", len(sent))
		}
		var next int32
		for event := range buffered.ResultChan() {
			if code := event.Object.(*metav1.Status).Code; code != next {
				t.Fatalf("event %d came in place of %d", code, next)
			}
			next++
		}
		if int(next) != cap(sent) {
			t.Errorf("the watch ended after %d of %d events", next, cap(sent))
		}
	})
}

func TestStoppingABufferedWatchStopsItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := watch.NewFake()
		buffered, _ := bufferedStore{oneWatch{source: source}}.Watch(t.Context(), "", storage.ListOptions{Recursive: true})
		buffered.Stop()
		if synctest.Wait(); !source.IsStopped() {
			t.Error("the source goes on")
		}
	})
}

func TestAWriteThatWaitsGivesUpItsTurnOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		writers, began := make(turnstile, 1), time.Now()
		leaveLate := writers.enter()
		leave := writers.enter()
		if waited := time.Since(began); waited != longestTurn {
			t.Errorf("the second write waited for %s", waited)
		}
		if leaveLate(); len(writers) != 1 {
			t.Error("the late write gave up another's turn")
		}
		if leave(); len(writers) != 0 {
			t.Error("a turn is still taken")
		}
	})
}
