package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// Stop ends an embedded cluster's processes and keeps its data.
func Stop(ctx context.Context, t Target) error {
	if state, err := t.open(); err != nil {
		return err
	} else if state.Transient {
		return outcome.BadInput("cluster %q lasts only as long as the command that started it, so it cannot be stopped for later", state.Name)
	}
	s, err := t.acquireExisting(ctx)
	if err != nil {
		return err
	}
	defer s.state.Unlock()
	s.state.Stopped = true
	// A full disk must not keep the processes alive.
	return errors.Join(s.state.Stop(), s.state.Save())
}

// acquireExisting is acquire for a command that creates no cluster.
func (t Target) acquireExisting(ctx context.Context) (*session, error) {
	s, err := t.acquire(ctx, t.ref())
	if err == nil && s.state.Created { // the command that had the lock has removed it
		return nil, errors.Join(fmt.Errorf("%w %q", controlplane.ErrNotFound, s.state.Name), s.state.Remove())
	}
	return s, err
}

// leasePatience bounds the wait for KWOK to renew the leases that ran out while it was stopped.
const leasePatience = 30 * time.Second

// resume starts a cluster on its data, and neither adds to it nor takes from it.
func (s *session) resume(ctx context.Context, settings controlplane.Settings) (*Running, error) {
	ctx, stop, err := s.prepare(ctx, settings, &scenario.Plan{}, false)
	if err != nil {
		return nil, err
	}
	defer stop()
	if err := s.awaitReady(ctx); err != nil {
		return nil, err
	}
	renewing, cancel := context.WithTimeout(ctx, leasePatience)
	defer cancel()
	_ = controlplane.Poll(renewing, 100*time.Millisecond, func() error { // the status names what is left
		if silent, err := installer.SilentNodes(renewing, s.client, s.state.Owner); err != nil || len(silent) == 0 {
			return err
		}
		return errors.New("some nodes are silent")
	})
	status := Status{Cluster: "embedded"}
	if err := status.addCluster(ctx, s.client, s.state.Owner); err != nil {
		return nil, err
	}
	for _, problem := range status.Problems {
		s.Progress.Warn(problem)
	}
	s.state.Stopped = false
	return &Running{
		Nodes: status.Nodes.Ready, Pods: status.Pods.Pods, Took: time.Since(s.start), Kubeconfig: s.state.Kubeconfig(), Namespace: "default", session: s,
	}, s.state.Save()
}
