// Package scenario reads a scenario file, reports every problem in it, and
// expands it into a Plan. It never touches a cluster.
package scenario

import (
	"time"

	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/scenario/input"
	"github.com/scalesim/scalesim/internal/state"
	"github.com/scalesim/scalesim/internal/text/redact"
)

// Plan is a valid scenario with its parameters and defaults filled in.
type Plan struct {
	Name        string
	Description string
	// Params holds every parameter's final value, with a fingerprint for text that may be a secret.
	Params map[string]any
	// Secrets knows the input's values that no output may hold.
	Secrets *redact.Secrets
	// Seed drives every random choice of the run.
	Seed int64
	// TimeScale is how many of the scenario's seconds pass in a real one: 1 unless
	// set. The paces and objects of the steps are already in real time.
	TimeScale float64
	// SkipsIdleTime is timeScale: auto. TimeScale is then 1, and the clock jumps while the cluster has nothing in hand.
	SkipsIdleTime bool
	Cluster       Cluster
	// Nodes is nil if the scenario leaves them to the cluster, and empty if it asks for none.
	Nodes []plan.Pool
	// Rules is the built-in state rules with the scenario's own on top. Never nil.
	Rules *state.Classifier
	// Stages are the user's KWOK Stage objects, applied before any node exists.
	Stages    []input.Object
	Processes []Process
	// Installed selects pods of an operator that already runs in the cluster.
	// The run fails if there are none or if one restarts.
	Installed []plan.InstalledOperator
	Steps     []plan.Step
	// Warnings say where the run will differ from what the files ask for.
	Warnings []string
	// ChartNamespace, if set, is what charts have been told that the run's namespace is.
	ChartNamespace string
}

// Cluster configures an embedded control plane. The zero value changes nothing.
type Cluster struct {
	FeatureGates map[string]bool
	// APIGroups switches API versions on or off, such as "resource.k8s.io/v1alpha3".
	APIGroups map[string]bool
	// Flags holds extra flags, without dashes, for kube-apiserver,
	// kube-controller-manager and kube-scheduler.
	Flags map[string]map[string]string
	// Dir is the absolute folder that the paths in Flags are relative to.
	Dir string
	// written is the scenario's cluster key.
	written *input.Node
	// Scheduler is a KubeSchedulerConfiguration as JSON.
	Scheduler []byte
	// NodeGracePeriod is how long a silent node stays Ready.
	NodeGracePeriod time.Duration
	// DefaultToleration is how long pods stay on a node that is not Ready.
	// Nil leaves Kubernetes' five minutes.
	DefaultToleration *time.Duration
	// NodeStartDelay is how long a node that somebody else creates takes to become Ready.
	NodeStartDelay time.Duration
	// APICost counts each client's requests. A limit on them turns it on.
	APICost bool
	// KubernetesVersion is the minor release to emulate, such as "1.34".
	KubernetesVersion string
	// Events keeps the control plane's Normal events, and has a kubelet's written.
	Events bool
}

// Process is a local command that stands in for a Deployment of its manifests.
type Process struct {
	Name      string
	Manifests []input.Object
	// Replaces names the Deployment to leave out. Empty means the only one.
	Replaces string
	// AsShipped says that the command stands in for a container's program, and gets all
	// else from that container. Container names it, or is empty for the obvious one.
	AsShipped bool
	Container string
	// ServiceAccount is "namespace/name". Empty means the replaced Deployment's.
	ServiceAccount string
	// Ports names the free ports to pick. One named "webhook" always exists.
	Ports []string
	// Metrics names the Prometheus metrics to scrape after each step.
	Metrics []string
	// Profiles names the pprof profiles to save after each step, such as "heap".
	Profiles []string
	// StartTimeout bounds the wait for the process's ReadyURL and webhooks.
	StartTimeout time.Duration
	// ReactsWithin is the longest that it waits on timers of its own before it acts on a change.
	ReactsWithin time.Duration
	// Launch expands the parts that depend on values known only at run time.
	Launch func(Runtime) (Launch, error)
}

// Runtime is what templates in a process see as `process`.
type Runtime struct {
	Kubeconfig string
	// CertDir holds tls.crt, tls.key and ca.crt.
	CertDir string
	// Dir is a private scratch directory.
	Dir   string
	Ports map[string]int
}

// Launch is a process's expanded command line. Its URLs are on loopback.
type Launch struct {
	Command
	// Files are written into Runtime.Dir before the start, by base name.
	Files      map[string]string
	ReadyURL   string
	MetricsURL string
	// PprofURL is the address of /debug/pprof.
	PprofURL string
}

// Command is a program to run, without a shell.
type Command struct {
	Args []string
	Env  map[string]string
	// Dir is absolute; by default the scenario's directory.
	Dir string
}
