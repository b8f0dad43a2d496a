// Package cluster is how steps write to the cluster: marked as the owner's, kept off real
// nodes, and never over what somebody else has made.
package cluster

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/observe"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Env is the cluster that a plan runs on.
type Env struct {
	Client *kube.Client
	// Fleet names the owner of everything the plan makes.
	Fleet fleet.Fleet
	// Slots places the owner's nodes with the cluster's KWOK.
	Slots Slots
	// NodeGracePeriod is how long a silent node stays Ready, if that is known.
	NodeGracePeriod time.Duration
	// Namespace takes objects that name none; further ones are numbered after it.
	Namespace string

	// Empty says that the cluster held nothing of anybody's before this plan.
	Empty bool
	// Alone says that no controller runs there but Kubernetes' own and the plan's.
	Alone bool
	// Confined keeps the plan's pods on its own nodes.
	Confined bool
	// Real says that real nodes and disks may exist, and real webhooks answer.
	Real bool
	// StockKWOK says that upstream's binary drives the nodes.
	StockKWOK bool
	// OtherUser says who another owner of objects is, and what can be done about them.
	OtherUser func(ctx context.Context, owner string) string

	// Kubeconfig is for users' commands, and Dir holds their logs.
	Kubeconfig, Dir string
}

// Slots gives each of an owner's nodes its controller and its address.
type Slots interface {
	NodeLabels(index int) map[string]string
	NodeIP(index int) string
}

// Cluster writes on behalf of one run.
type Cluster struct {
	Env
	plan     *scenario.Plan
	observer *observe.Observer
	hasNode  func(name string) bool
	// requests bounds the unpaced requests in flight.
	requests chan struct{}
	// lastCRD is when a CRD was last applied that the garbage collector may not know, or 0.
	lastCRD  atomic.Int64
	adoption adoption

	mu         sync.Mutex
	namespaces map[string]*namespace
	nodesMade  int
	poolSizes  map[string]int
}

// concurrency keeps the API server busy without queueing much inside it.
const concurrency = 16

// New returns the cluster of a run. hasNode says whether there is a fake node of some name.
func New(env Env, plan *scenario.Plan, observer *observe.Observer, hasNode func(name string) bool) *Cluster {
	return &Cluster{
		Env: env, plan: plan, observer: observer, hasNode: hasNode,
		requests: make(chan struct{}, concurrency), namespaces: map[string]*namespace{}, poolSizes: map[string]int{},
	}
}

// Each calls do for 0 to n-1, a few at a time, and stops at the first error.
func Each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	return kube.Each(ctx, concurrency, n, do)
}

// Warn adds a warning to the result, once.
func (c *Cluster) Warn(format string, args ...any) {
	c.observer.Append(0, timeline.Warned{Text: fmt.Sprintf(format, args...)})
}
