package check

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

func TestNodeUse(t *testing.T) {
	w := world.New(world.Options{Owner: "me"})
	at := func(hour time.Duration, event timeline.Event) {
		w.Apply(timeline.Entry{At: hour * time.Hour}, event)
	}
	seen := func(name, owner string) timeline.Event {
		return timeline.NodeOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID(name), Labels: map[string]string{names.Owner: owner, names.Provisioned: "true"},
		}})
	}
	at(0, seen("theirs", "them"))
	at(2, seen("a", "me"))
	at(4, seen("b", "me"))
	at(4, seen("b", "me"))
	if !nodesStarting(w) {
		t.Error("no node is starting")
	}
	at(5, timeline.NodeGone{Name: "b", UID: "b"})
	at(8, timeline.NodeGone{Name: "a", UID: "a"})
	if len(w.Vanished) > 0 || nodesStarting(w) {
		t.Errorf("%v vanished, or a node is still starting", w.Vanished)
	}
	for _, c := range []struct {
		from, to time.Duration
		shared   bool
		peak     int
		hours    float64
	}{{0, 10, false, 2, 7}, {3, 6, false, 2, 4}, {6, 7, false, 1, 1}, {9, 10, false, 0, 0}, {0, 10, true, 3, 17}} {
		use := NodeUse(w, Environment{Environment: timeline.Environment{SharedNodes: c.shared}}, c.from*time.Hour, c.to*time.Hour)
		if *use.PeakNodes != c.peak || math.Abs(*use.NodeHours-c.hours) > 1e-9 {
			t.Errorf("%+v: got %d nodes and %v hours", c, *use.PeakNodes, *use.NodeHours)
		}
	}
	if use := NodeUse(w, Environment{}, 0, time.Hour); use.PeakNodes != nil || use.NodeHours != nil {
		t.Error("a run that has had no node has a measurement")
	}
}
