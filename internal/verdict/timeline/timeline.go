// Package timeline is the record of a run: what its watches saw and what its steps
// did, in one order and on one clock. It is all that the judge is told, so judging
// a saved timeline again gives the same checks.
//
// An event holds only the facts that some verdict needs, never a whole object.
// That keeps variables, arguments and the data of Secrets out of a saved timeline.
package timeline

import "time"

// Entry is events that happened at one moment, and between which nothing is judged.
type Entry struct {
	// At counts from the start of the run, and includes the time that the clock has skipped.
	At time.Duration
	// Step is the one that the events are about, or 0 for the run or the cluster.
	Step ID
	// Initial events describe what was there before a watch began. Late ones
	// were found by listing again, some time after they happened.
	Initial, Late bool
	Events        []Event
}

// ID tells apart the executions of steps, and the sequences of them, in one run.
type ID int

// Event is a value of one of the types in Events.
type Event any

// Events has one of each type. A saved timeline names them, and their fields, as Go does.
var Events = []Event{
	// What watches see. The events of one watch come in order; those of different watches do not.
	PodSeen{}, PodGone{}, NodeSeen{}, NodeGone{}, LeaseSeen{}, ObjectSeen{}, ObjectGone{}, OwnerSeen{}, ConditionRead{}, ConditionEnded{}, Refused{},
	SliceSeen{}, SliceGone{}, ClaimSeen{}, ClaimGone{},
	// The run.
	RunStarted{}, NamespaceUsed{}, NodeAdopted{}, OperatorsExpected{}, SetupEnded{}, Tick{}, Jumped{}, Silence{}, Denied{}, Warned{}, RunEnded{},
	// The course of a step.
	SequenceStarted{}, SequenceEnded{}, StepSkipped{}, StepStarted{}, ClockStarted{}, ActionEnded{}, StepEnded{},
	// What a step does.
	Targeted{}, Creating{}, Querying{}, ActsOn{}, Created{}, Changing{}, Changed{}, Deleting{}, LoadSet{}, CommandStarted{}, FellBehind{},
	Repeating{}, IterationEnded{}, Degraded{}, Restarted{}, Settled{},
	TrackingNodes{}, NodeWritten{},
	NodesPicked{}, NodesChanged{}, DevicesPublished{}, FaultStarted{}, PodsHit{}, HitAtOnce{}, PodChurned{}, Evicted{}, EvictionRefused{}, FaultDetected{},
	// What a step waits for.
	AwaitGoal{}, AwaitExpectations{}, AwaitNodes{}, AwaitPodsDown{}, AwaitPodsGone{}, AwaitEvictions{}, AwaitOthers{}, AwaitDeletion{},
	AwaitRestored{}, AwaitMatch{}, AwaitHold{}, AwaitStableNodes{}, AwaitTaintEvictions{}, AwaitDropped{},
	// The evidence that is gathered for it.
	Synced{}, CausesRead{}, Nudged{}, Listed{}, AutoscalersRead{}, KWOKVerified{}, TimedOut{}, Metered{},
}
