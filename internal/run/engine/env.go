package engine

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/judge/world"
)

// Env is the cluster and the machine that a plan runs on.
type Env struct {
	Client *kube.Client
	// Fleet names the owner of everything the plan makes.
	Fleet fleet.Fleet
	// Slots places the owner's nodes with the cluster's KWOK.
	Slots Slots
	// Overhead is what others' DaemonSets request on each node.
	Overhead corev1.ResourceList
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
	// First, if set, acts before any node is created.
	First Action

	// Kubeconfig is for users' commands. Dir holds their logs; OutDir, if set, profiles.
	Kubeconfig, Dir, OutDir string
	// Components lists the local processes whose cost is measured.
	Components func() []*proc.Process
	// KWOKLogs has the end of each local KWOK's log.
	KWOKLogs func() [][]byte
	// RestartControllers, if set, restarts the controller manager and returns its new process, if it has one.
	RestartControllers func(context.Context) (*proc.Process, error)
	// Start is time zero of the result.
	Start    time.Time
	Recorder world.Recorder
	Progress Progress
}

// Slots gives each of an owner's nodes its controller and its address.
type Slots interface {
	NodeLabels(index int) map[string]string
	NodeIP(index int) string
}

// Progress is told how a run is going. Calls come from several goroutines.
type Progress interface {
	// Phase reports something that is finished, or is about to take a while.
	Phase(text string)
	Warn(text string)
	// Update reports a step that is under way.
	Update(Status)
}

// Status is how far a step has come.
type Status struct {
	Step string
	judge.Progress
	Elapsed time.Duration
	// Pods is zero unless the step is waiting for pods to start.
	Pods PodStages
}

// SecondsHeld is the noun of a hold's progress, which has no rate to speak of.
const SecondsHeld = "seconds held"
