package engine

import (
	"context"
	"net"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/controlplane/clock"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/observe"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// Env is the cluster and the machine that a plan runs on.
type Env struct {
	cluster.Env
	// Overhead is what others' DaemonSets request on each node.
	Overhead corev1.ResourceList
	// Setup lists scalesim's own steps, which come before the processes start and are not measured.
	Setup []plan.Step

	// OutDir, if set, takes profiles and stuck objects.
	OutDir string
	// Components lists the local processes whose cost is measured.
	Components func() []*proc.Process
	// KWOKLogs has the end of each local KWOK's log.
	KWOKLogs func() [][]byte
	// VerifyKWOK, if set, fails unless one KWOK has served the run so far.
	VerifyKWOK func() error
	// RestartControllers, if set, restarts the controller manager and returns its new process, if it has one.
	RestartControllers func(context.Context) (*proc.Process, error)
	// Clock, if set, is shared with the components. A plan that skips idle time needs it, and StartClockKeeper.
	Clock            *clock.Clock
	StartClockKeeper func() (net.Conn, *proc.Process, error)
	// Start is time zero of the result.
	Start time.Time
	// Recorder and Timeline, if set, save the workloads' frames and every entry.
	Recorder observe.Recorder
	Timeline *timeline.Writer
	Progress Progress
}

// Progress is told how a run is going. Calls come from several goroutines.
type Progress interface {
	// Phase reports something that is finished, or is about to take a while.
	Phase(text string)
	Warn(text string)
	// Update reports a step that is under way.
	Update(judge.Status)
}
