package timeline

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// What a step can wait for. It waits for one thing at a time.
type (
	// AwaitGoal waits until the step's objects are at their goal, or have recovered from its
	// fault, and until its expectations come true. With wait: false it is over at once.
	AwaitGoal struct {
		// State or Condition replaces each object's own goal.
		State     state.State
		Condition string
		// Count, if set, is exactly how many objects must be at the goal. Kind is theirs, for a query.
		Count *int
		Kind  string
		// Requested says that the step's own requests set the objects going, and Some that
		// they were for a chosen few, after which the rest need only be as they were.
		Requested, Some bool
		// Insists holds objects to their goals even if an earlier step accepted less.
		Insists bool
	}
	// AwaitExpectations waits for whatever of the step's expect and wait: settled its verb has left alone.
	AwaitExpectations struct{}
	// AwaitNodes waits until the cluster has shown a change of each node.
	AwaitNodes struct {
		Nodes  []string
		Change NodeChange
	}
	// AwaitPodsDown waits until each pod has been seen to stop being Ready during the step.
	AwaitPodsDown struct{ Pods []types.UID }
	// AwaitPodsGone waits until each pod is gone, or has ended.
	AwaitPodsGone struct{ Pods []types.UID }
	// AwaitTaintEvictions waits until each pod is being deleted, or its node has no NoExecute taint.
	AwaitTaintEvictions struct{ Pods []types.UID }
	// AwaitEvictions waits until each pod's eviction has been granted.
	AwaitEvictions struct{ Pods []types.UID }
	// AwaitOthers waits until the workloads of earlier steps are at their goals, if they have left them.
	AwaitOthers struct{}
	// AwaitDeletion waits until the step's objects and all their dependants are gone.
	AwaitDeletion struct{}
	// AwaitRestored waits until each pod, named as namespace/name, has started or been turned down.
	AwaitRestored struct{ Pods []string }
	// AwaitMatch waits until the run's workloads stand as in the cluster that they were copied from.
	AwaitMatch struct{ Source plan.Source }
	// AwaitHold requires the step's expectations to be true after every event for a time.
	AwaitHold struct{ Duration time.Duration }
	// AwaitStableNodes waits until no node has come, gone or changed for a time.
	AwaitStableNodes struct{ For time.Duration }
)

// The evidence that is gathered for a step.
type (
	// Synced is the freshness barrier: the timeline has every change that the cluster made before
	// Since. The error says why that could not be shown, and Stopped that the run is stopping.
	Synced struct {
		Since time.Duration
		Error
		Stopped bool `json:",omitempty"`
	}
	// CausesRead follows the controllers' refusals. It has the last errors in the logs of KWOK and of the processes under test.
	CausesRead struct {
		KWOK      string   `json:",omitempty"`
		Processes []string `json:",omitempty"`
	}
	// Nudged counts the pods that were annotated to make KWOK look at them again.
	Nudged struct{ Pods int }
	// Listed is a list of the objects of every kind. Outside a step, it is what was there before the first.
	Listed struct {
		Since   time.Duration
		Objects Inventory
	}
	// AutoscalersRead is how the autoscalers of the step's pods stand.
	AutoscalersRead struct {
		Count int
		// Pending says, by name, what those that are not at rest have yet to do.
		Pending map[string]string
		// Broken says, by name, why no load can move one.
		Broken map[string]string
		// Capped names those that want more than their maxReplicas.
		Capped []string
		// Longest is how long their own settings may keep them from acting.
		Longest time.Duration
	}
	// KWOKVerified says that one KWOK has served the run so far, or else why not.
	KWOKVerified struct{ Error }
	// TimedOut ends a wait. When completes "not finished ...".
	TimedOut struct{ When string }
	// Metered is what a step, or the whole run, has cost between two readings.
	Metered struct {
		From, To time.Duration
		// Skipped is the part of that which the clock skipped.
		Skipped    time.Duration `json:",omitempty"`
		Machine    MachineTime
		Components []result.Usage
		// API is nil unless requests are counted. APIPods is the number of pods that they are shared by.
		API     []result.ClientCost
		APIPods *int
		// Silent names the processes under test that have made no request since they started.
		Silent       []string
		Scraped      []result.Scraped
		Controllers  []result.Controller
		Histograms   []result.Histogram  `json:",omitempty"`
		ControlPlane result.ControlPlane `json:",omitzero"`
		Error
	}
)

// MachineTime is how a machine's cores spent some period, in seconds.
type MachineTime struct{ Total, Idle, Ours float64 }

// Inventory is the objects of every kind that the run could have left behind.
type Inventory map[types.UID]Item

// Item is one object of an inventory.
type Item struct {
	Kind, Name string
	Owners     []types.UID `json:",omitempty"`
	Finalizers []string    `json:",omitempty"`
	Deleting   bool        `json:",omitempty"`
	// Expected objects are scalesim's own, or ones that Kubernetes keeps on purpose.
	Expected bool `json:",omitempty"`
	// History is an earlier revision of a workload, of which Kubernetes keeps a bounded number.
	History bool `json:",omitempty"`
}
