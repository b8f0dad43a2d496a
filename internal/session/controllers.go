package cluster

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"

	"github.com/scalesim/scalesim/internal/kwok"
	"github.com/scalesim/scalesim/internal/proc"
	"github.com/scalesim/scalesim/internal/result"
)

// KWOK is the component that a local KWOK controller runs as. Its one argument
// is the path of a kwok.Config.
const KWOK = "kwok"

// KubeconfigFile is the cluster's kubeconfig, relative to its state directory.
const KubeconfigFile = "kubeconfig"

// Controllers runs a cluster's local KWOK controllers as child processes.
type Controllers struct{ cluster *Cluster }

// Controllers returns the cluster's local KWOK controllers.
func (c *Cluster) Controllers() Controllers { return Controllers{c} }

func (k Controllers) configPath(name string) string {
	return filepath.Join(k.cluster.Dir, name+".kwok.json")
}

// Running returns the configurations of the controllers that are alive.
func (k Controllers) Running() []kwok.Config {
	var running []kwok.Config
	for _, name := range proc.Names(k.cluster.Dir) {
		if config, err := ReadKWOKConfig(k.configPath(name)); err == nil && proc.Find(k.cluster.Dir, name) != nil {
			running = append(running, config)
		}
	}
	return running
}

// ReadKWOKConfig reads the file that a controller was started with.
func ReadKWOKConfig(path string) (config kwok.Config, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return config, err
	}
	return config, json.Unmarshal(data, &config)
}

// Start starts a controller.
func (k Controllers) Start(_ context.Context, config kwok.Config) error {
	data, err := json.Marshal(config)
	if err != nil {
		return err
	}
	if err := result.WriteFile(k.configPath(config.Name), data); err != nil {
		return err
	}
	// A user's cluster may need their proxy, or a credential plugin's variables.
	env := os.Environ()
	if k.cluster.Embedded() {
		env = k.cluster.componentEnv()
	}
	return k.cluster.start(proc.Spec{Name: config.Name, Args: []string{KWOK, Fast, k.configPath(config.Name)}, Env: env})
}

// Stop returns once a controller is gone.
func (k Controllers) Stop(_ context.Context, name string) error { return k.cluster.stop(name) }
