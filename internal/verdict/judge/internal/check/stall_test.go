package check

import (
	"fmt"
	"testing"
	"time"
)

func TestHeadway(t *testing.T) {
	for name, test := range map[string]struct {
		readings [][]int
		// last is the index of the last reading that is progress.
		last int
	}{
		"level":                         {[][]int{{5, 0}, {5, 0}, {5, 0}}, 0},
		"rising":                        {[][]int{{1, 0}, {2, 0}, {3, 0}, {3, 0}}, 2},
		"falling, as in a scale-down":   {[][]int{{9, 0}, {8, 0}, {7, 0}}, 2},
		"falling after an overshoot":    {[][]int{{5, 0}, {7, 0}, {6, 0}, {4, 0}}, 3},
		"one level while another moves": {[][]int{{5, 0}, {5, 1}, {5, 2}}, 2},
		"going round in circles":        {[][]int{{5, 0}, {4, 1}, {5, 0}, {4, 1}, {5, 1}}, 1},
	} {
		var h progressRange
		for i, counts := range test.readings {
			h.note(counts, time.Duration(i))
		}
		if int(h.at) != test.last {
			t.Errorf("%s: the last progress is reading %d, want %d", name, h.at, test.last)
		}
	}
}

func TestPodsThatPileUpOnADeadNodeAreNoProgress(t *testing.T) {
	s := newCluster()
	s.web("w", "a1")
	s.takeDown("a1")
	stall, stalled := Stall{World: s.World, Group: s.All, Patience: time.Minute}, false
	for i := range 10 {
		s.pod(fmt.Sprint("w-", i), "Deleting", "a1")
		s.wait(10 * time.Second)
		stalled = stall.Stalled(s.Now, Progress{})
	}
	if !stalled {
		t.Error("the step would wait for ever")
	}
}
