package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
)

// Down removes what scalesim made for the target, and says what it did.
func Down(ctx context.Context, t Target) (string, error) {
	t.sweep(ctx, func(run *controlplane.Cluster) bool { return run.Embedded() || run.Server == t.ref().Server })
	s, err := t.acquire(ctx, t.ref())
	if errors.Is(err, controlplane.ErrDamaged) {
		if err := t.Home.Discard(t.ref()); err != nil {
			return "", err
		}
		if t.Existing == nil {
			t.dropGuests(ctx, &controlplane.Cluster{Record: controlplane.Record{Ref: t.ref()}})
			return fmt.Sprintf("Cluster %q is removed.", t.ref().Name), nil
		}
		// What was made on an existing cluster is found by its labels.
		s, err = t.acquire(ctx, t.ref())
	}
	if err != nil {
		return "", err
	}
	if s.state.Created && s.state.Embedded() {
		err := s.state.Remove()
		return fmt.Sprintf("There is no embedded cluster %q; nothing to remove.%s", s.state.Name, t.others()), err
	}
	if s.state.Embedded() {
		defer t.dropGuests(ctx, s.state)
		return fmt.Sprintf("Cluster %q is removed.", s.state.Name), s.state.Remove()
	}
	if err := remove(ctx, s.state, t.Existing, installer.ReleaseOptions{Progress: t.Progress.Phase}); err != nil {
		return "", errors.Join(err, s.stopIfUnreachable(ctx))
	}
	return fmt.Sprintf("Everything that %q made on %s is removed.", s.state.Name, s.state.Server), nil
}

// stopIfUnreachable ends local controllers whose cluster has gone for good, or
// they would run for ever with nothing to stop them.
func (s *session) stopIfUnreachable(ctx context.Context) (err error) {
	s.client, err = s.Existing.Client()
	if err != nil || s.answers(ctx) {
		return nil //nolint:nilerr // remove has reported it
	}
	s.Progress.Warn("the cluster does not answer, so only scalesim's local processes and state are removed")
	return s.state.Remove()
}

// sweep removes the state and the objects of those dead runs that this command can reach.
func (t Target) sweep(ctx context.Context, reaches func(run *controlplane.Cluster) bool) {
	t.removeRuns(ctx, reaches, func(run *controlplane.Cluster) error {
		return remove(ctx, run, t.Existing, installer.ReleaseOptions{})
	})
}

// sweepGuests removes what dead runs left on the embedded cluster in use. Their
// processes under test have gone with them, so their finalizers are not waited for.
func (s *session) sweepGuests(ctx context.Context) {
	plane := s.controlPlane()
	if plane == nil {
		return
	}
	s.removeRuns(ctx, func(run *controlplane.Cluster) bool { return isGuest(run, plane) }, func(run *controlplane.Cluster) error {
		// A server that is still starting does not list every kind.
		if err := plane.AwaitReady(ctx); err != nil {
			return err
		}
		host, err := controlplane.LoadExisting(plane.Kubeconfig(), "")
		if err != nil {
			return err
		}
		return remove(ctx, run, host, installer.ReleaseOptions{Force: true})
	})
}

func (t Target) removeRuns(ctx context.Context, picks func(*controlplane.Cluster) bool, removeOne func(*controlplane.Cluster) error) {
	for _, run := range t.Home.Abandoned(ctx, picks) {
		t.Progress.Phase("removing what " + run.Name + " left behind")
		if err := removeOne(run); err != nil {
			t.Progress.Warn(fmt.Sprintf("could not remove what %s left: %v", run.Name, err))
		}
		run.Unlock()
	}
}

// isGuest goes by the name where it can, because a restart may move the host to another port.
func isGuest(run, host *controlplane.Cluster) bool {
	return run.Host == host.Name || run.Host == "" && run.Server == host.URL()
}

// dropGuests forgets the users of a cluster that has been removed, who have nothing left to clean up.
func (t Target) dropGuests(ctx context.Context, host *controlplane.Cluster) {
	for _, guest := range t.Home.List() {
		if !isGuest(guest, host) {
			continue
		}
		if locked, err := t.Home.Acquire(ctx, guest.Ref, nil); err == nil {
			_ = locked.Remove() // a later sweep or down gets what this leaves
		}
	}
}

// remove deletes what a state's owner made, and then the state. It stays if that fails.
func remove(ctx context.Context, state *controlplane.Cluster, existing *controlplane.Existing, options installer.ReleaseOptions) error {
	if !state.Embedded() {
		client, err := existing.Client()
		if err == nil {
			options.Owner, options.Dead, options.Local = state.Owner, true, controllers{state}
			err = installer.Release(ctx, client, options)
		}
		if err != nil {
			state.Unlock()
			return err
		}
	}
	return state.Remove()
}
