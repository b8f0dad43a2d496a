package controlplane

import (
	"encoding/json"
	"fmt"
	"maps"
	"runtime"
	"strconv"
)

// schedulerWorkers is below upstream's 16 on a small machine, where they would only get in each other's way.
func schedulerWorkers() int { return min(16, max(1, runtime.GOMAXPROCS(0)/4)) }

// schedulerConnection is what the user has said of the scheduler's client. Upstream ignores
// the flags beside a configuration file, and this scheduler always has one.
func (s Settings) schedulerConnection() (connection map[string]any, limited bool) {
	var config struct {
		Connection map[string]any `json:"clientConnection"`
	}
	_ = json.Unmarshal(s.Scheduler, &config) // there may be none, and SchedulerConfig reports a bad one
	connection, flags := map[string]any{}, s.Flags[Scheduler]
	maps.Copy(connection, config.Connection)
	for _, key := range []string{"qps", "burst"} {
		if number, err := strconv.ParseFloat(flags["kube-api-"+key], 64); err == nil {
			connection[key] = number
		}
	}
	if contentType := flags["kube-api-content-type"]; contentType != "" {
		connection["contentType"] = contentType
	}
	return connection, connection["qps"] != nil || connection["burst"] != nil
}

// SchedulerConfig is the user's or the profile's configuration, connected to
// this cluster. It stays untyped so that the user's keys pass through whole.
func (s Settings) SchedulerConfig() ([]byte, error) {
	base := s.Scheduler
	if len(base) == 0 {
		base = []byte("{}")
		if s.SkipsWork() {
			base = fmt.Appendf(nil, `{"parallelism": %d}`, schedulerWorkers())
		}
	}
	config := map[string]any{"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration"}
	if err := json.Unmarshal(base, &config); err != nil {
		return nil, fmt.Errorf("scheduler configuration: %w", err)
	}
	if config["leaderElection"] == nil {
		config["leaderElection"] = map[string]any{"leaderElect": false}
	}
	connection, limited := s.schedulerConnection()
	if !limited {
		connection["qps"], connection["burst"] = unlimited, unlimited
	}
	connection["kubeconfig"], config["clientConnection"] = ComponentKubeconfig(Scheduler), connection
	return json.MarshalIndent(config, "", "  ")
}
