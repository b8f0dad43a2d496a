package check

import (
	"slices"
	"sort"
	"time"

	"github.com/scalesim/scalesim/internal/verdict/judge/internal/world"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// NodeUse sums the nodes that the plan's pods could use between two times. A node
// costs from its creation to its deletion, whether or not it is Ready. There is no
// measurement in a run that has never had a node, since its nodes may be uncounted ones.
func NodeUse(w *world.World, env Environment, from, to time.Duration) result.NodeUse {
	count := func(period world.NodeCount) int {
		if env.SharedNodes {
			return period.All
		}
		return period.Mine
	}
	if !slices.ContainsFunc(w.NodeCounts, func(period world.NodeCount) bool { return count(period) > 0 && period.At <= to }) {
		return result.NodeUse{}
	}
	peak, hours := 0, 0.0
	first := max(0, sort.Search(len(w.NodeCounts), func(i int) bool { return w.NodeCounts[i].At > from })-1)
	for i := first; i < len(w.NodeCounts) && w.NodeCounts[i].At <= to; i++ {
		period, until := w.NodeCounts[i], to
		if i+1 < len(w.NodeCounts) {
			until = min(to, w.NodeCounts[i+1].At)
		}
		peak, hours = max(peak, count(period)), hours+float64(count(period))*max(0, until-max(from, period.At)).Hours()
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
