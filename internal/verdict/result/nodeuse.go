package result

// NodeUse counts the nodes that existed over a period, Ready or not. Older
// results lack it, as do those of a run that never had a node.
type NodeUse struct {
	PeakNodes *int `json:"peakNodes,omitempty"`
	// NodeHours is in real time, whatever the run's time scale.
	NodeHours *float64 `json:"nodeHours,omitempty"`
}

// NodesGrew reports whether the run ever had more nodes than it began with.
func (r *Result) NodesGrew() bool { return r.PeakNodes != nil && *r.PeakNodes > r.Nodes }

// Pool is how the nodes of one pool were used during a step. Those of no pool are under Ungrouped.
type Pool struct {
	Utilization map[string]float64 `json:"utilization"`
}
