package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/labels"
	"github.com/scalesim/scalesim/internal/outcome"
	"github.com/scalesim/scalesim/internal/scenario"
)

// execTimeout bounds a command whose step has no timeout.
const execTimeout = 10 * time.Minute

func (s *step) exec(ctx context.Context, action *scenario.Exec) error {
	env := append(os.Environ(),
		"KUBECONFIG="+s.env.Kubeconfig,
		"SCALESIM_NAMESPACE="+s.env.Namespace,
		"SCALESIM_SELECTOR="+labels.Owner+"="+s.env.Fleet.Owner)
	for name, value := range action.Env {
		env = append(env, name+"="+value)
	}
	if _, err := s.ensureNamespace(ctx, s.env.Namespace); err != nil {
		return err
	}
	// Iterations share one log, so that a soak does not leave a file for each.
	command, err := proc.Start(proc.Spec{
		Name: "exec-" + s.spec.Name, Dir: s.env.Dir, Args: proc.Guarded(action.Args...), Env: env, WorkDir: action.Dir,
	})
	if err != nil {
		return err
	}
	defer func() { _ = command.Stop(2 * time.Second) }() // it fails only for a process that no signal ends
	var patience <-chan time.Time
	if s.spec.Timeout == 0 {
		patience = time.After(execTimeout)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-patience:
		return outcome.Failf("%s is still running after %s", action.Args[0], execTimeout)
	case <-command.Done():
	}
	if exit, ok := errors.AsType[*proc.ExitError](command.Err()); ok && !exit.Success {
		return exitFailure(action.Args[0], exit)
	}
	return s.settleIfExpected(ctx)
}

// exitFailure blames the system under test for a user's process that ended.
func exitFailure(name string, exit *proc.ExitError) *outcome.Failure {
	failure := outcome.Failf("%s %s", name, exit.Status)
	if exit.LogTail != "" {
		failure.Hint = fmt.Sprintf("its output ends:\n    %s", strings.ReplaceAll(exit.LogTail, "\n", "\n    "))
	}
	return failure
}
