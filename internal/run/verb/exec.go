package verb

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

type execKeys struct {
	scenario.Written
	Command scenario.Deferred[[]string]          `json:"command" jsonschema:"required" doc:"The program and its arguments. No shell is used."`
	Env     scenario.Deferred[map[string]string] `json:"env"`
	Dir     string                               `json:"dir" doc:"Working folder. Default: the scenario's."`
	Process string                               `json:"process" doc:"The process whose ports are process.ports. Default: the only one."`
}

type exec struct {
	// Command has made-up ports, if it uses any.
	Command   scenario.Command
	withPorts scenario.PortsCommand
}

func readExec(d *scenario.Draft, keys *execKeys) engine.Action {
	command, withPorts := d.CommandWithPorts(keys.Written, keys.Process, keys.Command.Node, keys.Env.Node, keys.Dir)
	if _, overridden := command.Env["KUBECONFIG"]; overridden {
		d.Problem(keys.Env.Node.KeyAt("KUBECONFIG"), "KUBECONFIG is set by scalesim, to the run's cluster")
	}
	return &exec{command, withPorts}
}

// execTimeout bounds a command whose step has no timeout.
const execTimeout = 10 * time.Minute

// Do implements engine.Action.
func (a *exec) Do(ctx context.Context, s *engine.Step) (err error) {
	given := a.Command
	if process := s.Processes.Named(a.withPorts.Process); process != nil {
		if given, err = a.withPorts.Expand(process.Ports()); err != nil {
			return &outcome.InputError{Err: err}
		}
	}
	c, program := s.Cluster, given.Args[0]
	env := append(os.Environ(), "KUBECONFIG="+c.Kubeconfig, "SCALESIM_NAMESPACE="+c.Namespace, "SCALESIM_SELECTOR="+names.Owner+"="+c.Fleet.Owner)
	for name, value := range given.Env {
		env = append(env, name+"="+value)
	}
	if _, err := c.EnsureNamespace(ctx, c.Namespace); err != nil {
		return err
	}
	s.Append(timeline.CommandStarted{})
	// Iterations share one log, so that a soak does not leave a file for each.
	command, err := proc.Start(proc.Spec{Name: "exec-" + s.Spec.Name, Dir: c.Dir, Args: proc.Guarded(given.Args...), Env: env, WorkDir: given.Dir})
	if err != nil {
		return err
	}
	defer func() { _ = command.Stop(2 * time.Second) }() // it fails only for a process that no signal ends
	var patience <-chan time.Time
	if s.Spec.Timeout == 0 {
		patience = time.After(execTimeout)
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-patience:
		return outcome.Failf("%s is still running after %s", program, execTimeout)
	case <-command.Done():
	}
	if exit, ok := errors.AsType[*proc.ExitError](command.Err()); ok && !exit.Success {
		return engine.ExitFailure(program, exit)
	}
	return nil
}
