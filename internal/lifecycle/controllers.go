package lifecycle

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/scalesim/scalesim/internal/atomicfile"
	"github.com/scalesim/scalesim/internal/cluster"
	"github.com/scalesim/scalesim/internal/cluster/proc"
	"github.com/scalesim/scalesim/internal/sim/kwok"
)

// controllers runs a cluster's local KWOK controllers as child processes.
type controllers struct{ state *cluster.Cluster }

func (c controllers) configPath(name string) string {
	return filepath.Join(c.state.Dir, name+".kwok.json")
}

func (c controllers) Running() []kwok.Config {
	var running []kwok.Config
	for _, name := range proc.Names(c.state.Dir) {
		if config, err := kwok.ReadConfig(c.configPath(name)); err == nil && proc.Find(c.state.Dir, name) != nil {
			running = append(running, config)
		}
	}
	return running
}

func (c controllers) Start(_ context.Context, config kwok.Config) error {
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if err := atomicfile.Write(c.configPath(config.Name), data); err != nil {
		return err
	}
	return c.state.StartKWOK(config.Name, c.configPath(config.Name))
}

func (c controllers) Stop(_ context.Context, name string) error { return c.state.StopProcess(name) }
