package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/client-go/discovery"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/version"
)

// Charts are rendered with the rest of the input, before anything is started or
// changed. A cluster that runs is asked what it serves; of one that is yet to
// start, that is known from its settings.

// ErrDiscovery marks the failure of a cluster to say what it serves, which is no fault of the input.
var ErrDiscovery = errors.New("the cluster did not give its version and APIs, which a chart needs")

// ChartClusterForUp describes the cluster that Up would use.
func (t Target) ChartClusterForUp(ctx context.Context) (chart.Cluster, error) {
	t.Name = t.ref().Name
	return t.chartCluster(ctx, controlplane.Settings{}, "scalesim-"+t.Name)
}

// ChartClusterForRun describes the cluster that Run would use.
func (t Target) ChartClusterForRun(ctx context.Context) scenario.Target {
	return func(c scenario.Cluster) (chart.Cluster, error) {
		// The run's own namespace has no name until the run begins.
		return t.chartCluster(ctx, settingsFor(&scenario.Plan{Cluster: c}, ""), "scalesim-charts")
	}
}

// chartCluster takes a namespace that keeps a release out of an existing cluster's default one.
func (t Target) chartCluster(ctx context.Context, settings controlplane.Settings, namespace string) (chart.Cluster, error) {
	if t.Existing != nil {
		described, err := discover(ctx, t.Existing.Client)
		described.Namespace = namespace
		return described, err
	}
	settings.KubernetesVersion = cmp.Or(t.KubernetesVersion, settings.KubernetesVersion)
	// A cluster that cannot be opened is reported by the command itself.
	if host, _ := t.host(true); host != nil && host.ControlPlaneRunning() && !isFrozen(host) {
		return discover(ctx, func() (*kube.Client, error) { return clientOf(host) })
	} else if host != nil {
		settings = host.Settings
	}
	release := settings.Release()
	if linked := version.Kubernetes(); strings.HasPrefix(linked, "v"+release+".") {
		release = linked
	}
	return chart.Embedded(release, settings.APIGroups)
}

// isFrozen finds a cluster that answers only once `up` has resumed it.
func isFrozen(host *controlplane.Cluster) bool {
	for _, name := range proc.Names(host.Dir) {
		if p := proc.Find(host.Dir, name); p != nil && p.Frozen() {
			return true
		}
	}
	return false
}

func discover(ctx context.Context, connect func() (*kube.Client, error)) (chart.Cluster, error) {
	client, err := connect()
	if err != nil {
		return chart.Cluster{}, fmt.Errorf("%w: %w", ErrDiscovery, err)
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	release, err := client.Version(ctx)
	if err != nil {
		return chart.Cluster{}, fmt.Errorf("%w: %w", ErrDiscovery, err)
	}
	// As in Helm, an aggregated API that is down does not stop the rest.
	_, lists, err := client.Typed.Discovery().ServerGroupsAndResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return chart.Cluster{}, fmt.Errorf("%w: %w", ErrDiscovery, err)
	}
	described := chart.Cluster{Version: strings.TrimSuffix(release, "+emulated")}
	for _, list := range lists {
		for _, resource := range list.APIResources {
			described.Serve(list.GroupVersion, resource.Kind)
		}
	}
	return described, nil
}
