package scenario

import (
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/input"
	"github.com/scalesim/scalesim/internal/state"
)

// Step is one action with what must hold after it.
type Step struct {
	Name string
	// Verb is the action's key in the file, such as "apply" or "failNodes".
	Verb   string
	Action Action
	Expect Expect
	Limits []Limit
	// Timeout is zero when the step gave none; the kinds' defaults apply then.
	Timeout time.Duration
	// NoWait is `wait: false`: go on as soon as the requests are made.
	NoWait bool
}

// Action is a pointer to one of the verb types in this package.
type Action interface{ isAction() }

// Apply creates Count copies of some objects.
type Apply struct {
	Count int
	// Objects returns fresh objects for one index, with the step's pod
	// behaviour already written into their pod templates.
	Objects func(index int) ([]input.Object, error)
	Pace    Pace
	// Namespaces spreads the copies over that many namespaces of the run. It is
	// at least 1, and affects only objects that name no namespace. Validation of
	// names relies on copy i going to namespace i % Namespaces.
	Namespaces int
	// PodSelector, if set, picks the step's pods in place of owner references.
	PodSelector map[string]string
}

// Pace spaces requests in time. The zero value is as fast as possible.
type Pace struct {
	// Rate is per second.
	Rate float64
	// RampTo, if not zero, is the rate at the last request.
	RampTo float64
	// Poisson draws the gaps from an exponential distribution.
	Poisson bool
}

// Scale sets the replicas of every scalable object of an earlier apply step.
type Scale struct {
	Target   string
	Replicas int
	Pace     Pace
}

// Patch changes the objects of an earlier apply step.
type Patch struct {
	Target string
	// Kind, if set, leaves the target's other objects alone.
	Kind string
	// Type is empty for strategic merge where the kind has it, and merge elsewhere.
	Type types.PatchType
	// Body is JSON.
	Body []byte
	Pace Pace
}

// Delete removes the objects of an earlier apply step and awaits their dependants.
type Delete struct {
	Target string
	Pace   Pace
}

// Wait waits for the objects of an earlier apply step, or for objects of a kind.
type Wait struct {
	// Either Target or Kind is set.
	Target string
	Kind   schema.GroupVersionKind
	// Namespace defaults to the run's namespaces.
	Namespace string
	Selector  map[string]string
	// Count is exactly how many objects must match. It is nil only with Target,
	// and then means all of them.
	Count *int
	// At most one of State and Condition is set; neither means each kind's goal.
	State     state.State
	Condition *state.Condition
}

// Hold requires the step's expectations to stay true. Without any, the pod
// counts must stay as they were.
type Hold struct {
	// Target is empty for everything the run has applied.
	Target   string
	Duration time.Duration
}

// Repeat runs steps Times times, or until Duration has passed.
type Repeat struct {
	Times    int
	Duration time.Duration
	// Steps expands the body for one iteration, counted from 0.
	Steps func(iteration int) ([]Step, error)
	// Soak, if set, compares late iterations with early ones.
	Soak *Soak
}

// Soak bounds how much worse the late iterations may be, in percent.
type Soak struct {
	MaxSlowdown     float64
	MaxMemoryGrowth float64
	// MaxLeakedObjects is a count.
	MaxLeakedObjects int
}

// Parallel runs steps at the same time and ends when all have.
type Parallel struct{ Steps []Step }

// Exec runs a user's command with KUBECONFIG set to the cluster.
type Exec struct{ Command }

// Restart stops a process under test and starts it again.
type Restart struct{ Process string }

// AddNodes creates another pool.
type AddNodes struct{ Pool Pool }

// NodeFault acts on some of the run's nodes. Step.Verb says how: failNodes,
// healNodes, deleteNodes, cordon, uncordon or drain.
type NodeFault struct {
	Pool   string
	Labels map[string]string
	// Domain is a topology label. With it, Amount counts whole domains (default
	// one) rather than nodes.
	Domain string
	Amount Amount
	// Undo names the earlier failNodes, cordon or drain step whose nodes
	// healNodes or uncordon restores. Empty means all of them.
	Undo string
}

// PodFault acts on some of the run's Ready pods. Step.Verb says how: killPods,
// evictPods or crashPods.
type PodFault struct {
	// Target is empty for everything the run has applied.
	Target string
	Labels map[string]string
	Amount Amount
}

// Churn deletes random Ready pods at a steady or Poisson rate.
type Churn struct {
	Target   string
	Labels   map[string]string
	Pace     Pace
	Duration time.Duration
}

// Amount is how many of the candidates to pick. The zero value is all of them.
type Amount struct {
	Count   int
	Percent float64
}

// Expect holds exact counts over a step's objects. Nil means not checked.
type Expect struct {
	PodsReady     *int
	PodsCompleted *int
	PodsPending   *int
	PodsFailed    *int
	// State replaces each kind's own goal.
	State state.State
	// States is how many objects must end in each state.
	States    map[state.State]int
	Placement []Placement
}

// Placement checks where pods landed.
type Placement struct {
	// GroupBy is a pod label. Empty groups pods by the applied object that owns them.
	GroupBy string
	// AllOrNothing requires every pod of a group to be bound, or none.
	AllOrNothing bool
	// Within is a node label of which each group must use one value only.
	Within string
	// Spread is a node label over whose values each group's skew is at most MaxSkew.
	Spread  string
	MaxSkew int
}

// Limit bounds one of the metrics in result.MetricNames. Bounds are inclusive
// unless Strict.
type Limit struct {
	Metric string
	Lower  bool
	Strict bool
	// Value is in the metric's unit.
	Value float64
}

func (*Apply) isAction()     {}
func (*Scale) isAction()     {}
func (*Patch) isAction()     {}
func (*Delete) isAction()    {}
func (*Wait) isAction()      {}
func (*Hold) isAction()      {}
func (*Repeat) isAction()    {}
func (*Parallel) isAction()  {}
func (*Exec) isAction()      {}
func (*Restart) isAction()   {}
func (*AddNodes) isAction()  {}
func (*NodeFault) isAction() {}
func (*PodFault) isAction()  {}
func (*Churn) isAction()     {}
