// Package result is the versioned record of a run, result.json. Every report
// and comparison derives from it alone. Times are seconds and sizes are bytes.
package result

import "time"

// SchemaVersion changes only when an older reader would misread a result.
// Adding a field does not change it.
const SchemaVersion = 1

// Verdict is the outcome of a run, a step or a check.
type Verdict string

// The verdicts. Skipped is for steps that an earlier failure, or their own when, kept from running.
const (
	Passed      Verdict = "passed"
	Failed      Verdict = "failed"
	Error       Verdict = "error"
	Interrupted Verdict = "interrupted"
	Skipped     Verdict = "skipped"
)

// Result is one run of one scenario.
type Result struct {
	SchemaVersion int     `json:"schemaVersion"`
	Scenario      string  `json:"scenario"`
	Verdict       Verdict `json:"verdict"`
	// Reason says why the verdict is not Passed. It may have several lines.
	Reason  string    `json:"reason,omitempty"`
	Started time.Time `json:"started"`
	// Seconds is the whole run; SetupSeconds the part before the first step.
	Seconds      float64 `json:"seconds"`
	SetupSeconds float64 `json:"setupSeconds"`
	// Params holds every parameter's value; they are the user's own data.
	Params map[string]any `json:"params,omitempty"`
	// Sweep names the parameter that varied, when the run was one of a sweep.
	Sweep       string      `json:"sweep,omitempty"`
	Seed        int64       `json:"seed"`
	Nodes       int         `json:"nodes"`
	Environment Environment `json:"environment"`
	// Versus names the parameters that differed between the sides, when the run was one of --versus.
	Versus []string `json:"versus,omitempty"`
	// TimeScale is how many of the scenario's seconds passed in a real one. Older results lack it.
	TimeScale float64 `json:"timeScale,omitempty"`
	// SkipsIdleTime is timeScale: auto. Its Jumps skipped SkippedSeconds, which steps' times include and Seconds does not.
	SkipsIdleTime  bool    `json:"skipsIdleTime,omitempty"`
	Jumps          int     `json:"jumps,omitempty"`
	SkippedSeconds float64 `json:"skippedSeconds,omitempty"`
	// NodeUse is over all the steps.
	NodeUse
	// Unreliable gives the reasons, if any, not to trust the run's timings.
	Unreliable []string `json:"unreliable,omitempty"`
	Warnings   []string `json:"warnings,omitempty"`
	// Findings and Audit are those of an audit.
	Findings []Finding `json:"findings,omitzero"`
	Audit    *Audit    `json:"audit,omitempty"`
	// Steps are in the order they started. Those inside repeat or parallel
	// follow their parent, named "parent/child" and "parent/3/child".
	Steps []Step `json:"steps"`
	// Series counts the run's pods and nodes over time, in a bounded number of points.
	Series []Point `json:"series,omitempty"`
	// Components is each local process's use over the whole run.
	Components []Usage `json:"components,omitempty"`
	// Processes are those under test, in the order they started.
	Processes []Process `json:"processes,omitempty"`
	// Files lists the logs, profiles and stuck objects, relative to the result's folder.
	Files []string `json:"files,omitempty"`
}

// Environment is what a result may be compared under.
type Environment struct {
	Scalesim   string `json:"scalesim"`
	Kubernetes string `json:"kubernetes,omitempty"`
	KWOK       string `json:"kwok,omitempty"`
	// Cluster is "embedded" or "existing".
	Cluster string `json:"cluster"`
	// Profile is "fast", "turbo" or "stock", or "existing" on a user's cluster.
	Profile string `json:"profile"`
	// Controller is where KWOK ran: "local", "in-cluster" or "reused".
	Controller string `json:"controller,omitempty"`
	// Settings lists what else bears on the timings, such as client rate
	// limits or a shortened node grace period.
	Settings map[string]string `json:"settings,omitempty"`
	Machine  Machine           `json:"machine"`
}

// Machine describes the host that ran scalesim.
type Machine struct {
	OS          string `json:"os"`
	Arch        string `json:"arch"`
	CPU         string `json:"cpu,omitempty"`
	Cores       int    `json:"cores"`
	MemoryBytes uint64 `json:"memoryBytes"`
}

// Step is one executed step.
type Step struct {
	Name    string  `json:"name"`
	Verb    string  `json:"verb"`
	Verdict Verdict `json:"verdict"`
	// Reason is the first line of the diagnosis; Short, Causes and Hint are the rest.
	Reason string      `json:"reason,omitempty"`
	Short  []Shortfall `json:"short,omitempty"`
	Causes []Cause     `json:"causes,omitempty"`
	Hint   string      `json:"hint,omitempty"`
	// Start counts from the start of the run.
	Start   float64 `json:"start"`
	Seconds float64 `json:"seconds"`
	// Objects is how many objects or nodes the step acted on.
	Objects int `json:"objects"`
	// NoWait says that the step did not wait for its pods. Times is the number of
	// iterations asked of a repeat that is not bounded by time. Older results lack both.
	NoWait bool `json:"noWait,omitempty"`
	Times  int  `json:"times,omitempty"`
	// Pods counts the pods of the step's objects when it ended.
	Pods Pods `json:"pods"`
	// PodsPerSecond is pods made Ready (or, if none, deleted) over Seconds.
	PodsPerSecond float64 `json:"podsPerSecond,omitempty"`
	Latency       Latency `json:"latency"`
	// Groups splits objectReady by the objects' value of the step's groupBy label.
	Groups map[string]Latency `json:"groups,omitempty"`
	// Slowest names the pods and objects that took longest.
	Slowest      []Slow       `json:"slowest,omitempty"`
	ControlPlane ControlPlane `json:"controlPlane,omitzero"`
	// APIObjects is how many of the step's objects reached their goal while API was counted.
	APIObjects int `json:"apiObjects,omitempty"`
	NodeUse
	// Checks has one entry for each expectation and limit.
	Checks []Check     `json:"checks,omitempty"`
	States []StateSpan `json:"states,omitempty"`
	Fault  *Fault      `json:"fault,omitempty"`
	// Degraded is what a degradeAPI step hit.
	Degraded *Degraded `json:"degraded,omitempty"`
	// Startup is that of a restart's new process.
	Startup *Startup `json:"startup,omitempty"`
	// Settled is how a settle step left the cluster.
	Settled *Settled `json:"settled,omitempty"`
	// Domains names those that the step picked its nodes by, as label=value.
	Domains []string `json:"domains,omitempty"`
	// Likeness, for a match, sets the run's totals against its source's.
	Likeness []Total `json:"likeness,omitempty"`
	// API lists each client's requests, when they were counted.
	API []ClientCost `json:"api,omitempty"`
	// APIPods is how many of the run's pods started or, if none, went while API
	// was counted, whichever step caused them. Older results lack it.
	APIPods    *int    `json:"apiPods,omitempty"`
	Components []Usage `json:"components,omitempty"`
	// Scraped holds Prometheus metrics of processes under test.
	Scraped []Scraped `json:"scraped,omitempty"`
	// Histograms holds the percentiles of those that are histograms.
	Histograms []Histogram `json:"histograms,omitempty"`
	// Controllers holds those of processes that are built on controller-runtime.
	Controllers []Controller `json:"controllers,omitempty"`
	// Cycles summarises a repeat step's iterations, in a bounded number of points.
	Cycles []Cycle `json:"cycles,omitempty"`
	// Workloads is absent if the step neither submitted nor took over any.
	Workloads *Workloads `json:"workloads,omitempty"`
	// Utilization is, by resource or device driver, the percentage of the usable
	// nodes' capacity that bound, unfinished pods held, averaged over the step.
	// IdleWhileWaiting is the percentage that was free while a workload was queued.
	Utilization      map[string]float64 `json:"utilization,omitempty"`
	IdleWhileWaiting map[string]float64 `json:"idleWhileWaiting,omitempty"`
	// Pools has the same for each pool, if there are several or a limit names one.
	Pools map[string]Pool `json:"pools,omitempty"`
	// History and NodeMap are kept only for a step about queues, outside any repeat.
	History *History `json:"history,omitempty"`
	NodeMap *NodeMap `json:"nodeMap,omitempty"`
}

// Pods counts pods by what a user would call them. Ready means Running, Ready
// and not being deleted. Completed and Failed include pods deleted since.
type Pods struct {
	Ready     int `json:"ready"`
	Completed int `json:"completed"`
	Pending   int `json:"pending"`
	Failed    int `json:"failed"`
}

// Latency holds the spans of a pod's life. A span with no samples is absent.
type Latency struct {
	// PodCreated is request to pod created: the workload controllers' share.
	PodCreated *Distribution `json:"podCreated,omitempty"`
	// PodBound is created to bound: the scheduler's share.
	PodBound *Distribution `json:"podBound,omitempty"`
	// PodStarted is bound to Ready: KWOK's share.
	PodStarted *Distribution `json:"podStarted,omitempty"`
	// PodReady is the whole span, from the request that caused the pod.
	PodReady *Distribution `json:"podReady,omitempty"`
	// PodDeleted is request to pod gone.
	PodDeleted *Distribution `json:"podDeleted,omitempty"`
	// ObjectReady is from a request on an object of any kind until it was at its goal.
	ObjectReady *Distribution `json:"objectReady,omitempty"`
}

// Distribution gives exact nearest-rank percentiles.
type Distribution struct {
	Count int     `json:"count"`
	Min   float64 `json:"min"`
	Mean  float64 `json:"mean"`
	P50   float64 `json:"p50"`
	P90   float64 `json:"p90"`
	P99   float64 `json:"p99"`
	Max   float64 `json:"max"`
	// Late counts samples seen only after a watch gap, which are upper bounds.
	Late int `json:"late,omitempty"`
	// Histogram counts samples in equal bins from Min to Max.
	Histogram []int `json:"histogram,omitempty"`
}

// Shortfall is a workload that did not reach its goal.
type Shortfall struct {
	// Workload is its kind and name, such as "StatefulSet/db".
	Workload string `json:"workload"`
	// Working counts its Ready and Completed pods. Wanted is 0 if unknown.
	Working int `json:"working"`
	Wanted  int `json:"wanted,omitempty"`
	// Others, on the last of a list that was cut, counts those left out.
	Others int `json:"others,omitempty"`
}

// Cause is a group of pods or objects stuck for one reason.
type Cause struct {
	Count int `json:"count"`
	// Kind is a short class, such as "unschedulable" or "never created".
	Kind    string `json:"kind"`
	Message string `json:"message,omitempty"`
	// Examples names a few of them.
	Examples []string `json:"examples,omitempty"`
}

// StateSpan says when objects of one kind entered one state during a step.
type StateSpan struct {
	Kind  string `json:"kind"`
	State string `json:"state"`
	// Entered counts the transitions into the state; First and Last are their
	// times from the start of the run.
	Entered int     `json:"entered"`
	First   float64 `json:"first"`
	Last    float64 `json:"last"`
}

// Fault records a disruption and its effect.
type Fault struct {
	// Victims counts the nodes or pods hit; Examples names a few.
	Victims  int      `json:"victims"`
	Examples []string `json:"examples,omitempty"`
	// Pods counts the pods hit, which for a node are those on it. Older results lack it.
	Pods *int `json:"pods,omitempty"`
	// Detection runs from the fault until the cluster showed all of it.
	Detection *float64 `json:"detection,omitempty"`
	// Recovery runs from the fault until the workloads were whole again.
	Recovery *float64 `json:"recovery,omitempty"`
	// Availability is the lowest share of pods Ready, in percent.
	Availability *float64 `json:"availability,omitempty"`
	// Workloads has those that the fault touched, the worst first, and at most 1,000 of them.
	Workloads        []Recovery `json:"workloads,omitempty"`
	WorkloadsOmitted int        `json:"workloadsOmitted,omitempty"`
}

// ClientCost is one API client's requests during a step.
type ClientCost struct {
	Client    string `json:"client"`
	Requests  int    `json:"requests"`
	Writes    int    `json:"writes"`
	Conflicts int    `json:"conflicts"`
	// Errors counts failures other than conflicts and Not Found.
	Errors int `json:"errors"`
	// Bytes and Unchanged are the sums over its calls.
	Bytes     int64  `json:"bytes,omitempty"`
	Unchanged int    `json:"unchanged,omitempty"`
	Calls     []Call `json:"calls,omitempty"`
}

// Call counts one client's requests of one verb on one resource.
type Call struct {
	Verb      string `json:"verb"`
	Resource  string `json:"resource"`
	Count     int    `json:"count"`
	Conflicts int    `json:"conflicts,omitempty"`
	Errors    int    `json:"errors,omitempty"`
	Forbidden int    `json:"forbidden,omitempty"`
	// The rest is known only of processes under test. Bytes is the size of the answers, uncompressed.
	Bytes int64 `json:"bytes,omitempty"`
	// Objects counts a list's items, or a watch's events without bookmarks and errors.
	Objects int `json:"objects,omitempty"`
	// Unchanged counts the updates and patches that succeeded and stored nothing.
	Unchanged int `json:"unchanged,omitempty"`
	// Reads divides a list or watch by what was asked for, the most bytes first.
	Reads []Read `json:"reads,omitempty"`
}

// Usage is one process's cost.
type Usage struct {
	Name            string  `json:"name"`
	CPUSeconds      float64 `json:"cpuSeconds"`
	PeakMemoryBytes uint64  `json:"peakMemoryBytes"`
	// MemoryBytes is the resident memory of a process under test when the step ended.
	MemoryBytes uint64 `json:"memoryBytes,omitempty"`
	// HeldMemoryBytes is that without the pages of files, which is what its container's limit applies to.
	HeldMemoryBytes uint64 `json:"heldMemoryBytes,omitempty"`
	// Down says that a restart kept the process stopped throughout the step.
	Down bool `json:"down,omitempty"`
	// These are measured for steps only. PeakCores is over about half a second.
	MeanCores       *float64 `json:"meanCores,omitempty"`
	PeakCores       *float64 `json:"peakCores,omitempty"`
	MeanMemoryBytes *float64 `json:"meanMemoryBytes,omitempty"`
}

// Scraped is a Prometheus metric summed over the labels that Name leaves open: a counter's growth
// during the step, or a gauge's value at its end.
type Scraped struct {
	Process string  `json:"process"`
	Name    string  `json:"name"`
	Value   float64 `json:"value"`
}

// Cycle is the state at the end of one iteration of a repeat step.
type Cycle struct {
	Iteration int     `json:"iteration"`
	Seconds   float64 `json:"seconds"`
	// Objects counts the cluster's objects, when leaks were checked.
	Objects int `json:"objects,omitempty"`
	// MemoryBytes is the resident memory of scalesim and each process under test.
	MemoryBytes map[string]uint64 `json:"memoryBytes,omitempty"`
}

// Point is one sample of the time series.
type Point struct {
	// At counts from the start of the run.
	At float64 `json:"at"`
	// Created counts the pods that exist, Bound those of them with a node.
	Created    int `json:"created"`
	Bound      int `json:"bound"`
	Ready      int `json:"ready"`
	Completed  int `json:"completed"`
	NodesReady int `json:"nodesReady"`
}
