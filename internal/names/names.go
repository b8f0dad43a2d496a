// Package names names the labels and annotations that scalesim writes to a
// cluster. They outlive the binary that wrote them, so a key is never renamed.
package names

// Labels.
const (
	// Owner marks an object that scalesim created and may delete. Its value is
	// the id of the run or of the named cluster that created it.
	Owner = "scalesim/owner"
	// Step holds the name of the step that applied an object.
	Step = "scalesim/step"
	// Generated marks the Deployments of `up --pods`, the only objects that a
	// later up removes for being absent from it.
	Generated = "scalesim/generated"
	// Node is Fake on every node that scalesim creates.
	Node = "scalesim/node"
	// Pool holds the name of a node's pool.
	Pool = "scalesim/pool"
	// Shard holds the number of the KWOK controller that drives a node.
	Shard = "scalesim/shard"
	// Controller marks a node driven by one run's private KWOK. The cluster's
	// shared controllers leave such nodes alone.
	Controller = "scalesim/controller"
	// Canary marks the node that proves KWOK to work, which is no part of a run.
	Canary = "scalesim/canary"
	// Process marks the Deployment and pod that a process under test stands in for, which are no part of a run's workloads.
	Process = "scalesim/process"
	// Provisioned marks a fake node that somebody else created, and may delete.
	Provisioned = "scalesim/provisioned"
	// Simulated marks what stands in for a part of a real cluster and has no one
	// owner, such as the DeviceClass of a pool's devices.
	Simulated = "scalesim/simulated"
)

// KWOKNode is upstream's annotation for fake nodes and the key of their taint.
// Fake is its value, and the value of the Node label.
const (
	KWOKNode = "kwok.x-k8s.io/node"
	Fake     = "fake"
)

// ReadyAt is an annotation with the time, in RFC 3339, until which KWOK leaves a new node alone.
const ReadyAt = "scalesim/ready-at"

// ConditionPrefix, followed by a condition's type, is an annotation with the status that a node's
// heartbeats are to give that condition. It then has ConditionReason and ConditionMessage.
const (
	ConditionPrefix  = "scalesim/condition-"
	ConditionReason  = "SetByScalesim"
	ConditionMessage = "a patchNodes step has set it"
)

// Pod annotations that the bundled stages act on. Durations are Go durations.
const (
	// StartDelay is the time from bound to Running; with StartDelayMax it is
	// drawn uniformly between the two.
	StartDelay    = "scalesim/start-delay"
	StartDelayMax = "scalesim/start-delay-max"
	// RunTime is how long the containers run before they exit, or Forever.
	RunTime    = "scalesim/run-time"
	RunTimeMax = "scalesim/run-time-max"
	Forever    = "forever"
	// ExitCode is the containers' exit code. FailurePercent (0 to 100) makes
	// only that share of pods use it, with 1 as the default code.
	ExitCode       = "scalesim/exit-code"
	FailurePercent = "scalesim/failure-percent"
	// ReadinessGates set to Honor keeps a pod unready until its gates are True.
	ReadinessGates = "scalesim/readiness-gates"
	Honor          = "honor"
	// References set to Honor keeps a pod from starting without its ConfigMaps and Secrets.
	References = "scalesim/references"
	// ImagePull set to Fail leaves a pod in ImagePullBackOff.
	ImagePull = "scalesim/image-pull"
	Fail      = "fail"
	// RestartDelay is how long a crashed container stays in CrashLoopBackOff.
	RestartDelay = "scalesim/restart-delay"
	// CPUUsage and MemoryUsage are quantities that the embedded cluster's metrics API reports. No stage reads them.
	CPUUsage    = "scalesim/cpu-usage"
	MemoryUsage = "scalesim/memory-usage"
	// Nudge changes only to make KWOK look at an object again.
	Nudge = "scalesim/nudge"
)

// LoopbackPorts is an annotation on the Service of a process under test: a JSON
// object that gives, for each of its ports, where the embedded API server reaches it.
const LoopbackPorts = "scalesim/loopback-ports"

// Simulated storage.
const (
	// StorageClass is the class whose claims bind to simulated volumes, and
	// Provisioner is the provisioner that it names.
	StorageClass = "scalesim"
	Provisioner  = "scalesim/simulated"
	// Volume is a label, Fake on every simulated PersistentVolume.
	Volume = "scalesim/volume"
)

// FaultHolder takes over the lease of a node that a fault has brought down.
// KWOK neither renews nor plays stages for a node whose lease somebody else
// holds, so the node stays down until the holder is cleared.
const FaultHolder = "scalesim-fault"
