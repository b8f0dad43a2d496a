package observe

import (
	"errors"
	"fmt"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestAWatchIsCurrentOnlyWithEveryChangeOfTheList(t *testing.T) {
	list := &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: "100"}}
	for uid, resourceVersion := range map[types.UID]string{"a": "7", "b": "9"} {
		list.Items = append(list.Items, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: uid, ResourceVersion: resourceVersion}})
	}
	for name, test := range map[string]struct {
		position version
		known    map[types.UID]string
		current  bool
	}{
		"idle since the last change": {9, map[types.UID]string{"a": "", "b": ""}, true},
		"a change behind":            {8, map[types.UID]string{"a": "", "b": ""}, false},
		"a deletion behind":          {9, map[types.UID]string{"a": "", "b": "", "c": ""}, false},
		"already past the list":      {101, map[types.UID]string{"c": ""}, true},
	} {
		if got := snapshotOf(list).reachedBy(test.position, test.known); got != test.current {
			t.Errorf("%s: current is %v", name, got)
		}
	}
}

func TestARelistFindsDeletionsAndStampsWithoutAReader(t *testing.T) {
	o := &Observer{options: Options{Start: time.Now(), Clock: clock.New()}, arrived: make(chan struct{}, 1), feeds: map[*feed]struct{}{}}
	f := &feed{
		observer: o, synced: make(chan struct{}),
		seen: reading(metav1.Object.GetName),
		gone: func(uid types.UID, _ string) timeline.Event { return "-" + uid },
	}
	named := func(name string) any { return &metav1.ObjectMeta{UID: types.UID(name), Name: name} }
	if err := errors.Join(f.Replace([]any{named("a")}, "1"), f.Add(named("b")), f.Replace([]any{named("b")}, "3"), f.Delete(named("b"))); err != nil {
		t.Fatal(err)
	}
	batches, now := o.Take(), o.Now()
	var got []string
	for _, batch := range batches {
		got = append(got, fmt.Sprint(batch.Initial, batch.Late, batch.Events, batch.At <= now))
	}
	if want := "[true false [a] true false false [b] true false true [b -a] true false false [b -b] true]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
