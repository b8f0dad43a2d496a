package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/scalesim/scalesim/internal/controlplane"
)

// Listed is what the state directory and the local processes say of a cluster. Its JSON is an item of `list -o json`.
type Listed struct {
	Name string `json:"name"`
	// Cluster is "embedded" or "existing".
	Cluster string `json:"cluster"`
	// State is "running", "stopped", "degraded" or "unreadable". It is "unknown" for an existing cluster, which is not contacted.
	State      string `json:"state"`
	Profile    string `json:"profile,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Nodes is how many `up` was last asked for.
	Nodes      *int   `json:"nodes,omitempty"`
	Server     string `json:"server,omitempty"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
	// Problem says why it is degraded or unreadable.
	Problem string `json:"problem,omitempty"`
}

// List describes every cluster in the state directory.
func List(home controlplane.Home) []Listed {
	all := []Listed{}
	for _, entry := range home.Entries() {
		item, state := Listed{Name: entry.Name, Cluster: "existing", State: "unknown"}, entry.Cluster
		if entry.Embedded {
			item.Cluster = "embedded"
		}
		switch {
		case entry.Err != nil:
			item.State, item.Problem = "unreadable", entry.Err.Error()
		case state.Host != "": // a run on a cluster that is listed itself
			continue
		case entry.Embedded:
			item.Profile, item.Kubernetes, item.Nodes, item.Kubeconfig = state.Settings.Profile, state.Settings.Release(), state.Nodes, state.Kubeconfig()
			var status Status
			status.addProcesses(state)
			switch {
			case !slices.ContainsFunc(status.Components, func(c Component) bool { return c.Running }):
				item.State = "stopped"
			case len(status.Problems) > 0:
				item.State, item.Problem, item.Server = "degraded", status.Problems[0], state.URL()
			default:
				item.State, item.Server = "running", state.URL()
			}
		default:
			item.Nodes, item.Server, item.Kubeconfig = state.Nodes, state.Server, state.Kubeconfig()
		}
		all = append(all, item)
	}
	return all
}

// DownAll removes every embedded cluster, and says what it did. It names the
// existing ones and leaves them: a real cluster is never chosen implicitly.
func DownAll(ctx context.Context, t Target) (done []string, err error) {
	var errs []error
	for _, entry := range t.Home.Entries() {
		if ctx.Err() != nil {
			return done, context.Cause(ctx)
		}
		if t.Name = entry.Name; !entry.Embedded {
			continue
		}
		if entry.Err == nil && entry.Cluster.Transient {
			// Down would wait for its command to end. Those whose command has died are swept below.
			continue
		}
		if outcome, err := Down(ctx, t); err != nil {
			errs = append(errs, fmt.Errorf("cluster %q: %w", entry.Name, err))
		} else {
			done = append(done, outcome)
		}
	}
	t.sweep(ctx, (*controlplane.Cluster).Embedded)
	for _, left := range t.Home.List() {
		if t.Name = left.Name; left.Embedded() && left.Transient {
			t.Progress.Warn(fmt.Sprintf("cluster %q is left to the running command that started it, which removes it", left.Name))
		} else if !left.Embedded() && left.Host == "" {
			t.Progress.Warn(fmt.Sprintf("%q is on %s, and is left alone: `%s` with that cluster's --kubeconfig or --context removes it", left.Name, left.Server, t.Command("down")))
		}
	}
	if len(done)+len(errs) == 0 {
		done = []string{"There is no embedded cluster to remove."}
	}
	return done, errors.Join(errs...)
}

// PrometheusConfig is a configuration with which Prometheus scrapes each of an embedded cluster's components.
func PrometheusConfig(t Target) ([]byte, error) {
	state, err := t.open()
	if err != nil {
		return nil, err
	}
	if state.ControlPlaneRunning() && state.Outdated() {
		return nil, t.errOutdated()
	}
	return state.PrometheusConfig()
}
