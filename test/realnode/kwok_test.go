//go:build realnode

package realnode

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/scalesim/scalesim/manifests"
	"github.com/scalesim/scalesim/test/e2e"
)

// The parts share one node, and each goes on from where the last ended.
func TestInClusterKWOK(t *testing.T) {
	client, kubeconfig := startNode(t)
	user, core := e2e.NewUser(t), client.Typed.CoreV1()
	scalesim := func(t *testing.T, code int, args ...string) *e2e.Command {
		t.Helper()
		return user.Run(t, code, append(args, "--kubeconfig", kubeconfig)...)
	}
	part := func(name string, test func(*testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}
	explained := func(t *testing.T, old, edit string, causes ...string) {
		t.Helper()
		manifest := e2e.File(t, "kwok.yaml", strings.Replace(string(manifests.KWOK()), old, edit, 1))
		scalesim(t, 3, "install", "--kwok-manifest", manifest).Says(causes...)
		scalesim(t, 3, "status").Says(causes...)
		scalesim(t, 0, "logs").Says(causes...)
	}
	kwokPod := func(t *testing.T) corev1.Pod {
		return e2e.Must(core.Pods("kube-system").List(t.Context(), metav1.ListOptions{}))(t).Items[0]
	}
	distinctPods := func(t *testing.T, want int) {
		t.Helper()
		e2e.Equal(t, "Ready pods", len(e2e.ReadyPods(t, client, "scalesim-default")), want)
	}
	e2e.Apply(t, client, "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {pod-security.kubernetes.io/enforce: restricted}}}")

	part("a full node keeps its pod", func(t *testing.T) {
		cpus := e2e.Nodes(t, client)[0].Status.Allocatable.Cpu()
		e2e.Apply(t, client, `{apiVersion: v1, kind: Pod, metadata: {name: real, namespace: default},
  spec: {containers: [{name: main, image: "example.com/app:1", resources: {requests: {cpu: "`+cpus.String()+`"}}}]}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000, globalDefault: true}`)
		explained(t, "priorityClassName: scalesim-kwok", "priorityClassName: system-cluster-critical", "cannot be scheduled", "Insufficient cpu")
		e2e.Equal(t, "real pods", len(e2e.ReadyPods(t, client, "default")), 1)
		if err := core.Pods("default").Delete(t.Context(), "real", *metav1.NewDeleteOptions(0)); err != nil {
			t.Fatal(err)
		}
	})
	part("a missing image", func(t *testing.T) {
		explained(t, "registry.k8s.io/kwok", "example.com/absent", "example.com/absent", "ImagePull")
	})
	part("a KWOK that exits", func(t *testing.T) { explained(t, "--config=", "--no-such-flag=", "unknown flag: --no-such-flag") })
	part("install", func(t *testing.T) {
		scalesim(t, 0, "install").Says("in-cluster")
		scalesim(t, 0, "logs").Says("Watch nodes")
	})
	part("a fault", func(t *testing.T) {
		scalesim(t, 0, "run", e2e.Scenario(t, `nodes: [{name: pool, count: 3}]
steps:
- {name: deploy, apply: {object: `+e2e.Deployment("web", 6, e2e.Container)+`}}
- {name: drain, drain: {count: 1}}
- {name: crash, crashPods: {count: 1}}`))
	})
	part("a crash at the end of a run", func(t *testing.T) {
		id := strings.TrimPrefix(kwokPod(t).Status.ContainerStatuses[0].ContainerID, "containerd://")
		scalesim(t, 3, "run", e2e.Scenario(t, `nodes: [{name: pool, count: 1}]
steps: [{name: kill, exec: {command: [ctr, --namespace, k8s.io, tasks, kill, --signal, KILL, "`+id+`"]}}]`)).Says("KWOK restarted")
	})
	part("addresses after a restart", func(t *testing.T) {
		scalesim(t, 0, "up", "--nodes", "5", "--pods", "20")
		if err := core.Pods("kube-system").Delete(t.Context(), kwokPod(t).Name, metav1.DeleteOptions{}); err != nil {
			t.Fatal(err)
		}
		deployments := client.Typed.AppsV1().Deployments("scalesim-default")
		name := e2e.Must(deployments.List(t.Context(), metav1.ListOptions{}))(t).Items[0].Name
		e2e.Must(deployments.Patch(t.Context(), name, types.MergePatchType, []byte(`{"spec": {"replicas": 40}}`), metav1.PatchOptions{}))(t)
		e2e.Eventually(t, func() error {
			if ready := len(e2e.ReadyPods(t, client, "scalesim-default")); ready != 40 {
				return fmt.Errorf("%d pods are Ready", ready)
			}
			return nil
		})
	})
	part("an upgrade", func(t *testing.T) {
		scalesim(t, 0, "up", "--shards", "2", "--pods", "60").Says("Replacing KWOK")
		distinctPods(t, 60)
		scalesim(t, 0, "status")
	})
	part("removal", func(t *testing.T) {
		scalesim(t, 0, "down")
		e2e.Equal(t, "nodes", len(e2e.Nodes(t, client)), 1)
		kinds, _, err := client.Kinds(t.Context())
		for _, kind := range e2e.Must(kinds, err)(t) {
			for _, object := range e2e.Must(client.Metadata.Resource(kind.GroupVersionResource).List(t.Context(), metav1.ListOptions{}))(t).Items {
				if text := fmt.Sprint(object.Namespace, object.Name, object.Labels); kind.Kind != "Event" && strings.Contains(text, "scalesim") {
					t.Errorf("%s %s is left", kind.Kind, text)
				}
			}
		}
	})
}
