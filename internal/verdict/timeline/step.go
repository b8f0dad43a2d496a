package timeline

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The course of a step.
type (
	// SequenceStarted opens steps that run in turn inside the entry's step: an iteration, or a
	// branch of a parallel. The scenario's own steps are sequence 0.
	SequenceStarted struct {
		Sequence ID
		// Prefix stands before the names of its steps.
		Prefix string
		Branch bool
	}
	// SequenceEnded closes it.
	SequenceEnded struct{ Sequence ID }
	// StepSkipped is a step that its own when, or an earlier failure, kept from running.
	StepSkipped struct {
		Sequence   ID
		Name, Verb string
		LeftOut    bool
	}
	// StepStarted has all that the step is to be judged against.
	StepStarted struct {
		Sequence ID
		Spec     plan.Step
		// Setup is for scalesim's own work before the scenario's, which is not measured.
		Setup bool
		// Last says that no step follows it in its sequence.
		Last bool
		// Asks stands for its condition. Without it, the step's own ID does.
		Asks ID `json:",omitempty"`
	}
	// ClockStarted leaves what the step has done so far out of its time.
	ClockStarted struct{}
	// ActionEnded says that the verb has nothing more to do, or could not do it.
	ActionEnded struct{ Error }
	// StepEnded says that all evidence is in. The error is why the run is stopping, if it is.
	StepEnded struct{ Error }
)

// What steps do with objects. A request is noted before it is sent, since a watch can report its effect before its answer comes.
type (
	// Targeted makes an earlier step's objects this step's. Without one, it has all the run's.
	Targeted struct{ Target string }
	// Creating makes the step a target. A PodSelector picks its pods in place of owner references.
	Creating struct{ PodSelector map[string]string }
	// Querying makes the step's objects those of its own watch, whoever made them.
	Querying struct{}
	// ActsOn says how many objects or nodes the result is to give for the step.
	ActsOn struct{ Objects int }
	// Created is the answer to an apply.
	Created struct {
		Requested time.Duration
		Object    Object
		// Goal is the manifest's, so that a webhook that suspends an object does not make Suspended a success.
		Goal state.State
	}
	// Changing is a request to change an object.
	Changing struct{ UID types.UID }
	// Changed is its answer. SetsGoal is for a request that may itself suspend or resume the object.
	Changed struct {
		Object   Object
		SetsGoal bool
	}
	// Deleting is a request to delete an object.
	Deleting struct{ UID types.UID }
	// LoadSet is a request to change what the step's pods use.
	LoadSet struct{ Resources []corev1.ResourceName }
	// CommandStarted is the start of a program whose requests scalesim does not see.
	CommandStarted struct{}
	// FellBehind is the worst lag of requests that were planned over some time, at a rate or by a trace.
	FellBehind struct {
		Lag, Planned time.Duration
		Trace        bool
	}
	// Repeating says that the step's sequences are iterations. Times is 0 if a time bounds them.
	Repeating struct {
		Times int
		Soak  *plan.Soak
		// Processes names those whose memory a soak follows.
		Processes []string
	}
	// IterationEnded is the state at the end of one.
	IterationEnded struct {
		result.Cycle
		// Kinds counts its objects by kind.
		Kinds map[string]int `json:",omitempty"`
	}
	// Restarted is what the start of a process under test has cost.
	Restarted struct{ Startup result.Startup }
	// Degraded is what a degradeAPI step hit. Asked says which of its keys were set.
	Degraded struct {
		Hits  result.Degraded
		Asked map[string]bool
		// MayMiss says that the step only records its hits.
		MayMiss bool `json:",omitempty"`
	}
)

// What steps do with nodes and pods.
type (
	// NodesPicked names the nodes that the step acts on, and the domains that it picked them by.
	NodesPicked struct{ Nodes, Domains []string }
	// NodesChanged is a request about each of them.
	NodesChanged struct{ Change NodeChange }
	// TrackingNodes makes the step a target, whose objects are the nodes that it writes.
	TrackingNodes struct{}
	// NodeWritten is the answer to a request that created or changed one.
	NodeWritten struct {
		Requested time.Duration
		Object    Object
	}
	// DevicesPublished says that new nodes have all their devices.
	DevicesPublished struct{}
	// FaultStarted starts the clock of a fault. Victims names nodes or pods, and Restores is for the end of an outage.
	FaultStarted struct {
		Victims  []string
		Restores bool
	}
	// PodsHit lists pods that the fault is about to hit, or that are on its nodes.
	PodsHit struct{ Pods []types.UID }
	// HitAtOnce lists those of them that nothing keeps from going down together.
	HitAtOnce struct{ Pods []types.UID }
	// PodChurned is one of a series of requests to delete a pod.
	PodChurned struct{ UID types.UID }
	// Evicted says that a pod's eviction was granted. Requested is 0 if the pod had gone anyway.
	Evicted struct {
		UID       types.UID
		Requested time.Duration
	}
	// EvictionRefused is the latest reason why one was not.
	EvictionRefused struct{ Message string }
	// FaultDetected says that the cluster shows all of the fault.
	FaultDetected struct{}
)

// NodeChange is what a step does to nodes.
type NodeChange string

// The changes.
const (
	NodesAdded      NodeChange = "Added"
	NodesFailed     NodeChange = "Failed"
	NodesHealed     NodeChange = "Healed"
	NodesDeleted    NodeChange = "Deleted"
	NodesCordoned   NodeChange = "Cordoned"
	NodesUncordoned NodeChange = "Uncordoned"
	NodesPatched    NodeChange = "Patched"
)
