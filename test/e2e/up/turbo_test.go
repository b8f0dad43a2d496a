package up

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/internal/kube"
	"github.com/scalesim/scalesim/test/e2e"
)

func TestLifeOfATurboCluster(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "up", "--profile", "turbo", "--nodes", "3", "--pods", "30").Says("turbo profile", "3 nodes and 30 pods Ready")
	client := user.Client(t, "default")

	t.Run("one process has every component, each with its log", func(t *testing.T) {
		e2e.Equal(t, "processes", fmt.Sprint(slices.Collect(maps.Keys(user.Processes()))), "["+controlplane.Host+"]")
		s := status(t, user, 0)
		e2e.Equal(t, "status", fmt.Sprint(s.Healthy, s.Nodes.Ready, s.Pods.Ready, len(s.Components)), "true 3 30 5")
		user.Run(t, 0, "logs", "kube-scheduler").Says("Starting Kubernetes Scheduler")
		user.Run(t, 0, "logs", "kube-apiserver").Says("Serving securely")
	})
	t.Run("components write under their own names", func(t *testing.T) {
		sets := e2e.Must(client.Typed.AppsV1().ReplicaSets("default").List(t.Context(), metav1.ListOptions{}))(t)
		e2e.Equal(t, "the manager", sets.Items[0].ManagedFields[0].Manager, controlplane.ControllerManager)
	})
	t.Run("writes reach etcd without its socket", func(t *testing.T) {
		overSocket := func() string {
			metrics := e2e.Must(client.Typed.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context()))(t)
			return string(regexp.MustCompile(`grpc_client_started_total{grpc_method="Txn".*`).Find(metrics))
		}
		// The few stores that use the socket may still be settling.
		e2e.Eventually(t, func() error {
			before := overSocket()
			e2e.Must(client.Typed.CoreV1().ConfigMaps("default").Create(t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "c-"}}, metav1.CreateOptions{}))(t)
			if after := overSocket(); before == "" || after != before {
				return fmt.Errorf("%q became %q", before, after)
			}
			return nil
		})
	})
	t.Run("only an administrator stops a component", func(t *testing.T) {
		config := rest.CopyConfig(client.Config)
		e2e.Apply(t, client, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: operator},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}, subjects: [{kind: User, name: operator}]}`)
		config.Impersonate.UserName = "operator"
		operator := e2e.Must(kube.New(config))(t).Typed.Discovery().RESTClient()
		e2e.Eventually(t, func() error {
			err := operator.Delete().AbsPath(controlplane.HostPath).Param("name", controlplane.KWOK).Do(t.Context()).Error()
			if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), "only the cluster's administrator") {
				return errors.Join(errors.New("not refused as no administrator"), err)
			}
			return nil
		})
	})
	t.Run("a frozen process is named and resumed", func(t *testing.T) {
		host := user.Processes()[controlplane.Host]
		if err := syscall.Kill(host.PID, syscall.SIGSTOP); err != nil {
			t.Fatal(err)
		}
		e2e.Eventually(t, func() error {
			if !host.Frozen() {
				return errors.New("it has not stopped")
			}
			return nil
		})
		user.Run(t, 3, "status").Says("etcd is frozen")
		user.Run(t, 0, "up").Says("resuming " + controlplane.Host)
	})
	t.Run("the data outlives a kill and a change of profile", func(t *testing.T) {
		user.Run(t, 0, "up", "--profile", "fast").Says("fast profile", "3 nodes and 30 pods Ready")
		before := versions(t, user.Client(t, "default"))
		user.Run(t, 0, "up", "--profile", "turbo").Says("turbo profile")
		e2e.Equal(t, "processes", len(user.Processes()), 1)
		e2e.Equal(t, "objects are untouched", maps.Equal(before, versions(t, user.Client(t, "default"))), true)
		kill(t, user, controlplane.Host)
		e2e.Equal(t, "problems", len(status(t, user, 3).Problems), 5)
		user.Run(t, 0, "up", "--pods", "40").Says("restarting the control plane", "turbo profile", "3 nodes and 40 pods Ready")
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, user.Client(t, "default"), "")), 40)
	})
	t.Run("down leaves nothing", func(t *testing.T) {
		host := user.Processes()[controlplane.Host]
		user.Run(t, 0, "down")
		user.HasNoState(t)
		gone(t, host.PID)
	})
}

func TestTurboNamesTheComponentThatCannotStart(t *testing.T) {
	t.Parallel()
	for component, c := range map[string]struct{ cluster, cause string }{
		controlplane.APIServer:         {"flags: {kube-apiserver: {service-cluster-ip-range: none}}", "not a valid cidr"},
		controlplane.ControllerManager: {"flags: {kube-controller-manager: {controllers: job-controller}}", "leaves out serviceaccount-controller"},
		controlplane.Scheduler:         {"scheduler: {profiles: [{plugins: {bind: {disabled: [{name: '*'}]}}}]}", "at least one bind plugin"},
	} {
		scenario := e2e.Scenario(t, "cluster: {"+c.cluster+"}\nsteps: [{name: nothing, exec: {command: ['true']}}]")
		e2e.NewUser(t).Run(t, 3, "run", scenario, "--profile", "turbo").Says(component+" failed", c.cause)
	}
}

func TestTurboRefusesWhatNeedsSeparateProcesses(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	limited := func(metric string) string {
		return "steps: [{name: idle, exec: {command: ['true']}, limits: {" + metric + "}}]"
	}
	for _, c := range []struct{ body, fits, refuses, why string }{
		{limited("cpu.kube-scheduler: 1s"), "fast", "turbo", "limit cpu.kube-control-plane, or use --profile fast"},
		{"steps: [{name: all, parallel: [{name: a, exec: {command: ['true']}}, {name: b, exec: {command: ['true']}, limits: {memory.kwok: 1Gi}}]}]", "fast", "turbo", "step b limits memory.kwok"},
		{"cluster: {flags: {kube-scheduler: {v: '5'}}}\n" + limited(""), "stock", "turbo", "the flag v of kube-scheduler acts on a whole process"},
		{limited("memory.kube-control-plane: 1Gi"), "turbo", "fast", "only the turbo profile has that process"},
	} {
		scenario := e2e.Scenario(t, c.body)
		user.Run(t, 0, "validate", scenario, "--profile", c.fits)
		user.Run(t, 0, "validate", scenario)
		for _, command := range []string{"validate", "run"} {
			user.Run(t, 2, command, scenario, "--profile", c.refuses).Says(c.why)
		}
	}
	user.HasNoState(t)
}

func TestTheDefaultGivesWayToWhatNeedsSeparateProcesses(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	scenario := e2e.Scenario(t, "nodes: [{name: a, count: 1}]\nsteps: [{name: idle, sleep: 1s, limits: {memory.etcd: 1Gi}}]")
	run := user.Run(t, 0, "run", scenario).Says("using the fast profile", "step idle limits memory.etcd")
	e2e.Equal(t, "profile", run.Result().Environment.Profile, controlplane.Fast)
	user.Run(t, 0, "up", "--nodes", "1", "--pods", "0").Says("turbo profile")
	user.Run(t, 2, "run", scenario, "--name", "default").Says("`scalesim up --profile fast`")
}
