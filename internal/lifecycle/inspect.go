package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/installer"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/run/observe"
	"github.com/scalesim/scalesim/internal/text"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
	"github.com/scalesim/scalesim/internal/verdict/timeline"
)

// open reads the target's state, and says what else there is if it has none.
func (t Target) open() (*controlplane.Cluster, error) {
	state, err := t.Home.Open(t.ref())
	if !errors.Is(err, controlplane.ErrNotFound) {
		return state, t.explainDamage(err)
	}
	return nil, fmt.Errorf("%w %q: start it with `%s`%s", err, t.ref().Name, t.Command("up"), t.others())
}

func (t Target) errOutdated() error {
	return fmt.Errorf("another version of scalesim started cluster %q: `%s` restarts it on its data", t.ref().Name, t.Command("up"))
}

func (t Target) others() string {
	var text strings.Builder
	for _, other := range t.Home.List() {
		if other.Embedded() {
			fmt.Fprintf(&text, "\n  %q is an embedded cluster: pick it with --name", other.Name)
		} else if !other.Transient {
			fmt.Fprintf(&text, "\n  %q is on %s: pick it with --name and --kubeconfig or --context", other.Name, other.Server)
		}
	}
	return text.String()
}

// Kubeconfig is the path of the target's kubeconfig.
func Kubeconfig(t Target) (string, error) {
	state, err := t.open()
	if err != nil {
		return "", err
	}
	return state.Kubeconfig(), nil
}

// Status is a cluster's health and counts. Its JSON is what `status -o json` prints.
type Status struct {
	Name string `json:"name"`
	// Cluster is "embedded" or "existing".
	Cluster    string `json:"cluster"`
	Healthy    bool   `json:"healthy"`
	Server     string `json:"server"`
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Profile    string `json:"profile,omitempty"`
	// Controller is where KWOK runs.
	Controller string      `json:"controller,omitempty"`
	Stages     int         `json:"stages"`
	Components []Component `json:"components"`
	Nodes      NodeCounts  `json:"nodes"`
	Pods       PodCounts   `json:"pods"`
	// Stopped says that it was stopped on purpose.
	Stopped bool `json:"stopped,omitempty"`
	// Problems say why it is not healthy.
	Problems []string `json:"problems,omitempty"`
	// Warnings are about the cluster's own workloads, and leave it healthy.
	Warnings []string `json:"warnings,omitempty"`
}

// Component is a local process or an in-cluster controller.
type Component struct {
	Name    string `json:"name"`
	Running bool   `json:"running"`
	// Frozen says that a signal or a debugger has stopped the process.
	Frozen bool `json:"frozen,omitempty"`
	PID    int  `json:"pid,omitempty"`
}

// NodeCounts counts the owner's fake nodes.
type NodeCounts struct {
	Total int `json:"total"`
	Ready int `json:"ready"`
}

// PodCounts counts the pods on those nodes, or waiting for one.
type PodCounts struct {
	Total int `json:"total"`
	result.Pods
}

// Inspect looks at the processes and the cluster themselves: stored state says
// only what should be there.
func Inspect(ctx context.Context, t Target) (*Status, error) {
	status := &Status{Name: t.ref().Name, Cluster: "existing", Server: t.ref().Server, Components: []Component{}}
	state, err := t.open()
	if err != nil && (t.Existing == nil || !errors.Is(err, controlplane.ErrNotFound)) {
		return nil, err
	}
	connect, owner := t.Existing.Client, ownerOf(t.ref())
	if state != nil {
		owner = cmp.Or(state.Owner, owner) // a restored cluster has its source's
		status.addProcesses(state)
		status.Kubeconfig = state.Kubeconfig()
		if state.Embedded() {
			status.Cluster, status.Server, status.Profile = "embedded", state.URL(), state.Settings.Profile
			if state.ControlPlaneRunning() && state.Outdated() {
				status.Warnings = append(status.Warnings, t.errOutdated().Error())
			}
			connect = func() (*kube.Client, error) { return clientOf(state) }
		}
	}
	// A stopped cluster's port may be somebody else's by now.
	if t.Existing != nil || status.works(controlplane.APIServer) && status.works(controlplane.Etcd) {
		client, err := connect()
		if err == nil {
			err = status.addCluster(ctx, client, owner)
		}
		if err != nil {
			status.problem("%v", err)
		}
	}
	status.Healthy = len(status.Problems) == 0
	return status, nil
}

func (s *Status) problem(format string, args ...any) {
	s.Problems = append(s.Problems, fmt.Sprintf(format, args...))
}

func (s *Status) works(name string) bool {
	return slices.ContainsFunc(s.Components, func(c Component) bool { return c.Name == name && c.Running && !c.Frozen })
}

func (s *Status) addProcesses(state *controlplane.Cluster) {
	var names []string
	if state.Embedded() {
		names = append(slices.Clone(controlplane.ControlPlane), controlplane.KWOK)
	}
	for _, name := range state.Components() {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		component := Component{Name: name}
		if p := state.ProcessOf(name); p != nil {
			component.Running, component.Frozen, component.PID = true, p.Frozen(), p.PID
		}
		if !component.Running {
			s.problem("%s is not running", name)
		} else if component.Frozen {
			s.problem("%s is frozen: a signal or a debugger has stopped process %d", name, component.PID)
		}
		s.Components = append(s.Components, component)
	}
	if s.Stopped = state.Stopped && len(state.Components()) == 0; s.Stopped {
		s.Problems = []string{"the cluster is stopped"}
	}
}

func (s *Status) addCluster(ctx context.Context, client *kube.Client, owner string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	kwok, err := installer.Inspect(ctx, client)
	if err != nil {
		return err
	}
	s.Kubernetes, s.Controller, s.Stages = kwok.ServerVersion, string(kwok.Mode), kwok.Stages
	for _, deployment := range kwok.Deployments {
		s.Components = append(s.Components, Component{Name: deployment.Name, Running: deployment.Ready})
		if !deployment.Ready {
			s.problem("%s is not ready: %s", deployment.Name, deployment.Reason)
		}
	}
	if !kwok.Installed {
		s.problem("scalesim has installed no KWOK here")
	} else if kwok.Stages == 0 {
		s.problem("there are no stages, so no new pod becomes Ready")
	}
	silent, err := installer.SilentNodes(ctx, client, owner)
	if err != nil {
		return err
	}
	if len(silent) > 0 {
		s.problem("KWOK is not renewing the leases of %s (%s)", text.Plural(len(silent), "node"), text.Few(silent))
	}
	strays, err := listStrays(ctx, client, owner)
	if err != nil {
		return err
	}
	if len(strays) > 0 {
		s.Warnings = append(s.Warnings, strayWarning(strays))
	}
	observer, err := observe.New(ctx, observe.Options{Client: client, Owner: owner, Start: time.Now(), SkipOwners: true})
	if err != nil {
		return err
	}
	s.count(owner, observer.Take())
	if down := s.Nodes.Total - s.Nodes.Ready; down > 0 {
		s.problem("%s not Ready", text.Plural(down, "node"))
	}
	return nil
}

// count goes by the first lists, of the nodes and then of the pods.
func (s *Status) count(owner string, entries []timeline.Entry) {
	mine := map[string]bool{}
	tally := func(counter *int, counts bool) {
		if counts {
			*counter++
		}
	}
	for _, entry := range slices.DeleteFunc(entries, func(entry timeline.Entry) bool { return !entry.Initial }) {
		for _, event := range entry.Events {
			switch e := event.(type) {
			case timeline.NodeSeen:
				mine[e.Name] = e.Labels[names.Owner] == owner
				tally(&s.Nodes.Total, mine[e.Name])
				tally(&s.Nodes.Ready, mine[e.Name] && e.Ready)
			case timeline.PodSeen:
				if s.Cluster == "embedded" || mine[e.Node] || e.Namespace == "scalesim-"+s.Name {
					s.Pods.Total++
					tally(&s.Pods.Ready, e.IsReady)
					tally(&s.Pods.Pending, e.Phase == corev1.PodPending && !e.Deleting)
					tally(&s.Pods.Completed, e.Phase == corev1.PodSucceeded && !e.Deleting)
					tally(&s.Pods.Failed, e.Phase == corev1.PodFailed && !e.Deleting)
				}
			}
		}
	}
}

// Logs writes one component's log, or each one's under a heading.
func Logs(ctx context.Context, t Target, component string, w io.Writer) error {
	state, err := t.open()
	var names []string
	if err == nil {
		names = proc.Logs(state.Dir)
	}
	// A local controller that has been replaced leaves its log behind.
	if t.Existing != nil && (component == "" || component == controlplane.KWOK) && (state == nil || len(state.Processes()) == 0) {
		if err := inClusterLogs(ctx, t.Existing, w); len(names) == 0 || err == nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	if component != "" {
		if !slices.Contains(names, state.LogOf(component)) {
			return outcome.BadInput("there is no log of %q; there are logs of %s", component, strings.Join(names, ", "))
		}
		names = []string{state.LogOf(component)}
	}
	for _, name := range names {
		if component == "" {
			fmt.Fprintf(w, "==> %s <==\n", name)
		}
		file, err := os.Open(proc.LogPath(state.Dir, name))
		if err != nil {
			return err
		}
		_, err = io.Copy(w, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
	}
	return nil
}

func inClusterLogs(ctx context.Context, existing *controlplane.Existing, w io.Writer) error {
	client, err := existing.Client()
	if err != nil {
		return err
	}
	return installer.Logs(ctx, client, w)
}
