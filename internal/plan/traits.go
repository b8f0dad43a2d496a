package plan

// Traits are what the rest of the program needs to know of a verb.
type Traits uint

// The traits. A timeline stores their values, so a new one goes last.
const (
	// Creates makes a step a target for later ones, and Removes ends that.
	Creates Traits = 1 << iota
	Removes
	// TimesPods is for a verb that has samples of the pods that it starts, deletes or waits for.
	TimesPods
	// OnlyWaits is for one that makes no request of its own.
	OnlyWaits
	// Fault measures detection, recovery and availability; a Gradual one has no moment to detect.
	Fault
	Gradual
	// PicksNodes is for a verb that is no fault, but whose effect depends on where pods are.
	PicksNodes
	// SilencesNodes needs a cluster that soon notices a node without a heartbeat.
	SilencesNodes
	// Throughout judges expectations for the whole step, and not at its end.
	Throughout
	// RunsToEnd refuses wait: false.
	RunsToEnd
	// Nests is for a verb that runs other steps.
	Nests
	// Background is in force before the steps beside it start.
	Background
)

// Has reports whether there is one of the traits.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }
