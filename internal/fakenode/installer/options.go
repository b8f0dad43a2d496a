// Package installer puts KWOK on a cluster, proves that it works, and removes
// it again. Several users can share one cluster: each holds a claim, and the
// last one out removes the installation.
package installer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/scalesim/scalesim/internal/fakenode/kwok"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/scenario/input"
)

// Mode says where KWOK runs.
type Mode string

// The modes.
const (
	// Auto keeps a working installation's mode. Otherwise it is InCluster when
	// a real node is Ready, and Local when none is.
	Auto      Mode = "auto"
	InCluster Mode = "in-cluster"
	Local     Mode = "local"
	// Reused appears only in results: somebody else's KWOK drives the nodes.
	Reused Mode = "reused"
)

// MaxShards is the most controllers that one installation can have.
const MaxShards = 32

// ErrInvalid is wrapped by errors that the options or the manifests cause,
// rather than the cluster.
var ErrInvalid = errors.New("cannot install KWOK")

// LocalControllers runs one owner's KWOK controllers outside the cluster.
// Its methods are never called concurrently.
type LocalControllers interface {
	// Running returns the live controllers, as they were given to Start.
	Running() []kwok.Config
	// Start starts a controller, which outlives ctx.
	Start(ctx context.Context, c kwok.Config) error
	// Stop returns once the controller is really gone.
	Stop(ctx context.Context, name string) error
}

// Options configure Install.
type Options struct {
	// Owner is the labels.Owner value of everything this user of the cluster creates.
	Owner string
	// Transient makes the claim expire if this process dies.
	Transient bool
	// KeepFiles leaves the manifest and the stages that a user has chosen in place of the bundles.
	KeepFiles bool
	// Dedicated says that this owner started the cluster. There is no
	// preflight, and the simulated StorageClass becomes the default.
	Dedicated bool
	// Mode defaults to Auto.
	Mode Mode
	// Shards is the number of controllers. 0 keeps the installed number, or means 1.
	Shards int
	// Nodes is how many nodes the controllers must be able to keep alive.
	Nodes int
	// LeaseSeconds is the duration of node leases. 0 means the default.
	LeaseSeconds int
	// Events has local controllers write a kubelet's Normal events.
	Events bool
	// KWOKManifest and Stages replace the bundles unless they are nil.
	KWOKManifest, Stages []input.Object
	// OwnStages names the Stages that the owner is about to apply. Installed
	// ones of those names become the owner's, and are put back when it leaves.
	OwnStages []string
	// Planned are samples of the nodes that the owner is about to create. The
	// real workloads that they would put at risk are warned of.
	Planned []*corev1.Node
	// Confirm, if set, is called after that warning and before anything is
	// written. Its error ends the install.
	Confirm func(context.Context) error
	// Local is needed for Local mode.
	Local LocalControllers
	// Progress and Warn receive one line at a time, and may be nil.
	Progress, Warn func(string)
}

func (o *Options) validate() error {
	var problems []string
	if err := validateOwner(o.Owner); err != nil {
		problems = append(problems, err.Error())
	}
	if o.Mode != Auto && o.Mode != InCluster && o.Mode != Local {
		problems = append(problems, fmt.Sprintf("the controller mode is %q: use auto, in-cluster or local", o.Mode))
	}
	if o.Mode == Local && o.Local == nil {
		problems = append(problems, "local mode needs a way to run local controllers")
	}
	if o.Shards < 0 || o.Shards > MaxShards {
		problems = append(problems, fmt.Sprintf("%d shards: use 1 to %d", o.Shards, MaxShards))
	}
	if o.Nodes < 0 || o.Nodes > MaxNodes {
		problems = append(problems, fmt.Sprintf("%d nodes: use 0 to %d", o.Nodes, MaxNodes))
	}
	if o.LeaseSeconds < 0 {
		problems = append(problems, "the lease duration is negative")
	}
	if len(problems) > 0 {
		return fmt.Errorf("%w: %s", ErrInvalid, strings.Join(problems, "; "))
	}
	return nil
}

func validateOwner(owner string) error {
	if owner == "" || len(validation.IsValidLabelValue(owner)) > 0 {
		return fmt.Errorf("the owner %q must be 1 to 63 letters, digits, '-', '_' or '.', with a letter or digit at each end", owner)
	}
	return nil
}

// DaemonSet is a DaemonSet that will put a pod on every tainted fake node.
type DaemonSet struct {
	// Name is "namespace/name".
	Name string
	// Requests are those of one pod.
	Requests corev1.ResourceList
}

// Installation is a working KWOK and one owner's claim on it.
type Installation struct {
	Mode          Mode
	ServerVersion string
	Shards        int
	DaemonSets    []DaemonSet
	// Risks is the warning about real workloads, if there was one.
	Risks string
	// Host is the owner whose machine runs the controllers, if they are local.
	Host string

	in      *install
	owner   string
	private bool
	slot    int
	claim   *heldLease
}

// NodeLabels returns the labels that make exactly one controller drive this
// owner's index'th node.
func (i *Installation) NodeLabels(index int) map[string]string {
	nodeLabels := map[string]string{names.Shard: strconv.Itoa(index % max(i.Shards, 1))}
	if i.private {
		nodeLabels[names.Controller] = i.owner
	}
	return nodeLabels
}

// NodeIP returns the address of this owner's index'th node. No pod and no
// other owner's node has it.
func (i *Installation) NodeIP(index int) string {
	return nodeIP(i.slot, index)
}

// Keep makes a transient claim lasting. It may be called after Close.
func (i *Installation) Keep(ctx context.Context) error {
	i.Close()
	if err := i.claim.update(ctx, makeLasting); err != nil {
		return fmt.Errorf("keep the claim of %s: %w", i.owner, err)
	}
	return nil
}

// Close stops renewing a transient claim. It removes nothing.
func (i *Installation) Close() {
	i.claim.stopRenewing()
}

// printer gives a callback, which may be nil, the signature of Printf.
func printer(callback func(string)) func(string, ...any) {
	return func(format string, args ...any) {
		if callback != nil {
			callback(fmt.Sprintf(format, args...))
		}
	}
}
