package result

// Workloads is how the workloads of a step fared, each counted as one however
// many pods it has. Its times are in the scenario's seconds: real ones
// multiplied by TimeScale.
type Workloads struct {
	WorkloadStats
	// TimeScale is absent when it is 1.
	TimeScale float64 `json:"timeScale,omitempty"`
	// LongestQueue is the longest time in which the queue was never empty. It comes with TimeScale.
	LongestQueue float64 `json:"longestQueue,omitempty"`
	// Groups splits the workloads by their value of the label GroupBy. Those
	// that lack the label are under Ungrouped.
	GroupBy string                   `json:"groupBy,omitempty"`
	Groups  map[string]WorkloadStats `json:"groups,omitempty"`
}

// Names of groups that no label can have as its value.
const (
	// Ungrouped holds the workloads without the label.
	Ungrouped = "(none)"
	// OtherGroups, in a History, sums the groups that were too many to list.
	OtherGroups = "(others)"
)

// WorkloadStats describes all the workloads of a step, or one group of them.
type WorkloadStats struct {
	Count int `json:"count"`
	// Unstarted counts those that never started, and Unfinished those that
	// should complete and did not. They are in Wait and Completion with the time
	// that they had taken so far, which makes those lower bounds.
	Unstarted  int `json:"unstarted,omitempty"`
	Unfinished int `json:"unfinished,omitempty"`
	// Wait runs from submission until all the pods that a workload needs at
	// once run, and Completion from submission until it has ended.
	Wait       *Distribution `json:"wait,omitempty"`
	Completion *Distribution `json:"completion,omitempty"`
	// ControllerLatency is the part of each wait that the controllers took to
	// act, as against the part spent waiting for room.
	ControllerLatency *Distribution `json:"controllerLatency,omitempty"`
	// Preemptions are by a scheduler or by suspension, Evictions by anything else.
	Preemptions int `json:"preemptions"`
	Evictions   int `json:"evictions"`
	// Wasted is, by resource, the resource-seconds held by the pods that those stopped.
	Wasted map[string]float64 `json:"wasted,omitempty"`
	// QueueDepth counts the workloads that were waiting to start, or to start again.
	QueueDepth QueueDepth `json:"queueDepth"`
	// Share, for a group, is its percentage of what all the groups held, by resource.
	Share map[string]float64 `json:"share,omitempty"`
}

// QueueDepth is the length of a queue during a step. Mean is weighted by time.
type QueueDepth struct {
	Mean float64 `json:"mean"`
	Max  int     `json:"max"`
}

// History is a step cut into at most 120 intervals of equal length, of which the
// last may be cut short. Each list has the mean of every interval.
type History struct {
	// Interval is in the scenario's seconds.
	Interval float64 `json:"interval"`
	Course
	// Groups has at most 12 entries. The step's own utilisation can be more than
	// their sum, since it includes the pods of other steps.
	Groups map[string]Course `json:"groups,omitempty"`
}

// Course is how a step, or one group of its workloads, went over time.
type Course struct {
	// Utilization is, by resource, a percentage of the usable nodes' capacity.
	Utilization map[string][]float64 `json:"utilization,omitempty"`
	QueueDepth  []float64            `json:"queueDepth,omitempty"`
}

// NodeMap is the utilization of each node during a step. Every list follows the order of Names.
type NodeMap struct {
	// Names holds at most 5,000 nodes, sorted by topology and then by name. Omitted counts the rest.
	Names   []string `json:"names"`
	Omitted int      `json:"omitted,omitempty"`
	// Topology has the labels that divide the nodes, the coarsest first.
	Topology []NodeLabel `json:"topology,omitempty"`
	// Utilization is, by resource, the percentage of the node that pods held, averaged
	// over the step. It is NoCapacity for a node without that resource.
	Utilization map[string][]int `json:"load"`
}

// NoCapacity is the utilization of a resource that a node does not have.
const NoCapacity = -1

// NodeLabel is each node's value of one label, which is empty if it has none.
type NodeLabel struct {
	Label  string   `json:"label"`
	Values []string `json:"values"`
}
