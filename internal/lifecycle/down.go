package lifecycle

import (
	"context"
	"errors"
	"fmt"
)

// Down removes what scalesim made for the target, and says what it did.
func Down(ctx context.Context, t Target) (string, error) {
	t.sweep(ctx, t.ref().Server)
	s, err := t.acquire(ctx, t.ref())
	if err != nil {
		return "", err
	}
	if s.state.Created && s.state.Embedded() {
		err := s.state.Remove()
		return fmt.Sprintf("There is no embedded cluster %q; nothing to remove.%s", s.state.Name, t.others()), err
	}
	if s.state.Embedded() {
		// Runs that were guests of the cluster have nothing left to clean up.
		defer t.dropGuests(ctx, s.state.URL())
		return fmt.Sprintf("Cluster %q is removed.", s.state.Name), s.state.Remove()
	}
	if err := remove(ctx, s.state, t.Existing, t.Progress.Phase); err != nil {
		return "", errors.Join(err, s.stopIfUnreachable(ctx))
	}
	return fmt.Sprintf("Everything that %q made on %s is removed.", s.state.Name, s.state.Server), nil
}

func (t Target) dropGuests(ctx context.Context, server string) {
	for _, guest := range t.Home.List() {
		if guest.Server != server {
			continue
		}
		if locked, err := t.Home.Acquire(ctx, guest.Ref, nil); err == nil {
			_ = locked.Remove() // a later sweep or down gets what this leaves
		}
	}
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
