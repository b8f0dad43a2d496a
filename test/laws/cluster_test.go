//go:build laws

package laws

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/scalesim/scalesim/internal/controlplane/proc"
	"github.com/scalesim/scalesim/internal/fakenode/fleet"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/plan"
	"github.com/scalesim/scalesim/internal/report"
	"github.com/scalesim/scalesim/internal/run/cluster"
	"github.com/scalesim/scalesim/internal/run/engine"
	"github.com/scalesim/scalesim/internal/run/verb"
	"github.com/scalesim/scalesim/internal/scenario"
	"github.com/scalesim/scalesim/internal/verdict/judge"
	"github.com/scalesim/scalesim/internal/verdict/outcome"
	"github.com/scalesim/scalesim/internal/verdict/result"
)

const (
	// gracePeriod is short enough to wait out, and long enough for a busy machine's heartbeats.
	gracePeriod = 30 * time.Second
	runTimeout  = 4 * time.Minute
)

// A kept run makes the cluster, because `up` cannot shorten the grace period. Its node
// stays healthy, since Kubernetes evicts nothing while all nodes are down.
var hostScenario = fmt.Sprintf(`{apiVersion: scalesim/v1, kind: Scenario, metadata: {name: host},
  cluster: {nodeGracePeriod: %s, defaultToleration: 1s}, nodes: [{name: healthy, count: 1}],
  steps: [{name: class, apply: {object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: %s}, value: 100}}}]}`, gracePeriod, urgentClass)

// host is the cluster that all runs of a profile share. Each has its own namespace and nodes.
type host struct {
	binary, dir, kubeconfig string
	config                  *rest.Config
	client                  kubernetes.Interface
	// namespaced holds the path of each namespaced resource's list across namespaces.
	namespaced  map[string]bool
	runs, slots atomic.Int64
}

// start is left to the first run that needs it. The caller stops it, even if it fails.
func (h *host) start(profile string) error {
	if err := os.WriteFile(filepath.Join(h.dir, "host.yaml"), []byte(hostScenario), 0o600); err != nil {
		return err
	}
	_, err := h.scalesim("run", "host.yaml", "--keep", "--profile", profile)
	if err != nil {
		return err
	}
	if h.kubeconfig, err = h.scalesim("kubeconfig"); err != nil {
		return err
	}
	if h.config, err = clientcmd.BuildConfigFromFlags("", h.kubeconfig); err != nil {
		return err
	}
	h.config.QPS = -1
	if h.client, err = kubernetes.NewForConfig(h.config); err != nil {
		return err
	}
	_, served, err := h.client.Discovery().ServerGroupsAndResources()
	for _, version := range served {
		prefix := "/apis/" + version.GroupVersion
		if version.GroupVersion == "v1" {
			prefix = "/api/v1"
		}
		for _, resource := range version.APIResources {
			h.namespaced[prefix+"/"+resource.Name] = resource.Namespaced
		}
	}
	return err
}

// hosts gives the cluster of each profile.
func hosts(t *testing.T, binary string) map[string]func() (*host, error) {
	all := map[string]func() (*host, error){}
	for _, profile := range []string{"stock", "fast", "turbo"} {
		h := &host{binary: binary, dir: t.TempDir(), namespaced: map[string]bool{}}
		all[profile] = sync.OnceValues(func() (*host, error) { return h, h.start(profile) })
		t.Cleanup(func() {
			if _, err := h.scalesim("down"); err != nil {
				t.Error(err)
			}
		})
	}
	return all
}

func (h *host) scalesim(args ...string) (string, error) {
	output, err := h.command(context.Background(), args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("scalesim %s: %w\n%s", args[0], err, output)
	}
	return strings.TrimSpace(string(output)), nil
}

// runner runs the scenario in a file. Its error is the harness's own.
type runner func(h *host, ctx context.Context, file string) (ending, error)

func (h *host) command(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, h.binary, append(args, "--name", "laws")...)
	cmd.Dir, cmd.Env = h.dir, append(os.Environ(), "SCALESIM_HOME="+filepath.Join(h.dir, "home"), "GITHUB_STEP_SUMMARY=")
	return cmd
}

// run writes a sample out, and runs it with a probe at its end.
func (h *host) run(ctx context.Context, run runner, s sample) (e ending, err error) {
	name := fmt.Sprint("laws-", h.runs.Add(1))
	dir := filepath.Join(h.dir, name)
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	files := map[string]string{"laws.yaml": strings.ReplaceAll(s.then(probe(lastProbe)).String(), chartNamespace, name)}
	maps.Copy(files, s.files)
	for name, content := range files {
		file := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, []byte(content), 0o600)); err != nil {
			return e, err
		}
	}
	stop, err := answerProbes(ctx, h.client, dir, name)
	if err != nil {
		return e, err
	}
	e, runErr := run(h, ctx, filepath.Join(dir, "laws.yaml"))
	e.listings, err = stop()
	return e, errors.Join(runErr, err)
}

// throughBinary is a runner for any release.
func (h *host) throughBinary(ctx context.Context, file string) (e ending, err error) {
	out := filepath.Join(filepath.Dir(file), "out")
	cmd := h.command(ctx, "run", file, "--out", out, "--timeout", runTimeout.String())
	output, err := cmd.CombinedOutput()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return e, err
	}
	if e.output, e.refused = string(output), cmd.ProcessState.ExitCode() == 2; e.refused {
		return e, nil
	}
	data, err := os.ReadFile(filepath.Join(out, result.FileName))
	if err != nil {
		return e, fmt.Errorf("%w\n%s", err, output)
	}
	return e, json.Unmarshal(data, &e.Result)
}

// inProcess is a runner for this checkout. It spares each run a process, the
// check of the installation and the deletion of a namespace, which are most of its cost.
func (h *host) inProcess(ctx context.Context, file string) (e ending, err error) {
	p, err := scenario.Load(file, nil, verb.Table)
	if err != nil {
		return ending{refused: true, output: err.Error()}, nil
	}
	// With the folder's name, the run's namespace is its chart's too.
	owner := filepath.Base(filepath.Dir(file))
	for i, s := range p.Steps {
		if (step{name: s.Name}).isProbe() {
			p.Steps[i].Action = directProbe(filepath.Dir(file))
		}
	}
	config := rest.CopyConfig(h.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return narrowed{next, h.namespaced, owner} })
	client, err := kube.New(config)
	if err != nil {
		return e, err
	}
	env := engine.Env{
		Env: cluster.Env{
			Client: client, Fleet: fleet.Fleet{Owner: owner, Prefix: owner + "-"}, Slots: slots(h.slots.Add(1)), Namespace: owner, Confined: true,
			NodeGracePeriod: gracePeriod, Kubeconfig: h.kubeconfig, Dir: filepath.Dir(file),
		},
		Setup: []plan.Step{verb.Nodes(p.Nodes)}, Start: time.Now(), Components: func() []*proc.Process { return nil }, Progress: silent{},
	}
	timed, cancel := context.WithTimeoutCause(ctx, runTimeout, outcome.Timeout(runTimeout))
	defer cancel()
	err = engine.New(env, p).Run(timed, &e.Result)
	_, e.refused = errors.AsType[*outcome.InputError](err)
	if e.Verdict = outcome.VerdictOf(err); err != nil {
		e.Reason = err.Error()
	}
	var text strings.Builder
	err = report.Text(&text, &e.Result, false)
	e.output = text.String()
	return e, errors.Join(err, h.remove(ctx, owner))
}

// directProbe does what a probe's command would in a folder, without the processes.
type directProbe string

func (dir directProbe) Do(_ context.Context, s *engine.Step) error {
	question := fmt.Appendf(nil, "%s %s %s=%s\n", s.Name, s.Cluster.Namespace, names.Owner, s.Cluster.Fleet.Owner)
	if err := os.WriteFile(filepath.Join(string(dir), "ask"), question, 0o600); err != nil {
		return err
	}
	answer, err := os.Open(filepath.Join(string(dir), "answer"))
	if err != nil {
		return err
	}
	_, err = answer.Read(make([]byte, 1))
	return errors.Join(err, answer.Close())
}

// remove deletes all that would keep the cluster busy. The empty namespace stays.
func (h *host) remove(ctx context.Context, owner string) error {
	now := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), PropagationPolicy: new(metav1.DeletePropagationBackground)}
	var errs []error
	apps, core := h.client.AppsV1(), h.client.CoreV1()
	for _, deleteAll := range []func(context.Context, metav1.DeleteOptions, metav1.ListOptions) error{
		apps.Deployments(owner).DeleteCollection, apps.ReplicaSets(owner).DeleteCollection, apps.StatefulSets(owner).DeleteCollection,
		h.client.BatchV1().Jobs(owner).DeleteCollection, core.Pods(owner).DeleteCollection,
	} {
		errs = append(errs, deleteAll(ctx, now, metav1.ListOptions{}))
	}
	// A collection of a hundred can outlast the server's limit on one request.
	nodes, err := core.Nodes().List(ctx, metav1.ListOptions{LabelSelector: names.Owner + "=" + owner})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		errs = append(errs, kube.IgnoreNotFound(core.Nodes().Delete(ctx, node.Name, now)))
	}
	return errors.Join(errs...)
}

// narrowed shows a run only its own namespace and nodes. Otherwise each of the runs at once would read the events of all.
type narrowed struct {
	next       http.RoundTripper
	namespaced map[string]bool
	owner      string
}

func (n narrowed) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	switch url := request.URL; {
	case request.Method != http.MethodGet:
	case n.namespaced[url.Path]:
		url.Path = path.Join(path.Dir(url.Path), "namespaces", n.owner, path.Base(url.Path))
	case url.Path == "/api/v1/nodes":
		query := url.Query()
		selectors := slices.DeleteFunc([]string{query.Get("labelSelector"), names.Owner + "=" + n.owner}, func(s string) bool { return s == "" })
		query.Set("labelSelector", strings.Join(selectors, ","))
		url.RawQuery = query.Encode()
	}
	return n.next.RoundTrip(request)
}

// slots gives each run's nodes addresses of their own, which nothing dials.
type slots int64

func (s slots) NodeIP(index int) string {
	return fmt.Sprintf("240.%d.%d.%d", 100+s/256%100, s%256, index%256+1)
}
func (slots) NodeLabels(int) map[string]string { return map[string]string{names.Shard: "0"} }

type silent struct{}

func (silent) Phase(string)        {}
func (silent) Warn(string)         {}
func (silent) Update(judge.Status) {}
