// Package plan holds what a scenario means, as plain types.
package plan

import (
	"cmp"
	"time"

	"k8s.io/utils/ptr"

	"github.com/scalesim/scalesim/internal/state"
)

// Step is one action with what must hold after it.
type Step struct {
	Name string
	// Verb is the action's key in the file, such as "apply" or "failNodes".
	Verb   string
	Traits Traits
	// Action is what the verb built. Only the engine knows what to do with it.
	Action any `json:"-"`
	Expect Expect
	Limits []Limit
	// GroupBy is the label that the step's workloads are split by.
	GroupBy string
	// Replays says that its objects come from a trace.
	Replays bool
	// Timeout is zero when the step gave none; the kinds' defaults apply then.
	Timeout time.Duration
	// NoWait is `wait: false`: go on as soon as the requests are made.
	NoWait bool
	// Settles is `wait: settled`: NoWait, once every pod has started or been turned down.
	Settles bool
	// LeftOut is `when: false`. Such a step has only a name and a verb.
	LeftOut bool
	// Each is set if the scenario runs once for each of the step's domains.
	Each *Each `json:"-"`
}

// Pace spaces requests in time. The zero value is as fast as possible.
type Pace struct {
	// Rate is per second.
	Rate float64
	// RampTo, if not zero, is the rate at the last request.
	RampTo float64
	// Poisson draws the gaps from an exponential distribution.
	Poisson bool
	// Times, in place of a rate, says when each request is due.
	Times []time.Duration
}

// Scheduled reports whether requests have a time at which they are due.
func (p Pace) Scheduled() bool { return p.Rate > 0 || p.Times != nil }

// Soak bounds how much worse the late iterations may be, in percent.
type Soak struct {
	MaxSlowdown     float64
	MaxMemoryGrowth float64
	// MaxLeakedObjects is a count.
	MaxLeakedObjects int
}

// Expect holds exact counts over a step's objects. Nil means not checked.
type Expect struct {
	PodsReady     *int
	PodsCompleted *int
	PodsPending   *int
	PodsFailed    *int
	// State replaces each kind's own goal.
	State state.State
	// Condition, a CEL expression, replaces it too.
	Condition string `json:",omitempty"`
	// States is how many objects must end in each state.
	States    map[state.State]int
	Placement []Placement
	// MayFallShort names earlier steps whose workloads need no longer be at their goals.
	MayFallShort []string
}

// HasPodCounts reports whether some number of pods is expected.
func (e Expect) HasPodCounts() bool {
	return cmp.Or(e.PodsReady, e.PodsCompleted, e.PodsPending, e.PodsFailed) != nil
}

// HasCounts reports whether some number of pods or of objects is expected.
func (e Expect) HasCounts() bool { return e.HasPodCounts() || len(e.States) > 0 }

// Placement checks where pods landed.
type Placement struct {
	// GroupBy is a pod label. Empty groups pods by the applied object that owns them.
	GroupBy string
	// AllOrNothing requires every pod of a group to be bound, or none.
	AllOrNothing bool
	// BindWithin is how long a group may be partly bound, or 0 for the default.
	BindWithin time.Duration
	// Within is a node label of which each group must use one value only.
	Within string
	// Spread is a node label over whose values each group's skew is at most MaxSkew.
	Spread  string
	MaxSkew int
}

// Limit bounds one of the metrics in the catalogue. Bounds are inclusive
// unless Strict.
type Limit struct {
	Metric string
	Lower  bool
	Strict bool
	// Value is in the metric's unit.
	Value float64
}

// Walk visits steps in the order they are written, going through parallel
// steps and the first iteration of each repeat.
func Walk(steps []Step, visit func(Step)) {
	for _, step := range steps {
		visit(step)
		if nest, nests := step.Action.(interface{ Inner() []Step }); nests {
			Walk(nest.Inner(), visit)
		}
	}
}

// Any reports whether anything at all is expected.
func (e Expect) Any() bool {
	return e.HasCounts() || e.State != "" || e.Condition != "" || len(e.Placement) > 0
}

// AllowsShortfall reports whether what is expected says how many pods or objects are not at their goal.
func (e Expect) AllowsShortfall() bool {
	return e.PodsReady != nil || ptr.Deref(e.PodsPending, 0)+ptr.Deref(e.PodsFailed, 0) > 0 || e.State != "" || len(e.States) > 0
}

// HasChecks reports whether the step has an expectation or a limit.
func (s Step) HasChecks() bool { return s.Expect.Any() || len(s.Limits) > 0 }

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
	// WritesNodes is for a verb whose objects are nodes. A later step can wait for those, or hold them.
	WritesNodes
)

// Has reports whether there is one of the traits.
func (t Traits) Has(traits Traits) bool { return t&traits != 0 }
