package lifecycle

import (
	"context"
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// superviseKWOK ends a context when a KWOK that is no process of this command
// ends: a pod, or the local controller that another name on this machine started.
func (s *session) superviseKWOK(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := s.installation.Supervise(ctx)
	for _, other := range s.Home.List() {
		if other.Embedded() || other.Server != s.state.Server || other.Owner != s.installation.Host || other.Owner == s.state.Owner {
			continue
		}
		other.Adopt()
		ctx, stopOther := other.Supervise(ctx)
		return ctx, func() { stopOther(); stop() }
	}
	return ctx, stop
}

// kwokVerifier returns what tells whether one KWOK has served the run so far, or nil if that is a
// process of this command. Supervision alone would miss a restart in a step's last moments.
func (s *session) kwokVerifier(supervised context.Context) func() error {
	if s.installation.Mode == installer.Local && (s.controlPlane() != nil || s.installation.Host == s.state.Owner) {
		return nil
	}
	return func() error {
		doubt := context.Cause(supervised)
		if doubt == nil {
			doubt = s.installation.Verify(supervised)
		}
		if _, late := errors.AsType[*outcome.Deadline](doubt); late || doubt == nil || errors.Is(doubt, outcome.ErrInterrupted) {
			return nil
		}
		if errors.Is(doubt, installer.ErrRestarted) {
			return doubt
		}
		return fmt.Errorf("cannot tell whether KWOK ran throughout: %w", doubt)
	}
}
