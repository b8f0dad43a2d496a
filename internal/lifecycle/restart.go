package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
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

// verifyKWOK lets a run's verdict stand only if one KWOK served it throughout.
// Supervision alone would miss a restart in the run's last moments.
func (s *session) verifyKWOK(ctx context.Context, res *result.Result, err error) error {
	verdict := outcome.VerdictOf(err)
	ownProcesses := s.installation.Mode == installer.Local && (s.controlPlane() != nil || s.installation.Host == s.state.Owner)
	if ownProcesses || verdict != result.Passed && verdict != result.Failed {
		return err
	}
	doubt := context.Cause(ctx)
	if doubt == nil {
		doubt = s.installation.Verify(ctx)
	}
	if _, late := errors.AsType[*outcome.Deadline](doubt); late || doubt == nil {
		return cmp.Or(err, doubt)
	}
	if !errors.Is(doubt, installer.ErrRestarted) {
		doubt = fmt.Errorf("cannot tell whether KWOK ran throughout: %w", doubt)
	}
	withdrawFailures(res.Steps, doubt)
	return doubt
}

// withdrawFailures takes the blame off the steps and checks that failed on bad evidence.
func withdrawFailures(steps []result.Step, cause error) {
	for i := range steps {
		step := &steps[i]
		if step.Verdict != result.Failed {
			continue
		}
		step.Verdict, step.Reason, step.Short, step.Causes, step.Hint = outcome.VerdictOf(cause), cause.Error(), nil, nil, ""
		for j := range step.Checks {
			if step.Checks[j].Verdict == result.Failed {
				step.Checks[j].Verdict = step.Verdict
			}
		}
	}
}
