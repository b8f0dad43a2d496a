package lifecycle

import (
	"errors"
	"path/filepath"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

// Paused says where a failed run can be looked at.
type Paused struct {
	Kubeconfig string
	// Namespace has the run's objects that named none.
	Namespace string
	// LogDir has the logs, which are still being written.
	LogDir string
}

// pauseAfter does nothing for a user who has asked to stop, or if the run failed before it had a cluster to look at.
func (s *session) pauseAfter(failure error, res *result.Result, pause func(*result.Result, Paused)) {
	if pause != nil && failure != nil && !errors.Is(failure, outcome.ErrInterrupted) && s.installation != nil {
		pause(res, Paused{Kubeconfig: s.state.Kubeconfig(), Namespace: s.runnerEnv().Namespace, LogDir: filepath.Dir(proc.LogPath(s.state.Dir, controlplane.KWOK))})
	}
}
