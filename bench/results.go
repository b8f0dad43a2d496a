package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
)

// componentNames are the processes that every contender must leave running.
var componentNames = []string{"etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kwok"}

// hostName is the one process that takes their place in the turbo profile.
const hostName = "kube-control-plane"

// driver is the key of the timed command's own usage.
const driver = "driver"

// results is the --json file, and all that the tables are made from.
type results struct {
	SchemaVersion int `json:"schemaVersion"`
	size
	Scenario string `json:"scenario,omitempty"`
	Machine  string `json:"machine"`
	// Runs are in the order they ran.
	Runs []run `json:"runs"`
}

// run is one verified run of one contender.
type run struct {
	Contender string           `json:"contender"`
	Seconds   float64          `json:"seconds"`
	Usage     map[string]usage `json:"usage"`
	Writes    writes           `json:"writes"`
	Idle      *idle            `json:"idle,omitempty"`
	// RepeatedBytes is the components' RSS less their PSS when the clock stopped.
	RepeatedBytes uint64 `json:"repeatedBytes,omitempty"`
}

// idle holds the CPU and writes of the hold alone, and the memory at its end.
type idle struct {
	Seconds            float64          `json:"seconds"`
	Usage              map[string]usage `json:"usage"`
	Writes             writes           `json:"writes"`
	OldestLeaseSeconds float64          `json:"oldestLeaseSeconds"`
}

// save does nothing without a path.
func (r results) save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

func describeMachine() string {
	text := fmt.Sprintf("%s/%s, %d cores", runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	if processors, err := cpu.Info(); err == nil && len(processors) > 0 {
		text += " of " + processors[0].ModelName
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		text += fmt.Sprintf(", %.0f GiB", float64(memory.Total)/(1<<30))
	}
	return text + ", " + runtime.Version()
}
