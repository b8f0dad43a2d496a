package result

// Process is a process under test.
type Process struct {
	Name string `json:"name"`
	// MemoryLimitBytes and CPULimit, in cores, are its container's or else its pod's.
	MemoryLimitBytes uint64  `json:"memoryLimitBytes,omitempty"`
	CPULimit         float64 `json:"cpuLimit,omitempty"`
	// Startup is its first start. Its costs go on until the first step begins.
	Startup *Startup `json:"startup,omitempty"`
	Killed  *Kill    `json:"killed,omitempty"`
	// Denied counts its requests that RBAC refused, by verb and resource. The one that ends a run may be in no step.
	Denied map[string]int `json:"denied,omitempty"`
}

// Startup is what a start of a process has cost.
type Startup struct {
	Process string `json:"process"`
	// Seconds runs from its launch until it was ready or, if it never was, until that was given up.
	Seconds         float64 `json:"seconds"`
	Ready           bool    `json:"ready"`
	CPUSeconds      float64 `json:"cpuSeconds"`
	PeakMemoryBytes uint64  `json:"peakMemoryBytes"`
	// API is absent where requests are not counted.
	API *ClientCost `json:"api,omitempty"`
}

// Kill says why a process was killed, as it would have been on a node.
type Kill struct {
	Reason string `json:"reason"`
	// At counts from the start of the run.
	At float64 `json:"at"`
	// Starting says that it was not ready yet.
	Starting bool `json:"starting,omitempty"`
	// MemoryBytes is what it held, without the pages of files.
	MemoryBytes uint64 `json:"memoryBytes,omitempty"`
}

// The reasons for a kill, in a kubelet's words.
const (
	KilledForMemory = "OOMKilled"
	KilledByProbe   = "Unhealthy"
)

// Query is what a list or a watch asks for.
type Query struct {
	Scope string `json:"scope"`
	// The selectors have ? in place of each value, as in "app=?,tier in (?)".
	LabelSelector string `json:"labelSelector,omitempty"`
	FieldSelector string `json:"fieldSelector,omitempty"`
	MetadataOnly  bool   `json:"metadataOnly,omitempty"`
}

// The scopes. That of the cluster is all namespaces, or a kind that has none.
const (
	ScopeCluster   = "cluster"
	ScopeNamespace = "namespace"
)

// Read is the lists or watches of one resource that had one query.
type Read struct {
	Query
	// Count is the requests that began in the period. A watch from before it adds only objects and bytes.
	Count   int   `json:"count"`
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
}
