package existing

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/names"
	"github.com/scalesim/scalesim/internal/testing/testcluster"
	"github.com/scalesim/scalesim/internal/testing/testkubelet"
	"github.com/scalesim/scalesim/internal/testing/testproxy"
	"github.com/scalesim/scalesim/test/e2e"
)

const bystander = "{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander, namespace: default}, data: {owner: somebody}}"

// isClean requires that nothing of scalesim's is in the cluster, and the bystander is.
func isClean(t *testing.T, client *kube.Client) {
	t.Helper()
	for _, resource := range []string{
		"nodes.v1.", "pods.v1.", "namespaces.v1.", "serviceaccounts.v1.", "configmaps.v1.", "persistentvolumes.v1.", "deployments.v1.apps",
		"leases.v1.coordination.k8s.io", "clusterroles.v1.rbac.authorization.k8s.io", "clusterrolebindings.v1.rbac.authorization.k8s.io",
		"storageclasses.v1.storage.k8s.io", "customresourcedefinitions.v1.apiextensions.k8s.io", "flowschemas.v1.flowcontrol.apiserver.k8s.io",
		"priorityclasses.v1.scheduling.k8s.io",
	} {
		gvr, _ := schema.ParseResourceArg(resource)
		for _, object := range e2e.Must(client.Metadata.Resource(*gvr).List(t.Context(), metav1.ListOptions{}))(t).Items {
			if text := fmt.Sprint(object.Namespace, object.Name, object.Labels); strings.Contains(text, "scalesim") || strings.Contains(text, "kwok") {
				t.Errorf("%s %s/%s is left", resource, object.Namespace, object.Name)
			}
		}
	}
	intact := e2e.Must(client.Typed.CoreV1().ConfigMaps("default").Get(t.Context(), "bystander", metav1.GetOptions{}))(t)
	e2e.Equal(t, "the bystander", fmt.Sprint(intact.Data, intact.Labels), "map[owner:somebody] map[]")
}

func upAndDown(t *testing.T, client *kube.Client, kubeconfig, controller string) {
	t.Helper()
	user, before := e2e.NewUser(t), e2e.Must(os.ReadFile(kubeconfig))(t)
	user.Run(t, 0, "up", "--kubeconfig", kubeconfig, "--nodes", "3", "--pods", "20").Says("3 nodes and 20 pods Ready")
	pods := e2e.ReadyPods(t, client, "scalesim-default")
	e2e.Equal(t, "Ready pods", len(pods), 20)
	for _, pod := range pods {
		e2e.Equal(t, pod.Name+" is on a fake node", strings.HasPrefix(pod.Spec.NodeName, "scalesim-"), true)
	}
	for _, node := range e2e.Nodes(t, client) {
		if node.Labels[names.Node] == names.Fake && (len(node.Spec.Taints) != 1 || node.Spec.PodCIDR != "") {
			t.Errorf("node %s has %+v", node.Name, node.Spec)
		}
	}
	user.Run(t, 0, "status", "--kubeconfig", kubeconfig, "-o", "json").Says(`"controller": "`+controller+`"`, `"ready": 20`)
	user.Run(t, 0, "down").Says("nothing to remove", "--kubeconfig")
	e2e.Equal(t, "Ready pods after a down that named no cluster", len(e2e.ReadyPods(t, client, "scalesim-default")), 20)
	user.Run(t, 0, "down", "--kubeconfig", kubeconfig)
	user.HasNoState(t)
	e2e.Equal(t, "the user's kubeconfig", string(e2e.Must(os.ReadFile(kubeconfig))(t)), string(before))
}

func webScenario(t *testing.T, more string) string {
	return e2e.Scenario(t, `nodes: [{name: pool, count: 3}]
steps:
- {name: deploy, apply: {count: 4, rate: 2/s, object: `+e2e.Deployment("web-${{ index }}", 5, e2e.Container)+`}, expect: {podsReady: 20}}
`+more)
}

const growAndRemove = `- {name: grow, scale: {target: deploy, replicas: 8}, expect: {podsReady: 32}}
- {name: bare, apply: {count: 10, object: {apiVersion: v1, kind: Pod, metadata: {generateName: p-}, spec: {` + e2e.Container + `}}}}
- {name: once, wait: {apiVersion: v1, kind: Pod, count: 42}}
- {name: remove, delete: {target: deploy}}`

func exactCounts(t *testing.T, run *e2e.Command) {
	t.Helper()
	steps := run.Result().Steps
	e2e.Equal(t, "samples", fmt.Sprint(steps[0].Latency.PodReady.Count, steps[1].Latency.PodReady.Count,
		steps[2].Latency.PodReady.Count, steps[4].Latency.PodDeleted.Count), "20 12 10 32")
}

// onOneCluster runs cases in turn, each of which must leave the cluster as it found it.
func onOneCluster(t *testing.T) func(string, func(*testing.T, *testcluster.Cluster, *e2e.User)) {
	c := testcluster.New(t, controlplane.Settings{Profile: controlplane.Stock})
	e2e.Apply(t, c.Client, bystander)
	return func(name string, test func(*testing.T, *testcluster.Cluster, *e2e.User)) {
		t.Run(name, func(t *testing.T) {
			user := e2e.NewUser(t)
			test(t, c, user)
			isClean(t, c.Client)
			user.HasNoState(t)
		})
	}
}

func TestUp(t *testing.T) {
	t.Parallel()
	run := onOneCluster(t)
	run("with a local controller", func(t *testing.T, c *testcluster.Cluster, _ *e2e.User) { upAndDown(t, c.Client, c.Kubeconfig, "local") })
	run("with the Deployment beside a real node", func(t *testing.T, c *testcluster.Cluster, _ *e2e.User) {
		testkubelet.Start(t, c.Client)
		upAndDown(t, c.Client, c.Kubeconfig, "in-cluster")
	})
	run("when Stages are served late", func(t *testing.T, c *testcluster.Cluster, _ *e2e.User) {
		upAndDown(t, c.Client, testproxy.New(t, c.Config, testproxy.LateStages(4*time.Second)).Kubeconfig, "local")
	})
	run("when Stages are refused", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		var nodeWrites atomic.Int32
		proxy := testproxy.New(t, c.Config, testproxy.RefuseStages(), testproxy.Observe(func(r *testproxy.Request) {
			if r.Resource == "nodes" && r.Writes() {
				nodeWrites.Add(1)
			}
		}))
		user.Run(t, 3, "up", "--kubeconfig", proxy.Kubeconfig).Says("Stage")
		e2e.Equal(t, "writes to nodes", nodeWrites.Load(), 0)
		user.Run(t, 0, "down", "--kubeconfig", proxy.Kubeconfig)
	})
	run("takes over nothing, and reaches no real node or disk", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		up := func(code int, manifest string) *e2e.Command {
			return user.Run(t, code, "up", "--kubeconfig", c.Kubeconfig, "--nodes", "1", "-f", e2e.File(t, "in.yaml", manifest))
		}
		user.Run(t, 0, "install", "--kubeconfig", c.Kubeconfig).Says("KWOK works")
		up(2, strings.Replace(bystander, "somebody", "scalesim", 1)).Says("in.yaml:1", "already exists")
		up(2, e2e.Deployment("pinned", 1, "nodeName: real-node, "+e2e.Container)).Says("not one of scalesim's fake nodes")
		up(0, "{apiVersion: v1, kind: Namespace, metadata: {name: default}}\n---\n"+
			"{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: default}, spec: {storageClassName: real-disks,"+
			" accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
		claim := e2e.Must(c.Client.Typed.CoreV1().PersistentVolumeClaims("default").Get(t.Context(), "data", metav1.GetOptions{}))(t)
		e2e.Equal(t, "the claim's class", *claim.Spec.StorageClassName, names.StorageClass)
		user.Run(t, 0, "down", "--kubeconfig", c.Kubeconfig)
	})
}

func TestRun(t *testing.T) {
	t.Parallel()
	run := onOneCluster(t)
	run("twice at once", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		args := []string{"run", webScenario(t, growAndRemove), "--kubeconfig", c.Kubeconfig}
		first, second := user.Start(t, "", args...), user.Start(t, "", args...)
		exactCounts(t, first.Exits(0))
		exactCounts(t, second.Exits(0))
	})
	run("through 429s, 500s and dropped connections", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		flaky := &testproxy.Flaky{Seed: 1, Share: 0.1}
		exactCounts(t, user.Run(t, 0, "run", webScenario(t, growAndRemove), "--kubeconfig", testproxy.New(t, c.Config, flaky.Hook()).Kubeconfig))
		e2e.Equal(t, "faults were injected", flaky.Injected.Load() > 10, true)
	})
	run("through watches that expire", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		own := func(r *testproxy.Request) bool { return r.UserAgent() == kube.FieldManager }
		proxy := testproxy.New(t, c.Config, testproxy.Only(own, testproxy.ExpireWatches(time.Second)))
		run := user.Run(t, 0, "run", webScenario(t, growAndRemove), "--kubeconfig", proxy.Kubeconfig)
		exactCounts(t, run)
		e2e.Equal(t, "marked unreliable", strings.Contains(fmt.Sprint(run.Result().Unreliable), "gap"), true)
	})
	run("on another machine's local controller, which restarts", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		host, restarted := e2e.NewUser(t), filepath.Join(t.TempDir(), "restarted")
		up := []string{"up", "--kubeconfig", c.Kubeconfig, "--name", "host", "--nodes", "0", "--pods", "0"}
		host.Run(t, 0, up...)
		scenario := webScenario(t, "- {name: meanwhile, exec: {command: [sh, -c, 'until [ -e "+restarted+" ]; do sleep 0.1; done']}}")
		run := user.Start(t, "", "run", scenario, "--kubeconfig", c.Kubeconfig).Reaches("deploy: 20 pods")
		for _, state := range (controlplane.Home{Dir: host.Home}).List() {
			e2e.Equal(t, "error", state.Stop(), nil)
		}
		host.Run(t, 0, up...)
		e2e.Equal(t, "error", os.WriteFile(restarted, nil, 0o600), nil)
		run.Exits(3).Says("KWOK restarted", "took over from")
		host.Run(t, 0, "down", "--kubeconfig", c.Kubeconfig, "--name", "host")
	})
	run("killed, and swept up later", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		run := user.Start(t, "", "run", webScenario(t, "- {name: long, hold: {duration: 10m}}"), "--kubeconfig", c.Kubeconfig).Reaches("deploy: 20 pods")
		if err := run.Process.Signal(syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		run.Exits(-1)
		e2e.Equal(t, "nodes left behind", len(e2e.Nodes(t, c.Client)), 3)
		user.Run(t, 0, "down", "--kubeconfig", c.Kubeconfig).Says("left behind")
	})
	run("beside an installed operator that restarts, and a node that vanishes", func(t *testing.T, c *testcluster.Cluster, user *e2e.User) {
		e2e.Apply(t, c.Client, "{apiVersion: v1, kind: Pod, metadata: {name: operator, namespace: default, labels: {app: operator}}, spec: {"+e2e.Container+"}}")
		scenario := webScenario(t, "- {name: long, exec: {command: [sleep, '600']}}\ninstalled: [{namespace: default, selector: {app: operator}}]")
		run := user.Start(t, "", "run", scenario, "--kubeconfig", c.Kubeconfig).Reaches("deploy: 20 pods")
		victim := e2e.Nodes(t, c.Client)[0].Name
		if err := c.Client.Typed.CoreV1().Nodes().Delete(t.Context(), victim, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		run.Reaches(victim)
		e2e.Must(c.Client.Typed.CoreV1().Pods("default").Patch(t.Context(), "operator", types.MergePatchType,
			[]byte(`{"status":{"containerStatuses":[{"name":"main","restartCount":1}]}}`), metav1.PatchOptions{}, "status"))(t)
		e2e.Equal(t, "marked unreliable", strings.Contains(fmt.Sprint(run.Exits(1).Says("default/operator restarted").Result().Unreliable), victim), true)
	})
}

// Stock KWOK lists a node's pods once when it gets the lease back, and drops
// them if its lease cache lags. Refusing that list has the same effect.
func TestPodsThatKWOKOverlooksAfterAnOutageRecover(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, controlplane.Settings{NodeGracePeriod: 15 * time.Second})
	testkubelet.Start(t, testproxy.New(t, c.Config, testproxy.Only(
		func(r *testproxy.Request) bool {
			return strings.HasPrefix(r.URL.Query().Get("fieldSelector"), "spec.nodeName=scalesim-")
		},
		func(w http.ResponseWriter, _ *testproxy.Request, _ func(http.ResponseWriter)) {
			http.Error(w, "refused by the test", http.StatusInternalServerError)
		})).Client)
	scenario := e2e.Scenario(t, `nodes: [{name: pool, count: 1}]
steps:
- {name: deploy, apply: {object: `+e2e.Deployment("web", 2, e2e.Container)+`}}
- {name: fail, failNodes: {count: 1}, expect: {podsReady: 0}}
- {name: heal, healNodes: {target: fail}, timeout: 1m}`)
	e2e.NewUser(t).Run(t, 0, "run", scenario, "--kubeconfig", c.Kubeconfig).Says("step heal nudged 2 bound pods")
}

// The restart spoils the run that it hits, and not the next, which waits out Kubernetes' own grace period.
func TestTheDeploymentRestartsAndANodeFails(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t, controlplane.Settings{Profile: controlplane.Stock, NodeGracePeriod: 50 * time.Second, DefaultToleration: new(time.Second)})
	kubelet := testkubelet.Start(t, c.Client)
	scenario := webScenario(t, "- {name: fail, failNodes: {count: 1}}\n- {name: heal, healNodes: {target: fail}}")
	user := e2e.NewUser(t)
	user.Run(t, 0, "install", "--kubeconfig", c.Kubeconfig)
	run := user.Start(t, "", "run", webScenario(t, "- {name: stay, hold: {duration: 5m}}"), "--kubeconfig", c.Kubeconfig).Reaches("deploy: 20 pods")
	kubelet.Crash()
	go testcluster.WakeKWOK(t.Context(), c.Client)
	run.Exits(3).Says("KWOK restarted")

	res := user.Run(t, 0, "run", scenario, "--kubeconfig", c.Kubeconfig, "--keep").Result()
	e2e.Equal(t, "a canary taken for the run's node", strings.Contains(fmt.Sprint(res.Warnings, res.Unreliable), "canary"), false)
	e2e.Equal(t, "controller", res.Environment.Controller, "in-cluster")
	e2e.Equal(t, "a flap", strings.Contains(fmt.Sprint(res.Unreliable), "flapped"), false)
	if fail := res.Steps[1]; *fail.Fault.Availability == 100 || fail.Latency.PodReady == nil {
		t.Errorf("no pod went down or was replaced: %+v", fail)
	}
	namespaces := e2e.Must(c.Client.Typed.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{LabelSelector: names.Owner}))(t)
	e2e.Equal(t, "Ready pods with distinct addresses", len(e2e.ReadyPods(t, c.Client, namespaces.Items[0].Name)), 20)
}
