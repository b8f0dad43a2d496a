package timeline

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// The events of the run as a whole.
type (
	// RunStarted is the first of them.
	RunStarted struct {
		// Owner is the owner label's value on what the run makes. Namespace takes the objects that name none.
		Owner, Namespace string
		Environment
		TimeScale float64
		// SkipsIdleTime is timeScale: auto.
		SkipsIdleTime bool `json:",omitempty"`
		// Topology names the labels that the scenario divides its pools by.
		Topology []string
	}
	// NamespaceUsed says that the run puts objects into a namespace, or has deleted it.
	NamespaceUsed struct {
		Name    string
		Deleted bool
	}
	// NodeAdopted is a Node of the input that has become a fake one.
	NodeAdopted struct{ Name string }
	// OperatorsExpected says that processes under test, or installed operators, run from here on.
	OperatorsExpected struct{ Installed []plan.InstalledOperator }
	// SetupEnded comes before the first of the scenario's steps.
	SetupEnded struct{}
	// Tick comes every TickInterval, so that time passes when nothing else happens.
	Tick struct{}
	// Jumped says that the clock has just skipped some time, in which the cluster had nothing in hand.
	Jumped struct{ By time.Duration }
	// Silence says that a part of the control plane gives no answer from now on, or does again.
	Silence struct {
		// Component is a frozen one, or empty for a request that the API server has yet to answer.
		Component string `json:",omitempty"`
		Over      bool   `json:",omitempty"`
	}
	// Denied counts the requests of a process under test that RBAC has turned down, by what they were.
	Denied struct {
		Process, User string
		Requests      map[string]int
	}
	// Warned is something that the user should know, and that cannot change the verdict.
	Warned struct{ Text string }
	// RunEnded is the last event.
	RunEnded struct {
		// Result has what the judge does not supply, such as the parameters and the machine.
		Result result.Result
		Error
	}
)

// TickInterval is the time between two ticks.
const TickInterval = 100 * time.Millisecond

// Environment is what else may act on a cluster, and so whether what is stuck can still move.
type Environment struct {
	// Alone says that no controller runs there but Kubernetes' own and the plan's.
	Alone bool
	// Confined says that the cluster has other users, whose pods a podSelector must leave alone.
	Confined bool
	// Operators says that the plan has processes under test, or installed ones.
	Operators bool
	// Embedded says that the cluster is scalesim's own, and Stages that the plan has some.
	Embedded, Stages bool
	// Profiles says that the scheduler has a configuration, which may add names to it.
	Profiles bool
	// Metrics says that the cluster reports what fake pods use.
	Metrics bool
	// StockKWOK says that upstream's binary drives the nodes.
	StockKWOK bool
	// Tainted says that fake nodes are, and SharedNodes that the plan uses whichever there are.
	Tainted, SharedNodes bool
	// Overhead is what others' DaemonSets request on each node.
	Overhead corev1.ResourceList
	// NodeGracePeriod is how long a silent node stays Ready, if that is known.
	NodeGracePeriod time.Duration
}
