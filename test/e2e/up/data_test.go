package up

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/scalesim/scalesim/internal/controlplane"
	"github.com/scalesim/scalesim/test/e2e"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestUpNeverStartsEmpty(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	dir := filepath.Join(user.Home, "clusters", "default")
	withQuota := func(quota string) *e2e.User {
		return &e2e.User{Home: user.Home, Env: []string{controlplane.EtcdQuotaVariable + "=" + quota}}
	}
	hasData := func(t *testing.T) {
		t.Helper()
		e2e.Must(user.Client(t, "default").Typed.CoreV1().ConfigMaps("default").Get(t.Context(), "big-0", metav1.GetOptions{}))(t)
	}
	withQuota("8000000").Run(t, 0, "up", "--profile", "turbo", "--nodes", "1", "--pods", "0")

	t.Run("a full etcd comes back with a larger quota", func(t *testing.T) {
		host, maps := user.Processes()[controlplane.Host], user.Client(t, "default").Typed.CoreV1().ConfigMaps("default")
		for i, err := 0, error(nil); err == nil; i++ {
			big := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("big-", i)}, Data: map[string]string{"text": strings.Repeat(rand.Text(), 20000)}}
			_, err = maps.Create(t.Context(), big, metav1.CreateOptions{})
		}
		<-host.Done()
		withQuota("8GB").Run(t, 2, "up").Says("must be a number of bytes")
		withQuota("2000000").Run(t, 3, "up").Says("quota of 2000000", "data stays")
		user.Run(t, 0, "up", "--profile", "fast")
		hasData(t)
	})
	t.Run("missing files are named and not replaced", func(t *testing.T) {
		kill(t, user, controlplane.Etcd)
		for _, name := range []string{"etcd/member/wal", "etcd/member/snap/db", "etcd", "cluster.json"} {
			path, aside := filepath.Join(dir, name), filepath.Join(user.Home, "aside")
			must(t, os.Rename(path, aside))
			if said := user.Run(t, 3, "up").Says("damaged", name, "`scalesim down`").Text(); strings.Count(said, "is damaged") > 1 {
				t.Errorf("an earlier failure is quoted:\n%s", said)
			}
			if _, err := os.Stat(path); err == nil {
				t.Fatalf("%s was made anew", name)
			}
			must(t, os.Rename(aside, path))
		}
		user.Run(t, 0, "up")
		hasData(t)
	})
	t.Run("another version's control plane is restarted", func(t *testing.T) {
		state := e2e.Must(controlplane.Home{Dir: user.Home}.Open(controlplane.Ref{Name: "default"}))(t)
		state.StartedBy = ""
		must(t, state.Save())
		user.Run(t, 0, "status").Says("another version")
		user.Run(t, 3, "run", "smoke", "--name", "default").Says("another version", "`scalesim up`")
		user.Run(t, 0, "up").Says("restarting the control plane")
		hasData(t)
	})
	t.Run("down needs no record", func(t *testing.T) {
		processes := user.Processes()
		must(t, os.WriteFile(filepath.Join(dir, "cluster.json"), []byte("{"), 0o600))
		user.Run(t, 3, "status").Says("`scalesim down`")
		user.Run(t, 0, "down").Says("is removed")
		user.HasNoState(t)
		for _, process := range processes {
			gone(t, process.PID)
		}
	})
}

func TestUpRemovesTheObjectsOfARunWhoseClusterDied(t *testing.T) {
	t.Parallel()
	user := e2e.NewUser(t)
	user.Run(t, 0, "up", "--nodes", "1", "--pods", "0")
	const held = "finalizers: [example.com/gone]"
	run := user.Start(t, "", "run", "--name", "default", e2e.Scenario(t, `steps:
- name: deploy
  apply:
    objects:
    - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader, `+held+`}}
    - {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
    - {apiVersion: v1, kind: Pod, metadata: {name: web, `+held+`}, spec: {`+e2e.Container+`}}
- {name: long, hold: {duration: 10m}}`)).Reaches("deploy: 1 pod Ready")
	// As an operator would make them: one in the run's namespace, and one that is none of the run's.
	e2e.Apply(t, user.Client(t, "default"), "{apiVersion: v1, kind: ConfigMap, metadata: {name: child, namespace: shop, "+held+"}}\n---\n"+
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: mine, namespace: default, "+held+"}}")
	must(t, user.Client(t, "default").Typed.CoreV1().ConfigMaps("default").Delete(t.Context(), "mine", metav1.DeleteOptions{}))
	kill(t, user, controlplane.Host)
	run.Exits(3)

	if said := user.Run(t, 0, "up").Says("left behind").Text(); strings.Contains(said, "could not") {
		t.Error(said)
	}
	client, ofRuns := user.Client(t, "default").Typed, metav1.ListOptions{LabelSelector: "scalesim/owner,scalesim/owner!=embedded-default"}
	e2e.Equal(t, "roles", len(e2e.Must(client.RbacV1().ClusterRoles().List(t.Context(), ofRuns))(t).Items), 0)
	e2e.Equal(t, "namespaces", len(e2e.Must(client.CoreV1().Namespaces().List(t.Context(), ofRuns))(t).Items), 0)
	e2e.Must(client.CoreV1().ConfigMaps("default").Get(t.Context(), "mine", metav1.GetOptions{}))(t)
	e2e.Equal(t, "states", len(controlplane.Home{Dir: user.Home}.List()), 1)
}

func TestAControlPlaneThatCannotBecomeReadyIsNamed(t *testing.T) {
	t.Parallel()
	const manager = "flags.kube-controller-manager."
	for setting, c := range map[string]struct{ cluster, cause string }{
		manager + "controllers": {"flags: {kube-controller-manager: {concurrent-job-syncs: 7, controllers: -ttl-controller}}", "leaves out serviceaccount-controller"},
		"apiGroups.apps/v1":     {"apiGroups: {apps/v1: false}", "kube-scheduler did not become ready"},
	} {
		t.Run(setting, func(t *testing.T) {
			t.Parallel()
			scenario := e2e.Scenario(t, "cluster: {"+c.cluster+"}\nsteps: [{name: nothing, exec: {command: ['true']}}]")
			e2e.NewUser(t).Run(t, 3, "run", scenario).Says(c.cause, "the scenario's cluster."+setting)
		})
	}
}

func TestPodsThatNoSchedulerServesAreRefused(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		profiles, spec, step string
		code                 int
	}{
		{"{schedulerName: other}", "", "", 2},
		{"{schedulerName: other}", "schedulerName: other, ", "", 0},
		{"{schedulerName: other}", "", ", wait: false", 0},
		{"{schedulerName: other}, {schedulerName: default-scheduler}", "", "", 0},
		{"{percentageOfNodesToScore: 5}", "", "", 0},
	} {
		e2e.NewUser(t).Run(t, c.code, "validate", e2e.Scenario(t, "cluster: {scheduler: {profiles: ["+c.profiles+"]}}\n"+
			"steps: [{name: web, apply: {object: "+e2e.Deployment("web", 1, c.spec+e2e.Container)+"}"+c.step+"}]"))
	}
}
