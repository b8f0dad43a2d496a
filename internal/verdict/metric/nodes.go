package metric

import "github.com/scalesim/scalesim/internal/verdict/result"

// nodeEntries say what a node autoscaler's choices cost.
var nodeEntries = []Entry{
	{Name: "peakNodes", Unit: Count, Threshold: usual, Floor: 1, Needs: Nodes, Table: NodeTable, Column: "Peak nodes", Headline: "nodes at the peak",
		read: ofNodes(func(use result.NodeUse) float64 { return float64(*use.PeakNodes) })},
	{Name: "nodeHours", Unit: Hours, Threshold: usual, Floor: 0.01, Needs: Nodes, Table: NodeTable, Column: "Node-hours", Headline: "node-hours",
		read: ofNodes(func(use result.NodeUse) float64 { return *use.NodeHours })},
}

func ofNodes(field func(result.NodeUse) float64) func(*result.Step) []reading {
	return func(step *result.Step) []reading {
		if step.PeakNodes == nil || step.NodeHours == nil {
			return nil
		}
		// That a fleet has shrunk to nothing is something seen too.
		return []reading{{value: field(step.NodeUse), saw: max(1, *step.PeakNodes)}}
	}
}
