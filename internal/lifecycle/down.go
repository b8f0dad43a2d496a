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
