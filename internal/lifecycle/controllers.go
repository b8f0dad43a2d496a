package lifecycle

import (
	"context"
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/text/atomicfile"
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
	for _, state := range []*controlplane.Cluster{s.host, s.state} {
		if state == nil {
			continue
		}
		for _, name := range state.Components() {
			if strings.HasPrefix(name, controlplane.KWOK) {
				logs = append(logs, proc.LogEnd(state.Dir, name))
			}
		}
	}
	return logs
}
