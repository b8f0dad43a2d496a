package lifecycle

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
)

// CheckConfig refuses a scenario from which Up could not set up the target, before anything starts.
func CheckConfig(t Target, options UpOptions) error {
	config := t.Config
	problems := []error{t.checkComponents(config)}
	if _, err := controlplane.ParseRelease(config.Cluster.KubernetesVersion); err != nil {
		problems = append(problems, err)
	}
	if t.Existing != nil && !sameJSON(t.configSettings(), controlplane.Settings{}) {
		problems = append(problems, errors.New("the scenario's cluster key configures the embedded cluster, and cannot change an existing one"))
	}
	if config.Nodes != nil && options.Nodes != nil {
		problems = append(problems, errors.New("--nodes and the scenario's nodes both say how many there are: leave out one"))
	}
	if nodes := planNodes(config); nodes > installer.MaxNodes {
		problems = append(problems, fmt.Errorf("the scenario has %s, and there are addresses for %s", text.Plural(nodes, "node"), text.Number(installer.MaxNodes)))
	}
	return hideInError(config.Secrets, errors.Join(problems...))
}

// configSettings are what the scenario of `up --config` asks of the control plane, with no profile.
func (t Target) configSettings() controlplane.Settings {
	if t.Config == nil {
		return controlplane.Settings{}
	}
	settings := settingsFor(t.Config)
	settings.OwnsAllNodes = settings.NodeStartDelay != 0
	return settings
}

// sameJSON goes by what a record would store, in which an empty map is none and indentation does not count.
func sameJSON(a, b any) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// configures reports whether a cluster has the gates, groups, flags and scheduler that a scenario wants.
func configures(host *controlplane.Cluster, wanted scenario.Cluster) bool {
	if host == nil {
		return false
	}
	settings := host.Settings
	settings.FeatureGates, settings.APIGroups, settings.Flags, settings.Scheduler = wanted.FeatureGates, wanted.APIGroups, wanted.Flags, wanted.Scheduler
	return sameJSON(settings.RelativeTo(wanted.Dir), host.Settings)
}

// hasTimings is configures for the grace period and the toleration.
func hasTimings(host *controlplane.Cluster, wanted scenario.Cluster) bool {
	return host != nil && host.Settings.NodeGracePeriod == wanted.NodeGracePeriod && sameJSON(host.Settings.DefaultToleration, wanted.DefaultToleration)
}

// defaultPool is the one that --nodes counts.
const defaultPool = "node"

// poolsOf returns the pools that `up` was last asked for.
func poolsOf(record controlplane.Record) (pools []plan.Pool, err error) {
	switch {
	case record.Pools != nil:
		err = json.Unmarshal(record.Pools, &pools)
	case record.Nodes != nil:
		pools = []plan.Pool{{Name: defaultPool, Count: *record.Nodes}}
	}
	for _, pool := range pools {
		if pool.Count < 0 || pool.Count > installer.MaxNodes || slices.ContainsFunc(pool.Topology, func(level plan.TopologyLevel) bool { return level.Count < 1 }) {
			err = fmt.Errorf("pool %q has an impossible count", pool.Name)
		}
	}
	return pools, err
}

// choosePools lays a scenario's pools, or a number of nodes, over the earlier pools. A nil is what was not given.
func choosePools(earlier, configured []plan.Pool, nodes *int) ([]plan.Pool, error) {
	switch {
	case configured != nil:
	case nodes == nil && earlier != nil:
		return earlier, nil
	case len(earlier) > 1:
		return nil, errors.New("--nodes cannot say which of its pools to change: give their counts with --config")
	case len(earlier) == 1:
		resized := earlier[0]
		resized.Count = *nodes
		return []plan.Pool{resized}, nil
	default:
		return []plan.Pool{{Name: defaultPool, Count: *cmp.Or(nodes, new(DefaultNodes))}}, nil
	}
	// Nodes that exist are kept as they are, so the pool would be of two kinds.
	for _, old := range earlier {
		for _, pool := range configured {
			inUse := old.Count > 0 && pool.Count > 0
			pool.Count, pool.Untainted = old.Count, old.Untainted
			if inUse && pool.Name == old.Name && !sameJSON(pool, old) {
				return nil, fmt.Errorf("its pool %s exists, and only the count can change: give the pool another name to replace its nodes", pool.Name)
			}
		}
	}
	return configured, nil
}

// upPools decides on the pools, and notes them in the record.
func (s *session) upPools(options UpOptions) ([]plan.Pool, error) {
	earlier, err := poolsOf(s.state.Record)
	if err != nil {
		return nil, s.explainDamage(fmt.Errorf("%w: %w", controlplane.ErrDamaged, err))
	}
	var configured []plan.Pool
	if s.Config != nil {
		configured = s.Config.Nodes
	}
	pools, err := choosePools(earlier, configured, options.Nodes)
	if err != nil {
		return nil, outcome.BadInput("cluster %q: %w", s.state.Name, err)
	}
	if configured != nil || s.state.Pools != nil {
		if s.state.Pools, err = json.Marshal(pools); err != nil {
			return nil, err
		}
	}
	s.state.Nodes = new(planNodes(&scenario.Plan{Nodes: pools}))
	for i := range pools {
		pools[i].Untainted = pools[i].Untainted || options.Untainted
	}
	return pools, nil
}

// freeSlots keeps the new nodes of a pool that has grown off the addresses of the pools after it.
type freeSlots struct {
	cluster.Slots
	// of has a slot for each of the pools' nodes, in order. That of a node which exists is never used.
	of []int
}

func (f freeSlots) NodeIP(index int) string {
	if index < len(f.of) {
		index = f.of[index]
	}
	return f.Slots.NodeIP(index)
}

func (s *session) freeSlots(ctx context.Context, pools []plan.Pool) (cluster.Slots, error) {
	nodes, err := kube.List(ctx, s.client.Typed.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: names.Owner + "=" + s.state.Owner})
	if err != nil {
		return nil, fmt.Errorf("list the nodes of an earlier up: %w", err)
	}
	// An untainted node's address has another first number.
	tail := func(address string) string { return address[strings.Index(address, ".")+1:] }
	exists, taken := map[string]bool{}, map[string]bool{}
	for _, node := range nodes.Items {
		exists[node.Name] = true
		for _, address := range node.Status.Addresses {
			if address.Type == corev1.NodeInternalIP {
				taken[tail(address.Address)] = true
			}
		}
	}
	slots, fleet, next := freeSlots{Slots: s.installation}, s.fleet(), 0
	for _, pool := range pools {
		for i := range pool.Count {
			for taken[tail(s.installation.NodeIP(next))] {
				next++
			}
			if slots.of = append(slots.of, next); !exists[fleet.Name(pool, i)] {
				next++
			}
		}
	}
	return slots, nil
}
