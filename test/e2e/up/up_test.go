package up

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/internal/lifecycle"
	"github.com/scalesim/scalesim/test/e2e"
)

func status(t *testing.T, user *e2e.User, code int) (s lifecycle.Status) {
	t.Helper()
	if err := json.Unmarshal([]byte(user.Run(t, code, "status", "-o", "json").Out.String()), &s); err != nil {
		t.Fatal(err)
	}
	return s
}

// versions maps each pod and node to its resource version.
func versions(t *testing.T, client *kube.Client) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pod := range e2e.ReadyPods(t, client, "") {
		all[pod.Name] = pod.ResourceVersion
	}
	for _, node := range e2e.Nodes(t, client) {
		all[node.Name] = node.ResourceVersion
	}
	return all
}

func kill(t *testing.T, user *e2e.User, names ...string) {
	t.Helper()
	processes := user.Processes()
	for _, name := range names {
		if err := syscall.Kill(processes[name].PID, syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		<-processes[name].Done()
	}
}

func TestLifeOfAnEmbeddedCluster(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	// Two at once with one name: one waits, and then finds nothing left to do.
	up := []string{"up", "--profile", "fast", "--nodes", "6", "--pods", "130"}
	first, second := user.Start(t, "", up...), user.Start(t, "", up...)
	first.Exits(0).Says("6 nodes and 130 pods Ready", "scalesim down")
	second.Exits(0).Says("6 nodes and 130 pods Ready")
	e2e.Equal(t, "commands that waited", strings.Count(first.Text()+second.Text(), "waiting for another scalesim"), 1)
	client := user.Client(t, "default")

	t.Run("pods and nodes look real", func(t *testing.T) {
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, client, "default")), 130)
		zones, addresses := map[string]bool{}, map[string]bool{}
		for _, node := range e2e.Nodes(t, client) {
			zones[node.Labels[corev1.LabelTopologyZone]], addresses[node.Status.Addresses[0].Address] = true, true
			e2e.Equal(t, "CPUs", node.Status.Allocatable.Cpu().Value(), 64)
		}
		e2e.Equal(t, "zones", len(zones), 3)
		e2e.Equal(t, "node addresses", len(addresses), 6)
		server := e2e.Must(client.Typed.Discovery().ServerVersion())(t).GitVersion
		user.Run(t, 0, "version").Says("Kubernetes " + server)
		e2e.Equal(t, "a real version", strings.HasPrefix(server, "v1."), true)
	})
	t.Run("status and logs", func(t *testing.T) {
		s := status(t, user, 0)
		e2e.Equal(t, "status", fmt.Sprint(s.Healthy, s.Nodes.Ready, s.Pods.Ready, len(s.Components)), "true 6 130 5")
		user.Run(t, 0, "logs", "kube-scheduler").Says("Starting Kubernetes Scheduler")
		user.Run(t, 2, "logs", "../../cluster.json").Says("there are logs of etcd")
	})
	t.Run("credentials are needed and private", func(t *testing.T) {
		anonymous := e2e.Must(kube.New(rest.AnonymousClientConfig(client.Config)))(t)
		if _, err := anonymous.Typed.Discovery().ServerVersion(); !apierrors.IsUnauthorized(err) {
			t.Errorf("an anonymous request gave %v", err)
		}
		dir := filepath.Join(user.Home, "clusters", "default")
		secrets := e2e.Must(filepath.Glob(filepath.Join(dir, "pki", "*")))(t)
		for _, path := range append(secrets, filepath.Join(dir, "kubeconfig"), dir) {
			e2e.Equal(t, "others' rights on "+path, e2e.Must(os.Stat(path))(t).Mode()&0o077, fs.FileMode(0))
		}
	})
	t.Run("again changes nothing", func(t *testing.T) {
		before, processes := versions(t, client), user.Processes()
		user.Run(t, 0, "up", "--nodes", "6", "--pods", "130")
		user.Run(t, 0, "up").Says("6 nodes and 130 pods Ready")
		e2e.Equal(t, "objects are untouched", maps.Equal(before, versions(t, client)), true)
		e2e.Equal(t, "KWOK's process", user.Processes()["kwok"].PID, processes["kwok"].PID)
	})
	t.Run("other numbers converge", func(t *testing.T) {
		user.Run(t, 0, "up", "--nodes", "2", "--pods", "30").Says("2 nodes and 30 pods Ready")
		e2e.Equal(t, "nodes", len(e2e.Nodes(t, client)), 2)
		pods := e2e.ReadyPods(t, client, "")
		e2e.Equal(t, "Ready pods", len(pods), 30)
		for _, pod := range pods {
			e2e.Equal(t, pod.Name+" is on a node that exists", pod.Spec.NodeName <= "node-1", true)
		}
	})
	t.Run("a KWOK restart causes no flap and no duplicate address", func(t *testing.T) {
		before := versions(t, client)
		kill(t, user, "kwok")
		e2e.Equal(t, "problems", fmt.Sprint(status(t, user, 3).Problems), "[kwok is not running]")
		user.Run(t, 0, "up", "--pods", "60")
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, client, "")), 60)
		e2e.Equal(t, "the node's version", versions(t, client)["node-0"], before["node-0"])
	})
	t.Run("up recovers from a reboot", func(t *testing.T) {
		kill(t, user, "kwok", "kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd")
		e2e.Equal(t, "problems", len(status(t, user, 3).Problems), 5)
		user.Run(t, 0, "up").Says("restarting the control plane", "2 nodes and 60 pods Ready")
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, user.Client(t, "default"), "")), 60)
	})
	t.Run("down leaves nothing", func(t *testing.T) {
		processes, address := user.Processes(), strings.TrimPrefix(status(t, user, 0).Server, "https://")
		user.Run(t, 0, "down")
		user.HasNoState(t)
		for _, process := range processes {
			gone(t, process.PID)
		}
		listener, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatalf("the port is still taken: %v", err)
		}
		defer listener.Close()
		user.Run(t, 0, "down").Says("nothing to remove")
		user.Run(t, 3, "status").Says("no such cluster")
	})
}

func TestUpTakesOrdinaryManifests(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	manifests := strings.Join([]string{
		`{apiVersion: example.com/v1, kind: Setting, metadata: {name: first, namespace: shop}}`,
		strings.Replace(e2e.Deployment("web", 3, "serviceAccountName: web, "+e2e.Container), `name: "web"}`, `name: web, namespace: shop}`, 1),
		`{apiVersion: v1, kind: List, items: [` + e2e.Job("migrate", "completions: 2") + `]}`,
		`{apiVersion: v1, kind: Service, metadata: {name: front}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`,
		`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 2, selector: {matchLabels: {app: db}},
		  template: {metadata: {labels: {app: db}}, spec: {` + e2e.Container + `}},
		  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`,
		`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: agent}, spec: {selector: {matchLabels: {app: agent}},
		  template: {metadata: {labels: {app: agent}}, spec: {` + e2e.Container + `}}}}`,
		`{apiVersion: v1, kind: ServiceAccount, metadata: {name: web, namespace: shop}}`,
		`{apiVersion: v1, kind: Namespace, metadata: {name: shop}}`,
		`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: settings.example.com}, spec: {group: example.com,
		  scope: Namespaced, names: {kind: Setting, plural: settings}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}`,
	}, "\n---\n")
	manifests = "\ufeff# saved on Windows\r\n---\r\n" + strings.NewReplacer("\n", "\r\n", "\t", " ").Replace(manifests)
	for range 2 {
		user.Start(t, manifests, "up", "--nodes", "2", "-f", "-").Exits(0).Says("2 nodes and 7 pods Ready, 2 pods Completed")
	}

	t.Run("an export applies to another cluster beside it", func(t *testing.T) {
		export := e2e.Must(user.Client(t, "default").Typed.AppsV1().RESTClient().Get().Namespace("default").Resource("statefulsets").
			SetHeader("Accept", "application/json").DoRaw(t.Context()))(t)
		user.Run(t, 0, "up", "--name", "other", "--profile", "stock", "--nodes", "1", "-f", e2e.File(t, "export.json", string(export))).Says("2 pods Ready")
		events := e2e.Must(user.Client(t, "other").Typed.CoreV1().Events("").List(t.Context(), metav1.ListOptions{FieldSelector: "type=Normal"}))(t)
		e2e.Equal(t, "the stock profile keeps Normal events", len(events.Items) > 0, true)
		user.Run(t, 0, "down", "--name", "other")
		status(t, user, 0)
	})
	t.Run("a kind that is not served is bad input", func(t *testing.T) {
		user.Run(t, 2, "up", "-f", e2e.File(t, "x.yaml", "{apiVersion: example.com/v1, kind: Nothing, metadata: {name: x}}")).Says("x.yaml:1", "does not serve kind Nothing")
	})
	t.Run("pods that cannot start give the reasons, and down still works", func(t *testing.T) {
		stuck := e2e.Deployment("picky", 2, "nodeSelector: {disk: tape}, "+e2e.Container)
		user.Run(t, 1, "up", "-f", e2e.File(t, "stuck.yaml", stuck)).Says("0 of 2 pods Ready", "2 unschedulable", "node affinity/selector")
		user.Run(t, 0, "down")
		user.HasNoState(t)
	})
}
