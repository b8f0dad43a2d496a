package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/scenario/chart"
	"github.com/scalesim/scalesim/internal/version"
)

// Charts are rendered with the rest of the input, before anything is started or
// changed. A cluster that runs is asked what it serves; of one that is yet to
// start, that is known from its settings.

// ErrDiscovery marks the failure of a cluster to say what it serves or holds, which is no fault of the input.
var ErrDiscovery = errors.New("the cluster did not give what a chart needs")

// ChartClusterForUp describes the cluster that Up would use.
func (t Target) ChartClusterForUp(ctx context.Context) (chart.Cluster, error) {
	t.Name = t.ref().Name
	described, err := t.chartCluster(ctx, t.configSettings(), t.owner())
	if t.Existing != nil {
		described.Namespace = namespacePrefix + t.Name
	}
	return described, err
}

// owner is that of what an earlier up has made, or empty.
func (t Target) owner() string {
	if state, err := t.Home.Open(t.ref()); err == nil {
		return state.Owner
	}
	return ""
}

// namespacePrefix and the name of a run or cluster make its namespace.
const namespacePrefix = "scalesim-"

// runName is new, unless charts have been rendered for the namespace of one. Runs of one plan then have it in turn.
func runName(chartNamespace string) string {
	if strings.HasPrefix(chartNamespace, namespacePrefix+cluster.RunPrefix) {
		return strings.TrimPrefix(chartNamespace, namespacePrefix)
	}
	return cluster.RunPrefix + strings.ToLower(rand.Text()[:8])
}

// ChartClusterForRun describes the cluster that Run would use.
func (t Target) ChartClusterForRun(ctx context.Context) scenario.Target {
	return func(c scenario.Cluster) (chart.Cluster, error) {
		described, err := t.chartCluster(ctx, settingsFor(&scenario.Plan{Cluster: c}), "")
		described.Namespace = namespacePrefix + runName("")
		// With --keep, a new name is that of the cluster that the run leaves.
		if host, _ := t.host(true); host == nil && t.Name != "" && t.Existing == nil {
			described.Namespace = namespacePrefix + t.Name
		}
		return described, err
	}
}

// chartCluster takes the owner whose releases count as installed, if there is one.
func (t Target) chartCluster(ctx context.Context, settings controlplane.Settings, owner string) (chart.Cluster, error) {
	if t.Existing != nil {
		return discover(ctx, t.Existing.Client, owner)
	}
	settings.KubernetesVersion = cmp.Or(t.KubernetesVersion, settings.KubernetesVersion)
	// A cluster that cannot be opened is reported by the command itself.
	if host, _ := t.host(true); host != nil && host.ControlPlaneRunning() && !isFrozen(host) {
		return discover(ctx, func() (*kube.Client, error) { return clientOf(host) }, owner)
	} else if host != nil {
		settings = host.Settings
	}
	release := settings.Release()
	if linked := version.Kubernetes(); strings.HasPrefix(linked, "v"+release+".") {
		release = linked
	}
	return chart.Embedded(release, settings.Groups())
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

func discover(ctx context.Context, connect func() (*kube.Client, error), owner string) (chart.Cluster, error) {
	client, err := connect()
	if err != nil {
		return chart.Cluster{}, fmt.Errorf("%w: %w", ErrDiscovery, err)
	}
	asking, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	release, err := client.Version(asking)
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
	described.Lookup = func(l chart.Lookup) ([]unstructured.Unstructured, error) { return lookUp(ctx, client, described, l) }
	if owner != "" {
		described.Installed = installedBy(ctx, client, owner)
	}
	return described, nil
}
