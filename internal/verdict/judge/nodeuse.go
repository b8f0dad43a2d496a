package judge

import (
	"slices"
	"sort"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// NodeUse sums the nodes that the plan's pods could use between two times. A node
// costs from its creation to its deletion, whether or not it is Ready. There is no
// measurement in a run that has never had a node, since its nodes may be uncounted ones.
func NodeUse(w *world.World, scene Scene, from, to time.Duration) result.NodeUse {
	count := func(census world.Census) int {
		if scene.SharedNodes {
			return census.All
		}
		return census.Mine
	}
	if !slices.ContainsFunc(w.Censuses, func(census world.Census) bool { return count(census) > 0 && census.At <= to }) {
		return result.NodeUse{}
	}
	peak, hours := 0, 0.0
	first := max(0, sort.Search(len(w.Censuses), func(i int) bool { return w.Censuses[i].At > from })-1)
	for i := first; i < len(w.Censuses) && w.Censuses[i].At <= to; i++ {
		census, until := w.Censuses[i], to
		if i+1 < len(w.Censuses) {
			until = min(to, w.Censuses[i+1].At)
		}
		peak, hours = max(peak, count(census)), hours+float64(count(census))*max(0, until-max(from, census.At)).Hours()
	}
	return result.NodeUse{PeakNodes: &peak, NodeHours: &hours}
}

// nodesStarting looks for a node that will soon have room.
func nodesStarting(w *world.World) bool {
	for _, node := range w.Nodes {
		if node.Mine && node.Starting && !node.Faulted {
			return true
		}
	}
	return false
}
