package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// controllers runs a cluster's local KWOK controllers as child processes, or in its host.
type controllers struct{ state *controlplane.Cluster }

func (c controllers) configPath(name string) string {
	return filepath.Join(c.state.Dir, controlplane.KWOKConfigFile(name))
}

func (c controllers) Running() []kwok.Config {
	var running []kwok.Config
	for _, name := range c.state.Components() {
		if config, err := kwok.ReadConfig(c.configPath(name)); err == nil && c.state.ProcessOf(name) != nil {
			running = append(running, config)
		}
	}
	return running
}

func (c controllers) Start(ctx context.Context, config kwok.Config) error {
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(c.configPath(config.Name), data); err != nil {
		return err
	}
	return c.state.StartKWOK(ctx, config.Name)
}

func (c controllers) Stop(ctx context.Context, name string) error {
	return c.state.StopComponent(ctx, name)
}

// kwokLogs has the end of the log of each local KWOK that the session uses.
func (s *session) kwokLogs() (logs [][]byte) {
	for _, state := range s.states() {
		for _, name := range state.Components() {
			if strings.HasPrefix(name, controlplane.KWOK) {
				logs = append(logs, proc.LogEnd(state.Dir, name))
			}
		}
	}
	return logs
}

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
